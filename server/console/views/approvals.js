// The inbox: what sandboxes are asking to reach, and what was decided lately.

import { may } from "../api.js";
import { approvalCards } from "../approval-list.js";
import { decider, outcome } from "../decisions.js";
import { fill, h } from "../dom.js";
import { hostCell } from "../host.js";
import { inbox, onInbox } from "../inbox.js";
import { listing } from "../listing.js";
import { label } from "../text.js";
import { ago } from "../time.js";
import { empty, failure, heading, link, loading, section } from "../widgets.js";

/** @import {Approval, View, Visit} from "../types.js" */

/** @param {Visit} visit */
function decided({ signal }) {
  return listing(signal, {
    path: "approvals",
    query: { order: "decided" },
    limit: 10,
    none: h("p", { class: "muted" }, "Nothing has been decided yet."),
    columns: {
      Host: (/** @type {Approval} */ approval) => hostCell(approval),
      Scope: (approval) => [
        link(`scopes/${approval.scope_id}`, label(approval.thread_id)),
        approval.subject && h("small", {}, label(approval.subject)),
      ],
      Decision: (approval) => h("div", {}, outcome(approval), approval.reason && h("small", {}, label(approval.reason))),
      By: (approval) => label(decider(approval)),
      When: (approval) => approval.decided_at && ago(approval.decided_at),
    },
  });
}

function status() {
  if (!inbox.pending) return inbox.error ? failure(inbox.error) : loading();
  if (inbox.more)
    return h("p", { class: "notice warn" }, "These are the newest. Older requests appear as you decide them.");
  if (inbox.pending.length) return null;
  // With the server away, "nothing is waiting" might be untrue.
  if (inbox.error) return failure(inbox.error);
  return empty("Nothing is waiting", "When a sandbox asks for a host that no rule allows, it appears here at once.");
}

/** @type {View} */
export default {
  path: "approvals",
  title: "Approvals",
  key: "a",
  allowed: (caller) => may(caller, "approval:read"),
  render(visit) {
    const state = h("div");
    const history = decided(visit);
    let count = 0;
    onInbox(visit.signal, () => {
      fill(state, status());
      const before = count;
      count = inbox.pending?.length ?? 0;
      if (count < before && !visit.signal.aborted) history.refresh();
    });
    const hint = h("p", { class: "muted hint" }, h("kbd", {}, "j"), h("kbd", {}, "k"), " select a request");
    return [heading("Approvals", hint), approvalCards(visit, () => true), state, section("Decided", history.element)];
  },
};
