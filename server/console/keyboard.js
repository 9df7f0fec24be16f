// Keyboard shortcuts, and the dialog that lists them.

import { h } from "./dom.js";
import { toast } from "./widgets.js";

/** @import {View} from "./types.js" */

const SHORTCUTS = [
  ["j", "Next request or row"],
  ["k", "Previous request or row"],
  ["d", "Deny the selected request"],
  ["o", "Allow it once, if it has a method and a path"],
  ["a", "Allow it for a while"],
  ["s", "Allow it for this sandbox"],
  ["x", "Dismiss it, once it has ended"],
  ["/", "Filter"],
  ["?", "Show this list"],
];
// After a key that is no shortcut, the person is taken to be typing until they pause for this long.
const TYPING_MILLISECONDS = 1500;
// A decision's key waits this long, since it may be the first letter of a word.
const WORD_MILLISECONDS = 600;

/** @type {{key: string, target: EventTarget | null, cancel: () => void} | null} The decision whose key is waiting. */
let waiting = null;

/**
 * Acts on a key once it has turned out to stand alone: "suspicious" and "json" must not allow a host.
 * @param {KeyboardEvent} event
 * @param {Element} button Shows as pressed meanwhile.
 * @param {() => void} act
 */
export function unlessTyping({ key, target }, button, act) {
  if (waiting) return;
  const cancel = () => {
    clearTimeout(timer);
    button.classList.remove("pressed");
    waiting = null;
  };
  const timer = setTimeout(() => {
    cancel();
    act();
  }, WORD_MILLISECONDS);
  button.classList.add("pressed");
  waiting = { key: key.toLowerCase(), target, cancel };
}

/**
 * Whether a key takes back the decision that is waiting. The same key again does not, nor does going on to the next request.
 * @param {KeyboardEvent} event
 */
function takesBack({ key, target }) {
  const again = key.toLowerCase() === waiting?.key && target === waiting.target;
  return !!waiting && !again && key !== "j" && (key.length === 1 || ["Escape", "Backspace", "Dead"].includes(key));
}

/**
 * Whether a key press is a shortcut, and not typing or one of the browser's own.
 * @param {KeyboardEvent} event
 */
export function isShortcut(event) {
  const typing = event.target instanceof Element && event.target.closest("input, select, textarea, dialog");
  return !typing && !event.ctrlKey && !event.metaKey && !event.altKey && !event.defaultPrevented;
}

/**
 * Moves the focus among the cards and rows. In a row it goes to the first link, which Enter then opens. With none
 * selected, it starts at the first that begins on the screen.
 * @param {number} step
 */
function move(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  const top = document.querySelector(".top")?.getBoundingClientRect().bottom ?? 0;
  const row = at < 0 ? (rows.find((row) => row.getBoundingClientRect().top >= top) ?? rows.at(-1)) : rows[at + step];
  if (!(row instanceof HTMLElement)) return;
  const target = (row.matches("tr") && row.querySelector("a")) || row;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  row.scrollIntoView({ block: row.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
}

/** @param {View[]} tabs */
export function shortcutsDialog(tabs) {
  const shortcuts = [...SHORTCUTS, ...tabs.map((tab) => [`g ${tab.key}`, `Go to ${tab.title}`])];
  const entry = (/** @type {string[]} */ [keys, meaning]) => [
    h(
      "dt",
      {},
      keys.split(" ").map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, meaning),
  ];
  const dialog = h("dialog", { class: "panel", "aria-label": "Keyboard shortcuts" });
  dialog.append(
    h("h2", {}, "Keyboard shortcuts"),
    h("dl", {}, shortcuts.flatMap(entry)),
    h("button", { type: "button", click: () => dialog.close() }, "Close"),
  );
  return dialog;
}

/**
 * @param {View[]} tabs
 * @param {HTMLDialogElement} dialog
 * @param {AbortSignal} signal
 */
export function listenForShortcuts(tabs, dialog, signal) {
  /** @type {Record<string, () => void>} */
  const actions = {
    j: () => move(1),
    k: () => move(-1),
    "/": () => /** @type {HTMLElement | null} */ (document.querySelector(".filters :is(input, select)"))?.focus(),
    "?": () => dialog.showModal(),
  };
  let going = false;
  let typingUntil = 0;
  const press = (/** @type {KeyboardEvent} */ event) => {
    if (takesBack(event)) {
      waiting?.cancel();
      toast("warn", "Nothing was decided: another key followed at once.");
      if (event.key !== "Escape") typingUntil = event.timeStamp + TYPING_MILLISECONDS;
    }
    if (!isShortcut(event)) return;
    const key = event.key.toLowerCase();
    const known = key === "g" || SHORTCUTS.some(([shortcut]) => shortcut === key);
    const typing = event.timeStamp < typingUntil;
    const presses = (key === " " || key === "enter") && event.target instanceof HTMLButtonElement;
    // Words that miss their field must not run as shortcuts: "looks" would select a request and allow it. Nor may
    // the space after a word press a button.
    if (typing ? key.length === 1 || presses : key.length === 1 && !(known || going || key === " ")) {
      typingUntil = event.timeStamp + TYPING_MILLISECONDS;
      going = false;
      if (!known && !presses) return;
      event.preventDefault();
      toast("warn", "That looks like typing, so nothing was done. Shortcuts wait until you pause.");
      return;
    }
    if (going) {
      const tab = tabs.find((tab) => tab.key === key);
      if (tab) location.hash = `#/${tab.path}`;
    } else {
      actions[key]?.();
    }
    if ((going && key.length === 1) || key in actions) event.preventDefault();
    going = key === "g";
  };
  // Captured, so that the `s` of `g s` is used up before a selected request can take it for a decision.
  document.addEventListener("keydown", press, { signal, capture: true });
}
