// The operator's view of the images, and how their downloads are going.

import { isOperator } from "../api.js";
import { h } from "../dom.js";
import { listing } from "../listing.js";
import { label } from "../text.js";
import { ago } from "../time.js";
import { badge, empty, heading } from "../widgets.js";

/** @import {Image, View} from "../types.js" */

/** @param {Image} image */
function progress({ state, error, done_bytes, total_bytes, replaced_at, warnings }) {
  if (replaced_at) return badge("replaced");
  if (state === "ready") return [badge(state, "good"), ...warnings.map((warning) => h("small", {}, label(warning)))];
  if (state === "failed") return [badge(state, "bad"), h("small", {}, label(error))];
  return badge(total_bytes ? `${state}, ${Math.floor((100 * done_bytes) / total_bytes)}%` : state, "busy");
}

/** @type {View} */
export default {
  path: "images",
  title: "Images",
  key: "i",
  allowed: isOperator,
  render: ({ signal }) => [
    heading("Images"),
    listing(signal, {
      path: "images",
      fillsPage: true,
      none: empty("No images yet", "A sandbox needs one. Add it with ", h("code", {}, "paddock image add")),
      columns: {
        Name: (/** @type {Image} */ image) => [`${image.name} `, image.default && badge("default")],
        State: progress,
        Digest: ({ digest }) => digest && h("code", { title: digest }, `${digest.slice(0, 19)}…`),
        Tenants: (image) => (image.tenants ? image.tenants.join(", ") || "none" : "all"),
        Added: (image) => ago(image.created_at),
      },
    }).element,
  ],
};
