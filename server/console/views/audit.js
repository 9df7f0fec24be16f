// The audit log: who was allowed or refused what, and why.

import { may } from "../api.js";
import { h } from "../dom.js";
import { filteredListing } from "../listing.js";
import { label, visible } from "../text.js";
import { exact } from "../time.js";
import { badge, empty, heading, link, shortId } from "../widgets.js";

/** @import {Decision, View} from "../types.js" */

const FILTERS = [
  { name: "decision", title: "Decision", choices: ["allow", "deny"] },
  { name: "action", title: "Action", example: "scope:write" },
  { name: "subject", title: "Subject" },
  { name: "scope_id", title: "Scope id" },
  { name: "key_id", title: "Key id" },
];

/** @param {Decision} row */
function who({ key_id, key_name, role }) {
  const name = key_id ? link(`audit?key_id=${key_id}`, key_name ? label(key_name) : shortId(key_id)) : label(null);
  return [name, h("small", {}, role)];
}

/**
 * A request's path with its ids cut short, and linked where they have a view.
 * @param {string} path
 */
function shortPath(path) {
  const parts = path.replace(/^\/v1\//, "").split("/");
  const shown = parts.flatMap((part, at) => {
    const slash = at > 0 && "/";
    if (!/^[0-9a-f-]{36}$/.test(part)) return [slash, visible(part)];
    const viewed = ["scopes", "commands"].includes(parts[at - 1]);
    return [slash, viewed ? link(`${parts[at - 1]}/${part}`, shortId(part)) : shortId(part)];
  });
  return h("code", { title: visible(path) }, shown);
}

/** @param {Decision} row */
function resource({ resource, scope_id, subject }) {
  const scope = scope_id && !resource.includes(scope_id) && [" in ", link(`scopes/${scope_id}`, shortId(scope_id))];
  return [shortPath(resource), h("small", {}, subject && ["for ", label(subject)], scope)];
}

/** @type {View} */
export default {
  path: "audit",
  title: "Audit log",
  key: "l",
  allowed: (caller) => may(caller, "audit:read"),
  render: (visit) => [
    heading("Audit log"),
    ...filteredListing(visit, FILTERS, {
      path: "audit",
      none: empty("Nothing is recorded yet", "Each refusal, and each action that changes something, gets a row."),
      columns: {
        When: (/** @type {Decision} */ row) => exact(row.created_at),
        Key: who,
        Action: (row) => [h("code", { class: "id" }, row.action), h("small", {}, row.operation)],
        Resource: resource,
        Decision: (row) => [
          badge(row.decision, row.decision === "allow" ? "good" : "bad"),
          h("small", {}, label(row.reason)),
        ],
      },
    }),
  ],
};
