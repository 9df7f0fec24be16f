// Pending approvals as cards, with the buttons and keys that decide them.

import { Problem, call, explain, may } from "./api.js";
import { h, keyed } from "./dom.js";
import { hostName, hostWarning } from "./host.js";
import { dropFromInbox, inbox, onInbox } from "./inbox.js";
import { isShortcut } from "./keyboard.js";
import { commandBlock, label } from "./text.js";
import { ago, duration, secondsUntil, ticking } from "./time.js";
import { link, toast } from "./widgets.js";

/** @import {Approval, Caller, Visit} from "./types.js" */

// How long buttons ignore the pointer after they slid under it.
const SETTLE_MILLISECONDS = 500;
// An approval carries only this much of its command.
const COMMAND_CHARACTERS = 4096;

/** @param {number} seconds */
export function period(seconds) {
  if (seconds % 60) return `${seconds} seconds`;
  return seconds === 60 ? "1 minute" : `${seconds / 60} minutes`;
}

/** @param {Approval} approval */
function choices({ host, temporary_seconds }) {
  const time = period(temporary_seconds);
  return [
    { decision: "deny", key: "d", style: "danger", name: "Deny", done: `Denied ${host}.` },
    {
      decision: "allow_temporary",
      key: "a",
      style: "primary",
      name: `Allow for ${time}`,
      done: `Allowed ${host} for ${time}.`,
    },
    {
      decision: "allow_sandbox",
      key: "s",
      style: "",
      name: "Allow for this sandbox",
      done: `Allowed ${host} for this sandbox.`,
    },
  ];
}

/**
 * @param {HTMLElement} card
 * @param {Approval} approval
 * @param {{decision: string, done: string}} choice
 */
async function decide(card, approval, { decision, done }) {
  if (card.ariaBusy === "true") return;
  card.ariaBusy = "true";
  const reason = card.querySelector("input")?.value.trim() || undefined;
  try {
    const body = { decision, scope_id: approval.scope_id, reason };
    await call(`approvals/${approval.id}/decision`, { method: "POST", body });
    toast(decision === "deny" ? "plain" : "good", done);
    dropFromInbox(approval.id);
  } catch (error) {
    const unanswered = error instanceof Problem && error.status === 0;
    toast(
      "bad",
      `${explain(error)} Your decision on ${approval.host} ${unanswered ? "may not have been" : "was not"} recorded.`,
    );
    card.ariaBusy = "false";
  }
}

/**
 * @param {HTMLElement} card
 * @param {Approval} approval
 */
function actions(card, approval) {
  const buttons = choices(approval).map((choice) => {
    // The second half of a double click, or a key held down, would decide the next request unread.
    const click = (/** @type {MouseEvent} */ event) => {
      if (event.detail < 2 && button.ariaDisabled !== "true") decide(card, approval, choice);
    };
    card.addEventListener("keydown", (event) => {
      if (isShortcut(event) && !event.repeat && event.key.toLowerCase() === choice.key) decide(card, approval, choice);
    });
    const hint = h("kbd", { "aria-hidden": "true" }, choice.key);
    const button = h(
      "button",
      { type: "button", class: choice.style, "aria-keyshortcuts": choice.key, click },
      choice.name,
      hint,
    );
    return button;
  });
  const reason = h("input", { placeholder: "Reason (optional)", "aria-label": "Reason", maxlength: "500" });
  return h("div", { class: "actions" }, reason, buttons);
}

/**
 * Counts down the hold, and after it the time in which a yes still serves a retry.
 * @param {Approval} approval
 */
function timeLeft(approval) {
  return ticking(h("p"), (element) => {
    // A retry is held anew, under the same approval.
    const { held_until, expires_at } = inbox.pending?.find(({ id }) => id === approval.id) ?? approval;
    const held = secondsUntil(held_until);
    element.className = `badge ${held > 0 ? "warn" : "plain"}`;
    element.textContent =
      held > 0
        ? `Connection held · ${duration(Math.ceil(held))} left`
        : `Hold over · a yes serves a retry for ${duration(secondsUntil(expires_at))}`;
  });
}

/**
 * @param {Approval} approval
 * @param {Caller} caller
 */
function approvalCard(approval, caller) {
  const card = h(
    "article",
    { class: "panel approval", tabindex: "0", "data-row": true, "aria-label": `${approval.host}:${approval.port}` },
    h("header", {}, h("h2", {}, hostName(approval)), timeLeft(approval)),
    h(
      "p",
      { class: "muted who" },
      approval.subject ? ["For ", h("strong", {}, label(approval.subject)), " in "] : "In ",
      link(`scopes/${approval.scope_id}`, label(approval.thread_id)),
      " · asked ",
      ago(approval.created_at),
      may(caller, "scope:read") && approval.command_id && [" · ", link(`commands/${approval.command_id}`, "output")],
    ),
    hostWarning(approval.host),
    approval.command
      ? commandBlock(approval.command, COMMAND_CHARACTERS)
      : h("p", { class: "muted" }, "The command that asked is not known."),
  );
  card.append(
    may(caller, "approval:decide") ? actions(card, approval) : h("p", { class: "muted" }, "This key may not decide."),
  );
  return card;
}

/** @param {Element} card */
function settle(card) {
  const buttons = card.querySelectorAll("button");
  buttons.forEach((button) => (button.ariaDisabled = "true"));
  setTimeout(() => buttons.forEach((button) => (button.ariaDisabled = null)), SETTLE_MILLISECONDS);
}

/**
 * The cards of the pending approvals that pass a test, kept current.
 * @param {Visit} visit
 * @param {(approval: Approval) => boolean} wanted
 */
export function approvalCards({ caller, signal }, wanted) {
  const list = h("div", { class: "approvals" });
  const show = keyed(
    list,
    (/** @type {Approval} */ approval) => approvalCard(approval, caller),
    (approval) => `${approval.id} ${approval.temporary_seconds}`,
  );
  onInbox(signal, () => {
    const before = [...list.children];
    const selected = before.findIndex((card) => card.contains(document.activeElement));
    show(inbox.pending?.filter(wanted) ?? []);
    const after = /** @type {HTMLElement[]} */ ([...list.children]);
    after.filter((card, at) => before[at] && before[at] !== card).forEach(settle);
    // The selection moves on only after one's own decision. After another person's, a key press that was
    // meant for the card that left must not land on its neighbour.
    if (before[selected]?.ariaBusy === "true" && !before[selected].isConnected)
      (after[selected] ?? after.at(-1))?.focus({ preventScroll: true });
  });
  return list;
}
