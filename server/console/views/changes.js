// What changed in a scope since a snapshot: the paths, and the patch of each.

import { call, explain, may, request } from "../api.js";
import { fill, h } from "../dom.js";
import { label, visible } from "../text.js";
import { badge, empty, heading, link, loading, shortId } from "../widgets.js";

/** @import {Change, Scope, View, Visit} from "../types.js" */

const PATHS_SHOWN = 1000;
const LINES_SHOWN = 5000;
const TONES = /** @type {const} */ ({ added: "good", modified: "warn", deleted: "bad" });
/** @type {Record<string, string>} */
const LINE_CLASSES = { "+": "added", "-": "removed", "@": "hunk" };

/** @param {string} text */
const note = (text) => h("p", { class: "muted" }, text);

/** @param {unknown} error */
const refusal = (error) => h("p", { class: "notice bad", role: "alert" }, label(explain(error)));

/**
 * The headers of the scope's primary owner, which `required` isolation asks for. A key that has an owner acts as that one.
 * @param {Visit} visit
 * @returns {Promise<Record<string, string>>}
 */
async function ownerHeaders({ id, caller, signal }) {
  if (caller.owner_id) return {};
  /** @type {Scope} */
  const scope = await call(`scopes/${id}`, { signal });
  // fetch sends each character of a header as one byte.
  const thread = String.fromCharCode(...new TextEncoder().encode(scope.primary_thread_id));
  return { "Paddock-Owner": scope.primary_owner_id, "Paddock-Thread": thread };
}

/** @param {string} patch */
function patchBlock(patch) {
  const lines = patch.split("\n").slice(0, -1);
  const start = lines.findIndex((line) => line.startsWith("@@"));
  if (start < 0) return note(lines.includes("GIT binary patch") ? "A binary file." : "No line changed.");
  const shown = lines.slice(start, start + LINES_SHOWN);
  const row = (/** @type {string} */ line) => h("span", { class: LINE_CLASSES[line.charAt(0)] ?? null }, `${visible(line)}\n`);
  const rest = lines.length - start - shown.length;
  return [h("pre", { tabindex: "0" }, shown.map(row)), rest > 0 && note(`${rest} more lines: see paddock diff.`)];
}

/**
 * Its patch is fetched when it is opened, since each one holds the sandbox still for a moment.
 * @param {Visit} visit
 * @param {Change} change
 */
function changeRow(visit, { path, change, kind }) {
  const { id, query, signal } = visit;
  const body = h("div");
  const toggle = async () => {
    if (!details.open) return;
    fill(body, note("Loading…"));
    try {
      const options = { query: { against: query.get("against"), path }, signal, stream: true };
      const headers = { ...(await ownerHeaders(visit)), Accept: "text/x-diff" };
      const response = await request(`scopes/${id}/changes`, { ...options, headers });
      fill(body, patchBlock(await response.text()));
    } catch (error) {
      fill(body, refusal(error));
    }
  };
  const name = h("code", {}, label(path.replaceAll("\n", "↵") + (kind === "directory" ? "/" : "")));
  const details = h("details", { toggle }, h("summary", {}, badge(change, TONES[change]), name), body);
  return details;
}

/**
 * @param {Visit} visit
 * @param {{items: Change[], truncated: boolean}} changes
 */
function changeList(visit, { items, truncated }) {
  if (!items.length) return empty("No changes", "The workspace is as it was in the snapshot.");
  const rows = items.slice(0, PATHS_SHOWN).map((change) => changeRow(visit, change));
  const more = (truncated || items.length > rows.length) && note(`Only the first ${rows.length} are shown: see paddock diff.`);
  return [h("div", { class: "panel changes" }, rows), more];
}

/** @type {View} */
export default {
  path: "changes/:id",
  title: "Changes",
  allowed: (caller) => may(caller, "sandbox:execute"),
  render(visit) {
    const against = visit.query.get("against");
    const content = h("div");
    const load = async () => {
      fill(content, loading());
      try {
        const options = { query: { against }, headers: await ownerHeaders(visit), signal: visit.signal, stream: true };
        fill(content, changeList(visit, await call(`scopes/${visit.id}/changes`, options)));
      } catch (error) {
        fill(content, refusal(error));
      }
    };
    load();
    const since = h("span", { class: "muted" }, "in ", link(`scopes/${visit.id}`, shortId(visit.id)), " since ", against ? shortId(against) : "it was forked");
    return [heading("Changes", since, h("button", { type: "button", class: "small", click: load }, "Refresh")), content];
  },
};
