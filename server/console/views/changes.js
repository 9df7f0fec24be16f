// What changed in a scope since a snapshot: the paths, with large folders folded, and the patch of each.

import { addressQuery, addressWith, keepPage } from "../address.js";
import { explain, may, request } from "../api.js";
import { fill, h } from "../dom.js";
import { pager } from "../listing.js";
import { ownerHeaders } from "../owner.js";
import { findScope } from "../records.js";
import { exactName, label, visible } from "../text.js";
import { badge, empty, heading, link, loading, saveFile, shortId } from "../widgets.js";

/** @import {Change, Changes, Child, View, Visit} from "../types.js" */

const PAGE_ROWS = 100;
const FOLD_ROWS = 20;
const LINES_SHOWN = 5000;
const TONES = /** @type {const} */ ({ added: "good", modified: "warn", deleted: "bad" });
/** @type {Record<string, string>} */
const KINDS = { directory: "folder", regular: "file", symlink: "link" };
/** @type {Record<string, string>} */
const LINE_CLASSES = { "+": "added", "-": "removed", "@": "hunk" };

/** @typedef {(query: Record<string, string | number | undefined>, accept?: string) => Promise<Response>} Ask */

/** @param {string} text */
const note = (text) => h("p", { class: "muted" }, text);

/** @param {unknown} error */
const refusal = (error) => h("p", { class: "notice bad", role: "alert" }, label(explain(error)));

/** @param {number} count */
const changesText = (count) => `${count.toLocaleString("en")} ${count === 1 ? "change" : "changes"}`;

/** @param {number} mode */
const octal = (mode) => mode.toString(8).padStart(3, "0");

/** @param {Change} change */
function modeText({ change, kind, mode = 0, old_mode, old_kind }) {
  const runs = kind === "regular" && (mode & 0o111) !== 0;
  const special = mode & 0o4000 ? "set-user-id" : kind === "regular" && mode & 0o2000 ? "set-group-id" : "";
  if (old_mode === undefined || old_kind) return change !== "deleted" && (special || runs) && `${special || "executable"}, mode ${octal(mode)}`;
  const ran = kind === "regular" && (old_mode & 0o111) !== 0;
  const meaning = special || (runs === ran ? "" : runs ? "now executable" : "no longer executable");
  return `mode ${octal(old_mode)} → ${octal(mode)}${meaning && `, ${meaning}`}`;
}

/**
 * What a patch does not show, or shows badly.
 * @param {Change} change
 */
function remarks(change) {
  const { kind, old_kind, folded, symlink_target: target, old_symlink_target: oldTarget } = change;
  if (folded) return changesText(folded);
  const words = [
    target !== undefined && `link to ${exactName(target, change.symlink_target_base64)}`,
    kind === "directory" && change.old_mode === undefined && "empty folder",
    modeText(change),
    oldTarget !== undefined ? `was a link to ${exactName(oldTarget, change.old_symlink_target_base64)}` : old_kind && `was a ${KINDS[old_kind]}`,
    change.path_base64 && "name is not UTF-8",
  ];
  return words.filter(Boolean).join(", ");
}

/**
 * Line ends are marked only where they differ, since a change of nothing else would look like none.
 * @param {string[]} lines
 */
function patchLines(lines) {
  const own = lines.filter((line) => /^[-+ ]/.test(line));
  const mixed = own.some((line) => line.endsWith("\r")) && own.some((line) => !line.endsWith("\r"));
  return lines.map((line) =>
    h("span", { class: LINE_CLASSES[line.charAt(0)] ?? null }, visible(line.replace(/\r$/, "")), mixed && line.endsWith("\r") && h("i", { class: "muted" }, " CRLF"), "\n"),
  );
}

/**
 * @param {Blob} file
 * @param {Change} change
 */
async function patchBlock(file, { change, old_mode, old_kind }) {
  const patch = await file.text();
  // A file that took a link's place has two patches, and one that took a folder's is followed by the folder's files.
  const own = patch.split(/^(?=diff --git )/m).find((part) => !/^.*\n\w+ file mode 120000/.test(part)) ?? "";
  const lines = own.split("\n").slice(0, -1);
  const start = lines.findIndex((line) => line.startsWith("@@"));
  if (lines.includes("GIT binary patch")) return note("A binary file.");
  if (start < 0 && (change !== "modified" || old_kind)) return note("An empty file.");
  if (start < 0) return note(old_mode === undefined ? "It is as it was, by now." : "Only its mode changed.");
  const shown = lines.slice(start, start + LINES_SHOWN);
  const rest = lines.length - start - shown.length;
  const save = () => saveFile("change.patch", file);
  return [
    h("pre", { tabindex: "0" }, patchLines(shown)),
    rest > 0 && h("p", { class: "muted" }, `${rest.toLocaleString("en")} more lines. `, h("button", { type: "button", class: "small", click: save }, "Download the patch")),
  ];
}

/**
 * A folder's rows, which grow by a page at a time.
 * @param {Ask} ask
 * @param {Record<string, string | undefined>} where
 * @returns {Promise<Child>}
 */
async function folderRows(ask, where) {
  /** @type {Changes} */
  const { items, next } = await (await ask({ ...where, fold: FOLD_ROWS, limit: PAGE_ROWS })).json();
  const click = () => load(more, () => folderRows(ask, { ...where, after: next ?? undefined }));
  /** @type {HTMLElement} */
  const more = h("div", {}, h("p", {}, h("button", { type: "button", class: "small", click }, "Show more")));
  return [...items.map((change) => changeRow(ask, change)), next && more];
}

/**
 * @param {HTMLElement} element
 * @param {() => Promise<Child>} content
 */
async function load(element, content) {
  fill(element, note("Loading…"));
  fill(element, await content().catch(refusal));
}

/**
 * What is in it is fetched when it is opened, since each call holds the sandbox still for a moment.
 * @param {Ask} ask
 * @param {Change} change
 * @returns {HTMLElement}
 */
function changeRow(ask, change) {
  const { path, path_base64, kind, folded } = change;
  const name = h("code", {}, label(exactName(path, path_base64) + (kind === "directory" ? "/" : "")));
  const said = remarks(change);
  const line = [badge(change.change, TONES[change.change]), name, said && h("span", { class: "muted" }, label(said))];
  if (!folded && kind !== "regular") return h("div", { class: "change" }, h("div", { class: "line" }, line));
  const where = path_base64 ? { path_base64 } : { path };
  const body = h("div", { class: folded ? "folder" : null });
  const content = async () => (folded ? folderRows(ask, where) : patchBlock(await (await ask(where, "text/x-diff")).blob(), change));
  const toggle = () => details.open && load(body, content);
  const details = h("details", { class: "change", toggle }, h("summary", { class: "line" }, line), body);
  return details;
}

/**
 * @param {Ask} ask
 * @param {Changes} changes
 */
function changeList(ask, { items, total, excluded }) {
  const left = excluded > 0 && `${changesText(excluded)} left out.`;
  if (!total) return empty("No changes", left || "The workspace is as it was in the snapshot.");
  const rows = items.map((change) => changeRow(ask, change));
  return h("div", { class: "stack" }, note(`${changesText(total)}. ${left || ""}`), h("div", { class: "panel changes" }, rows));
}

/** @param {() => void} changed */
function choices(changed) {
  const query = addressQuery();
  const exclude = h("input", { type: "search", value: query.getAll("exclude").join(", "), placeholder: "node_modules, *.log", autocapitalize: "off", spellcheck: "false" });
  const gitignore = h("input", { type: "checkbox", checked: query.get("gitignore") === "true" });
  const apply = () => {
    const chosen = new URLSearchParams([...addressQuery()].filter(([name]) => name === "against"));
    for (const pattern of exclude.value.split(",")) if (pattern.trim()) chosen.append("exclude", pattern.trim());
    if (gitignore.checked) chosen.set("gitignore", "true");
    history.replaceState(null, "", addressWith(chosen));
    changed();
  };
  return h(
    "form",
    { class: "filters", role: "search", change: apply, submit: (event) => event.preventDefault() },
    h("label", { class: "wide" }, "Leave out", exclude),
    h("label", { class: "check" }, gitignore, "Leave out what .gitignore names"),
  );
}

/** @param {Visit} visit */
function changesPage({ id, caller, query: first, signal }) {
  const content = h("div");
  const thread = h("span", {}, shortId(id));
  const against = first.get("against");
  const pages = pager((cursors) => {
    keepPage("page", cursors, "pushState");
    scrollTo(0, 0);
    show();
  });
  let current = new AbortController();

  async function show() {
    current.abort();
    current = new AbortController();
    const stay = AbortSignal.any([signal, current.signal]);
    const chosen = addressQuery();
    const cursors = chosen.getAll("page");
    /** @type {Ask} */
    const ask = async (query, accept = "application/json") => {
      const scope = await findScope(id, stay);
      fill(thread, label(scope.thread_id));
      const selection = { against, exclude: chosen.getAll("exclude"), gitignore: chosen.get("gitignore") };
      const headers = { ...ownerHeaders(caller, scope), Accept: accept };
      return request(`scopes/${id}/changes`, { query: { ...selection, ...query }, headers, signal: stay, stream: true });
    };
    fill(content, loading());
    pages.show(cursors, null);
    try {
      /** @type {Changes} */
      const changes = await (await ask({ fold: FOLD_ROWS, limit: PAGE_ROWS, after: cursors.at(-1) })).json();
      fill(content, changeList(ask, changes));
      pages.show(cursors, changes.next);
    } catch (error) {
      if (!stay.aborted) fill(content, refusal(error));
    }
  }

  show();
  const since = h("span", { class: "muted" }, "in ", link(`scopes/${id}`, thread), " since ", against ? ["snapshot ", shortId(against)] : "it was forked");
  const again = h("button", { type: "button", class: "small", click: show }, "Refresh");
  return [heading("Changes", since, again), choices(() => signal.aborted || show()), content, pages.element];
}

/** @type {View} */
export default {
  path: "changes/:id",
  title: "Changes",
  allowed: (caller) => may(caller, "sandbox:execute"),
  render: changesPage,
};
