// One approval as a card, with the buttons and keys that decide it. The card is changed in place, so it keeps its focus
// and the reason that is being typed, whatever happens to the approval.

import { Problem, call, explain, may } from "./api.js";
import { choices, ending, verdict } from "./decisions.js";
import { fill, h, keyed } from "./dom.js";
import { hostName, hostWarning, requestLine, targetName } from "./host.js";
import { dropFromInbox, inbox } from "./inbox.js";
import { isShortcut, unlessTyping } from "./keyboard.js";
import { inSight, pressedSteady } from "./steady.js";
import { commandBlock, label } from "./text.js";
import { ago, duration, secondsUntil, ticking } from "./time.js";
import { link, toast } from "./widgets.js";

/** @import {Approval, Asker, Caller} from "./types.js" */
/** @import {Choice} from "./decisions.js" */

// An approval carries only this much of its command.
const COMMAND_CHARACTERS = 4096;
// For this long after a card came to name another command, a yes was meant for the old one.
const READING_MILLISECONDS = 1000;

/**
 * The words and the tone of a card's badge.
 * @param {Approval} approval
 */
function status({ state, method, waiting, held_until, expires_at }) {
  if (state !== "pending") return ["No longer pending", "plain"];
  if (inbox.error) return ["May be out of date", "bad"];
  const held = waiting ? secondsUntil(held_until) : 0;
  if (held > 0) return [`${method ? "Request" : "Connection"} held · ${duration(Math.ceil(held))} left`, "warn"];
  return [`Hold over · a yes serves a retry for ${duration(secondsUntil(expires_at))}`, "plain"];
}

/**
 * @param {Approval} approval
 * @param {Caller} caller
 */
function origin({ subject, scope_id, thread_id, created_at, command_id }, caller) {
  const output = may(caller, "scope:read") && command_id && [" · ", link(`commands/${command_id}`, "output")];
  return h(
    "p",
    { class: "muted who" },
    subject ? ["For ", h("strong", {}, label(subject)), " in "] : "In ",
    link(`scopes/${scope_id}`, label(thread_id)),
    h("span", { class: "asked" }, "asked ", ago(created_at), output),
  );
}

/** @param {Asker} asker */
function commandOf({ command }) {
  if (command) return commandBlock(command, COMMAND_CHARACTERS);
  return h("p", { class: "muted" }, "The command that asked is not known.");
}

/**
 * What a yes to a request means.
 * @param {Approval} approval
 */
function stakes({ method, secrets }) {
  if (!method) return null;
  const names = h("strong", {}, secrets.join(", "));
  const carried = secrets.length ? [`It carries the ${secrets.length > 1 ? "secrets" : "secret"} `, names, "."] : "It carries no secret.";
  return h("p", { class: secrets.length ? "notice warn" : "muted" }, carried, " A yes covers this method and path, with any query and body.");
}

/** @param {Approval} approval */
function company({ method, waiting, other_commands }) {
  if (waiting < 2) return "";
  const unshown = waiting - 1 - other_commands.length;
  const effect = method ? "“Allow once” lets any one through, and another yes all." : "A yes lets all through.";
  return `${waiting} commands wait for this ${method ? "request" : "host"}${unshown ? `, ${unshown} of them not shown` : ""}. ${effect}`;
}

export class Card {
  #caller;
  #leave;
  #changedAt = -Infinity;
  #badge = h("p");
  #origin = h("div");
  #commands = h("div", { class: "commands" });
  #company = h("p", { class: "caution", hidden: true });
  #reason = h("input", { placeholder: "Reason (optional)", "aria-label": "Reason", maxlength: "500" });
  #choices = h("div", { class: "choices" });
  #outcome = h("div", { class: "outcome", "aria-live": "polite" });
  #showOrigin = keyed(
    this.#origin,
    (/** @type {Approval} */ approval) => origin(approval, this.#caller),
    (approval) => String(approval.command_id),
  );
  #showCommands = keyed(this.#commands, commandOf, (asker) => String(asker.command_id));
  #showChoices = keyed(this.#choices, (/** @type {Choice} */ choice) =>
    this.#button(choice.name, choice.key, choice.style, () => this.#decide(choice)),
  );

  /**
   * @param {Approval} approval
   * @param {Caller} caller
   * @param {() => void} leave Takes the card off the page.
   */
  constructor(approval, caller, leave) {
    this.#caller = caller;
    this.#leave = leave;
    this.approval = approval;
    this.heading = h("h2", {}, hostName(approval), requestLine(approval));
    this.element = h(
      "article",
      {
        class: "panel approval",
        tabindex: "0",
        "data-row": true,
        "aria-label": `${approval.method ? `${approval.method} ` : ""}${approval.host}:${approval.port}${approval.path ?? ""}`,
        keydown: (event) => this.#press(event),
      },
      h("header", {}, this.heading, this.#badge),
      this.#origin,
      hostWarning(approval.host),
      stakes(approval),
      this.#commands,
      this.#company,
      h("div", { class: "actions" }, this.#mayDecide && this.#reason, this.#choices, this.#outcome),
    );
    if (!this.#mayDecide) fill(this.#choices, h("p", { class: "muted" }, "This key may not decide."));
    ticking(this.#badge, () => this.#showStatus());
    this.show(approval);
  }

  get #mayDecide() {
    return may(this.#caller, "approval:decide");
  }

  get ended() {
    return this.element.classList.contains("ended");
  }

  /** Whether its decision is on the way to the server. */
  get busy() {
    return this.element.ariaBusy === "true";
  }

  get inUse() {
    return this.element.contains(document.activeElement) || this.#reason.value !== "";
  }

  /** @param {Approval} approval The same approval, as it is now. */
  show(approval) {
    if (this.ended) return;
    if (approval.state !== "pending") {
      this.approval = approval;
      const tone = approval.decision && approval.decision !== "deny" ? "warn" : "plain";
      this.#end(ending(approval), tone, approval.by_rule ? null : approval.reason);
      return;
    }
    const known = [this.approval, ...this.approval.other_commands].map((asker) => asker.command_id);
    const askers = [approval, ...approval.other_commands];
    const more = approval.waiting > Math.max(this.approval.waiting, askers.length);
    if (more || askers.some((asker) => !known.includes(asker.command_id))) this.#changedAt = performance.now();
    this.approval = approval;
    // It grows but never shrinks, or a sandbox could keep the cards below on the move.
    if (this.element.isConnected) this.#commands.style.minHeight = `${this.#commands.offsetHeight}px`;
    this.#keepingFocus(() => {
      this.#showOrigin([approval]);
      this.#showCommands(askers);
      if (this.#mayDecide) this.#showChoices(choices(approval));
    });
    this.#company.textContent = company(approval);
    if (approval.waiting > 1) this.#company.hidden = false;
    this.#showStatus();
  }

  /**
   * Puts an outcome where the choices were.
   * @param {string} sentence
   * @param {string} tone
   * @param {string | null} [note]
   */
  #end(sentence, tone, note) {
    const words = h("p", { class: tone }, h("strong", {}, label(sentence)), note && [" “", label(note), "”"]);
    if (this.#choices.contains(document.activeElement)) this.element.focus({ preventScroll: true });
    this.element.classList.add("ended");
    this.#reason.placeholder = "";
    fill(this.#outcome, words, this.#button("Dismiss", "x", "", this.#leave));
    this.#showStatus();
  }

  /** Reads the approval again. If that fails, the card stays as it is. */
  async check() {
    try {
      this.show(await call(`approvals/${this.approval.id}`));
    } catch (error) {
      if (error instanceof Problem && error.status === 404) this.#end("Its records were erased.", "plain");
    }
  }

  /** @param {() => void} change */
  #keepingFocus(change) {
    const focused = this.element.contains(document.activeElement);
    change();
    if (focused && !this.element.contains(document.activeElement)) this.element.focus({ preventScroll: true });
  }

  #showStatus() {
    const [words, tone] = status(this.ended ? { ...this.approval, state: "stale" } : this.approval);
    this.#badge.className = `badge ${tone}`;
    if (this.#badge.textContent !== words) this.#badge.textContent = words;
  }

  /**
   * @param {string} name
   * @param {string} key
   * @param {string} style
   * @param {() => void} act
   */
  #button(name, key, style, act) {
    const click = (/** @type {MouseEvent} */ { detail: clicks }) => {
      // Enter and Space give no clicks. The second of a double click was meant for a card that has gone.
      if (clicks === 0 ? inSight(button) : clicks === 1 && pressedSteady(button)) return act();
      // The press was meant for something else, so it does not select this request either.
      if (clicks > 0) button.blur();
      if (clicks === 0) toast("warn", "Nothing was done: that button is out of sight.");
      if (clicks === 1) toast("warn", "Nothing was done: that button had only just come there.");
    };
    const button = h(
      "button",
      { type: "button", class: style, "aria-keyshortcuts": key, "data-steady": true, click },
      name,
      h("kbd", { "aria-hidden": "true" }, key),
    );
    return button;
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (!isShortcut(event) || event.repeat) return;
    const key = event.key.toLowerCase();
    const choice = this.#mayDecide && !this.ended && choices(this.approval).find((choice) => choice.key === key);
    if (this.ended && key === "x") this.#leave();
    if (!choice) return;
    const button = this.#choices.querySelector(`[aria-keyshortcuts="${key}"]`) ?? this.element;
    const pressedAt = performance.now();
    if (inSight(this.heading)) unlessTyping(event, button, () => this.#decide(choice, pressedAt));
    else toast("warn", "Nothing was decided: the selected request is out of sight.");
  }

  /**
   * @param {Choice} choice
   * @param {number} [chosenAt]
   */
  async #decide({ decision }, chosenAt = performance.now()) {
    const { id, scope_id, path } = this.approval;
    const wanted = targetName(this.approval);
    if (this.busy) return;
    if (this.ended) return toast("bad", `Your decision on ${wanted} was not recorded. ${ending(this.approval)}`);
    if (decision !== "deny" && chosenAt - this.#changedAt < READING_MILLISECONDS) {
      toast("warn", `Nothing was decided: another command has just asked for ${wanted}. Read it first.`);
      return;
    }
    this.element.ariaBusy = "true";
    try {
      const body = { decision, scope_id, path, reason: this.#reason.value.trim() || undefined, only_if_pending: true };
      const decided = await call(`approvals/${id}/decision`, { method: "POST", body });
      toast(decision === "deny" ? "plain" : "good", `${wanted} is ${verdict(decided)}.`);
      this.#leave();
      dropFromInbox(id);
    } catch (error) {
      const answered = error instanceof Problem && error.status > 0 && error.status < 500;
      if (answered) await this.check();
      if (answered) this.#outcome.querySelector("strong")?.after(" Your decision was not recorded.");
      const why = this.approval.state === "pending" ? explain(error) : ending(this.approval);
      toast("bad", `Your decision on ${wanted} ${answered ? "was not" : "may not have been"} recorded. ${why}`);
      this.element.ariaBusy = "false";
      if (!answered) this.check();
    }
  }
}
