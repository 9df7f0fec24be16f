// The small pieces that views are made of.

import { explain, mayPass } from "./api.js";
import { fill, h } from "./dom.js";
import { label } from "./text.js";

/** @import {Child} from "./types.js" */

const TOAST_SECONDS = 6;

/** @typedef {"good" | "warn" | "bad" | "busy" | "plain"} Tone */

/** Where `toast` writes. Screen readers announce a region only if it was there before its text. */
export const toasts = h("div", { class: "toasts", role: "status" });

/**
 * Reports the outcome of something that the person did.
 * @param {Tone} tone
 * @param {string} text
 */
export function toast(tone, text) {
  const note = h("p", { class: `notice ${tone}` }, label(text));
  fill(toasts, note);
  setTimeout(() => note.remove(), TOAST_SECONDS * (tone === "bad" ? 3000 : 1000));
}

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export const badge = (text, tone = "plain") => h("span", { class: `badge ${tone}` }, text);

/**
 * @param {string} path After `#/`.
 * @param {Child} content
 */
export const link = (path, content) => h("a", { href: `#/${path}` }, content);

/** @param {string} id */
export const shortId = (id) => h("code", { title: id, class: "id" }, id.slice(0, 8));

/**
 * @param {Child} title
 * @param {Child[]} beside
 */
export const heading = (title, ...beside) => h("div", { class: "heading" }, h("h1", {}, title), ...beside);

/**
 * @param {string} title
 * @param {Child[]} content
 */
export const section = (title, ...content) => h("section", { "aria-label": title }, h("h2", {}, title), ...content);

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export const empty = (title, ...advice) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, ...advice));

export const loading = () => h("div", { class: "empty loading" }, "Loading…");

/** @param {unknown} error */
export function failure(error) {
  const text = label(explain(error) + (mayPass(error) ? " Trying again…" : ""));
  return h(
    "div",
    { class: "empty failed", role: "alert" },
    h("strong", {}, "This could not be loaded"),
    h("p", {}, text),
  );
}

/** @param {Record<string, Child>} entries Those without a value are left out. */
export function facts(entries) {
  const shown = Object.entries(entries).filter(([, value]) => value);
  return h(
    "dl",
    { class: "facts" },
    shown.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/**
 * A button for what cannot be undone: it asks, does the work, and reports how that went.
 * @param {string} name
 * @param {string} question
 * @param {() => Promise<string>} work Gives the words for its success.
 */
export function dangerButton(name, question, work) {
  const click = async () => {
    if (!confirm(question)) return;
    button.disabled = true;
    try {
      toast("good", await work());
    } catch (error) {
      toast("bad", explain(error));
      button.disabled = false;
    }
  };
  const button = h("button", { type: "button", class: "danger small", click }, name);
  return button;
}
