// The commands of all the tenant's scopes.

import { may } from "../api.js";
import { h } from "../dom.js";
import { choicesOf, filteredListing } from "../filters.js";
import { commandColumns, scopeLink } from "../records.js";
import { label } from "../text.js";
import { empty, heading } from "../widgets.js";

/** @import {Command, View} from "../types.js" */

/** @type {import("../filters.js").Filter[]} */
const FILTERS = [
  { name: "thread_id", title: "Thread" },
  { name: "subject", title: "Subject" },
  { name: "state", title: "State", choices: choicesOf("running", "exited", "timed_out", "cancelled", "failed", "lost") },
  { name: "nonzero_exit", title: "Exit code", choices: { true: "not 0", false: "0" } },
  { name: "started_since", title: "Started since", kind: "time" },
  { name: "started_before", title: "Started before", kind: "time" },
];

/** @type {View} */
export default {
  path: "commands",
  title: "Commands",
  key: "c",
  allowed: (caller) => may(caller, "scope:read"),
  render: (visit) => [
    heading("Commands"),
    ...filteredListing(visit, FILTERS, {
      path: "commands",
      none: empty("No commands yet", "Try ", h("code", {}, "paddock run -- echo hello")),
      columns: {
        ...commandColumns,
        Thread: (/** @type {Command} */ command) => scopeLink(command.scope_id, command.thread_id),
        Subject: (command) => label(command.subject),
      },
    }),
  ],
};
