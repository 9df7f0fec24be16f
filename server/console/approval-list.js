// The cards of a view. A new one is added at the end, and one leaves only by the person's own act.

import { Card } from "./approval-card.js";
import { h } from "./dom.js";
import { inbox, onInbox } from "./inbox.js";
import { pause } from "./live.js";

/** @import {Approval, Visit} from "./types.js" */

// A page that nobody looks at must not grow for ever.
const MOST_ENDED = 200;
const CHECK_SECONDS = 3;

/**
 * The cards of the pending approvals that pass a test, kept current.
 * @param {Visit} visit
 * @param {(approval: Approval) => boolean} wanted
 */
export function approvalCards({ caller, signal }, wanted) {
  /** @type {Map<string, Card>} */
  const cards = new Map();
  /** @type {Set<Card>} */
  const checking = new Set();
  const list = h("div", { class: "approvals" });
  const ended = () => [...cards.values()].filter((card) => card.ended);
  const click = () => ended().forEach((card) => remove(card.approval.id));
  const sweep = h("button", { type: "button", class: "small sweep", click }, "Dismiss all that have ended");

  /** @param {string} id */
  function remove(id) {
    cards.get(id)?.element.remove();
    cards.delete(id);
  }

  /** @param {Card} card It is not in the inbox: it has ended, or newer ones have pushed it past the inbox's limit. */
  async function follow(card) {
    const { id } = card.approval;
    const missing = () => cards.has(id) && !card.ended && !inbox.pending?.some((approval) => approval.id === id);
    checking.add(card);
    while (missing() && !signal.aborted) {
      if (!card.busy) await card.check();
      if (missing() && inbox.more && !card.inUse) remove(id);
      if (missing()) await pause(CHECK_SECONDS, signal);
    }
    checking.delete(card);
    for (const old of ended().slice(0, -MOST_ENDED)) if (!old.inUse) remove(old.approval.id);
  }

  onInbox(signal, () => {
    const missing = new Set(cards.values());
    for (const approval of inbox.pending ?? []) {
      const card = cards.get(approval.id);
      if (card) {
        missing.delete(card);
        card.show(approval);
      } else if (wanted(approval)) {
        const made = new Card(approval, caller, () => remove(approval.id));
        cards.set(approval.id, made);
        list.append(made.element);
      }
    }
    for (const card of missing) if (inbox.pending && !card.ended && !checking.has(card)) follow(card);
  });
  return h("div", { class: "inbox" }, list, sweep);
}
