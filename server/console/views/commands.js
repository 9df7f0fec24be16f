// The commands of all the tenant's scopes.

import { may } from "../api.js";
import { h } from "../dom.js";
import { filteredListing } from "../listing.js";
import { commandColumns } from "../records.js";
import { label } from "../text.js";
import { empty, heading, link, shortId } from "../widgets.js";

/** @import {Command, View} from "../types.js" */

const FILTERS = [
  { name: "subject", title: "Subject" },
  { name: "state", title: "State", choices: ["running", "exited", "timed_out", "cancelled", "failed", "lost"] },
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
        Subject: (/** @type {Command} */ command) => label(command.subject),
        Scope: (command) => link(`scopes/${command.scope_id}`, shortId(command.scope_id)),
      },
    }),
  ],
};
