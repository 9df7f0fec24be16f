// The operator's view of the workers, and how full they are.

import { isOperator } from "../api.js";
import { h } from "../dom.js";
import { listing } from "../listing.js";
import { label } from "../text.js";
import { ago } from "../time.js";
import { badge, empty, heading } from "../widgets.js";

/** @import {View, Worker} from "../types.js" */

/** @param {Worker} worker */
function load({ sandboxes, capacity }) {
  const meter = h("progress", { value: String(sandboxes), max: String(capacity || 1), "aria-hidden": "true" });
  return [meter, h("span", { class: "id" }, `${sandboxes} of ${capacity}`)];
}

/** @param {Worker} worker */
function condition({ state, draining, disks, protocol_mismatch }) {
  return [
    h("div", { class: "buttons" }, badge(state, state === "up" ? "good" : "bad"), draining && badge(disks ? "draining" : "drained", "warn")),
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
        Disks: (worker) => String(worker.disks),
        "Free memory": (worker) => free(worker, worker.free_memory_mb),
        "Free room": (worker) => free(worker, worker.free_disk_mb),
        Runtime: (worker) => [label(worker.runtime), h("small", {}, `${worker.images.length} ${worker.images.length === 1 ? "image" : "images"}`)],
        "Last seen": (worker) => (worker.seen_at ? ago(worker.seen_at) : "never"),
      },
    }).element,
  ],
};
