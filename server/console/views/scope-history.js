// What has happened in a scope. These lists are the tenant's, so they outlast it.

import { decider, outcome } from "../decisions.js";
import { hostCell } from "../host.js";
import { listing } from "../listing.js";
import { commandColumns } from "../records.js";
import { label } from "../text.js";
import { ago } from "../time.js";
import { empty, section } from "../widgets.js";
import { auditColumns } from "./audit.js";

/** @import {Approval, ScopeVisit} from "../types.js" */

/** @param {ScopeVisit} visit */
export function commands({ id, deleted, signal }) {
  const none = deleted ? empty("No commands") : empty("No commands yet", "The sandbox starts with the first one.");
  const list = { path: "commands", name: "commands", query: { scope_id: id }, limit: 10, none, columns: commandColumns };
  return section("Commands", listing(signal, list).element);
}

/** @param {ScopeVisit} visit */
export function requests({ id, signal }) {
  const rows = listing(signal, {
    path: "approvals",
    name: "requests",
    query: { scope_id: id },
    limit: 10,
    none: empty("No requests", "Its sandbox has not asked for a host."),
    columns: {
      Host: (/** @type {Approval} */ approval) => hostCell(approval),
      Outcome: outcome,
      By: (approval) => label(approval.decision && decider(approval)),
      Asked: (approval) => ago(approval.created_at),
    },
  });
  return section("Requests", rows.element);
}

/**
 * What was done. The refusals, which any page still open on a deleted scope adds to, are in the audit log's own view.
 * @param {ScopeVisit} visit
 */
export function history({ id, signal }) {
  const none = empty("The audit log has nothing of it any more");
  const list = { path: "audit", name: "history", query: { scope_id: id, decision: "allow" }, limit: 10, none, columns: auditColumns };
  return section("History", listing(signal, list).element);
}
