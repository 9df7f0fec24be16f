// The operator's view of the workers, and how full they are, and the recovery of one that is dead.

import { call, isOperator } from "../api.js";
import { h } from "../dom.js";
import { listing } from "../listing.js";
import { label, visible } from "../text.js";
import { ago } from "../time.js";
import { actionButton, badge, empty, heading } from "../widgets.js";

/** @import {View, Worker} from "../types.js" */

/** @param {Worker} worker */
function load({ sandboxes, capacity }) {
  const meter = h("progress", { value: String(sandboxes), max: String(capacity || 1), "aria-hidden": "true" });
  return [meter, h("span", { class: "id" }, `${sandboxes} of ${capacity}`)];
}

/**
 * The question comes from a dry run. Scopes that have nothing to go back to are left waiting.
 * @param {Worker} worker
 * @returns {Promise<["good" | "warn" | "plain", string]>}
 */
async function recover({ id, name, unsaved_disks }) {
  /** @type {(body: object) => Promise<{items: {recovered: boolean, lost_since: string | null}[], more: boolean}>} */
  const ask = (body) => call(`workers/${id}/recover`, { method: "POST", body, stream: true });
  const [oldest] = (await ask({ dry_run: true })).items.flatMap((item) => (item.recovered && item.lost_since) || []).sort();
  const since = oldest ? ` The oldest change that is lost may be from ${new Date(oldest).toLocaleString()}.` : "";
  if (!confirm(`Give up the unsaved changes on “${visible(name)}”? Disks that have some: ${unsaved_disks}.${since}`)) return ["plain", "Nothing was recovered."];
  for (let total = 0; ; ) {
    const { items, more } = await ask({});
    const done = items.filter((item) => item.recovered).length;
    total += done;
    if (more && done) continue;
    if (done === items.length) return ["good", `Disks recovered: ${total}.`];
    return ["warn", `Disks recovered: ${total}. The others have no checkpoint; \`paddock worker recover --empty\` empties them.`];
  }
}

/** @param {Worker} worker */
function condition(worker) {
  const { state, draining, disks, unsaved_disks, protocol_mismatch } = worker;
  return [
    h("div", { class: "buttons" }, badge(state, state === "up" ? "good" : "bad"), draining && badge(disks ? "draining" : "drained", "warn")),
    state !== "up" && unsaved_disks > 0 && actionButton("Recover", () => recover(worker)),
    protocol_mismatch && h("small", {}, label(protocol_mismatch)),
  ];
}

/**
 * A worker that is not up has reported nothing lately, so its figures would mislead.
 * @param {Worker} worker
 * @param {number | null} megabytes
 */
function free({ state }, megabytes) {
  if (state !== "up" || megabytes === null) return label(null);
  if (megabytes <= 0) return badge("none", "bad");
  return megabytes < 1024 ? `${megabytes} MiB` : `${(megabytes / 1024).toFixed(1)} GiB`;
}

/** @type {View} */
export default {
  path: "workers",
  title: "Workers",
  key: "w",
  allowed: isOperator,
  render: ({ signal }) => [
    heading("Workers"),
    listing(signal, {
      path: "workers",
      fillsPage: true,
      none: empty("No workers", "No sandbox can start until a ", h("code", {}, "paddock-worker"), " has joined."),
      columns: {
        Name: (/** @type {Worker} */ worker) => [label(worker.name), h("small", {}, label(worker.url))],
        State: condition,
        Sandboxes: load,
        Disks: (worker) => [String(worker.disks), worker.unsaved_disks > 0 && h("small", {}, `${worker.unsaved_disks} unsaved`)],
        "Free memory": (worker) => free(worker, worker.free_memory_mb),
        "Free room": (worker) => free(worker, worker.free_disk_mb),
        Runtime: (worker) => [label(worker.runtime), h("small", {}, `${worker.images.length} ${worker.images.length === 1 ? "image" : "images"}`)],
        "Last seen": (worker) => (worker.seen_at ? ago(worker.seen_at) : "never"),
      },
    }).element,
  ],
};
