// The audit log: who was allowed or refused what, and why.

import { may } from "../api.js";
import { h } from "../dom.js";
import { choicesOf, filteredListing } from "../filters.js";
import { scopeLink } from "../records.js";
import { label, visible } from "../text.js";
import { exact } from "../time.js";
import { badge, empty, heading, link, shortId } from "../widgets.js";

/** @import {Child, Decision, View} from "../types.js" */

/** @type {import("../filters.js").Filter[]} */
const FILTERS = [
  { name: "decision", title: "Decision", choices: choicesOf("allow", "deny") },
  { name: "action", title: "Action", example: "scope:write" },
  { name: "subject", title: "Subject" },
  { name: "thread_id", title: "Thread" },
  { name: "scope_id", title: "Scope id", kind: "id" },
  { name: "key_id", title: "Key id", kind: "id" },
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
function resource({ resource, scope_id, thread_id, subject }) {
  const scope = scope_id && (thread_id || !resource.includes(scope_id)) && ["in ", scopeLink(scope_id, thread_id)];
  return [shortPath(resource), h("small", {}, subject && ["for ", label(subject), " "], scope)];
}

/** @type {Record<string, (row: Decision) => Child>} */
export const auditColumns = {
  When: (row) => exact(row.created_at),
  Key: who,
  Action: (row) => [h("code", { class: "id" }, row.action), h("small", {}, row.operation)],
  Resource: resource,
  Decision: (row) => [badge(row.decision, row.decision === "allow" ? "good" : "bad"), h("small", {}, label(row.reason))],
};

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
      columns: auditColumns,
    }),
  ],
};
