// What a person may decide about an approval, and the words for how one ended.

import { h } from "./dom.js";
import { badge } from "./widgets.js";

/** @import {Approval} from "./types.js" */

/**
 * @typedef {object} Choice A button of a card.
 * @property {string} decision As the API names it.
 * @property {string} key Its shortcut. keyboard.js lists them too.
 * @property {string} style
 * @property {string} name
 */

/** @param {number} seconds */
function period(seconds) {
  if (seconds % 60) return `${seconds} seconds`;
  return seconds === 60 ? "1 minute" : `${seconds / 60} minutes`;
}

/**
 * @param {Approval} approval
 * @returns {Choice[]}
 */
export function choices({ method, temporary_seconds }) {
  return [
    { decision: "deny", key: "d", style: "danger", name: "Deny" },
    ...(method ? [{ decision: "allow_once", key: "o", style: "primary", name: "Allow once" }] : []),
    { decision: "allow_temporary", key: "a", style: method ? "" : "primary", name: `Allow for ${period(temporary_seconds)}` },
    { decision: "allow_sandbox", key: "s", style: "", name: "Allow for this sandbox" },
  ];
}

/**
 * What was decided, such as "allowed for 5 minutes".
 * @param {Approval} approval
 */
export function verdict({ decision, by_rule, temporary_seconds }) {
  if (decision === "deny") return "denied";
  if (by_rule) return "allowed";
  if (decision === "allow_once") return "allowed once";
  return `allowed for ${decision === "allow_sandbox" ? "the sandbox" : period(temporary_seconds)}`;
}

/**
 * An approval's state for a table, with what became of its grant.
 * @param {Approval} approval
 */
export function outcome(approval) {
  const { state, decision, grant } = approval;
  if (!decision) return state === "pending" ? badge("waiting", "warn") : badge("not decided");
  if (grant?.state === "revoked") return [badge("revoked", "bad"), h("small", {}, `was ${verdict(approval)}`)];
  if (grant && !["live", "used"].includes(grant.state)) return [badge("over", "plain"), h("small", {}, `was ${verdict(approval)}`)];
  return badge(verdict(approval), decision === "deny" ? "bad" : "good");
}

/**
 * Who decided. A key with neither a name nor a subject is known by its role and the start of its id.
 * @param {Approval} approval
 */
export function decider({ by_rule, decided_by, decided_key_id, decided_role, on_behalf_of }) {
  if (by_rule) return "a change of rules";
  if (!decided_key_id) return "policy";
  const unnamed = ["unnamed", decided_role, "key", decided_key_id.slice(0, 8)].filter(Boolean).join(" ");
  const key = decided_by && decided_by !== decided_key_id ? decided_by : unnamed;
  return on_behalf_of ? `${key}, for ${on_behalf_of}` : key;
}

/**
 * How an approval that is no longer pending ended, as a sentence.
 * @param {Approval} approval
 */
export function ending(approval) {
  if (approval.state === "expired") return "It expired before anybody decided.";
  if (approval.state === "stale") return "Its scope was deleted before anybody decided.";
  if (approval.by_rule) return `Already ${verdict(approval)}. ${approval.reason}`;
  return `Already ${verdict(approval)} by ${decider(approval)}.`;
}
