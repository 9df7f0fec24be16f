// The tenant's scopes.

import { may } from "../api.js";
import { h } from "../dom.js";
import { choicesOf, filteredListing } from "../filters.js";
import { networkSummary, scopeBadge } from "../records.js";
import { label } from "../text.js";
import { ago } from "../time.js";
import { empty, heading, link } from "../widgets.js";

/** @import {Scope, View} from "../types.js" */

/** @type {import("../filters.js").Filter[]} */
const FILTERS = [
  { name: "thread_id", title: "Thread" },
  { name: "subject", title: "Subject" },
  { name: "secret", title: "Secret" },
  { name: "template", title: "Template" },
  { name: "state", title: "State", choices: choicesOf("provisioning", "active", "deleting", "deleted") },
];

/** @type {View} */
export default {
  path: "scopes",
  title: "Scopes",
  key: "s",
  allowed: (caller) => may(caller, "scope:read"),
  render: (visit) => [
    heading("Scopes"),
    ...filteredListing(visit, FILTERS, {
      path: "scopes",
      none: empty("No scopes yet", "Each conversation gets one. Try ", h("code", {}, "paddock run -- echo hello")),
      columns: {
        Thread: (/** @type {Scope} */ scope) => link(`scopes/${scope.id}`, label(scope.thread_id)),
        Subject: (scope) => label(scope.subject),
        Sandbox: scopeBadge,
        Image: (scope) => scope.image.name,
        Network: (scope) => networkSummary(scope.network),
        Created: (scope) => ago(scope.created_at),
      },
    }),
  ],
};
