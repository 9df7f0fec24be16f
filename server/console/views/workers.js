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
  return [meter, `${sandboxes} of ${capacity}`];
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
      none: empty("No workers", "No sandbox can start until a ", h("code", {}, "paddock-worker"), " has joined."),
      columns: {
        Name: (/** @type {Worker} */ worker) => [label(worker.name), h("small", {}, label(worker.url))],
        State: (worker) => badge(worker.state, worker.state === "up" ? "good" : "bad"),
        Sandboxes: load,
        Runtime: (worker) => label(worker.runtime),
        Images: (worker) => String(worker.images.length),
        "Last seen": (worker) => (worker.seen_at ? ago(worker.seen_at) : "never"),
      },
    }).element,
  ],
};
