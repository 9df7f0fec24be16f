// The small pieces that views are made of.

import { explain, mayPass } from "./api.js";
import { fill, h } from "./dom.js";
import { uncovered } from "./steady.js";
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
 * @param {string | [string, Child]} head A title, perhaps with a button beside it.
 * @param {Child[]} content
 */
export function section(head, ...content) {
  const [title, beside] = typeof head === "string" ? [head] : head;
  return h("section", { "aria-label": title }, h("div", { class: "section-head" }, h("h2", {}, title), beside), ...content);
}

/**
 * @param {Tone} tone
 * @param {Child[]} content
 */
export const notice = (tone, ...content) => h("p", { class: `notice ${tone}` }, ...content);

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

/** @param {string} question */
function confirmed(question) {
  const answer = confirm(question);
  uncovered();
  return answer;
}

/** @typedef {() => Promise<string | [Tone, string]>} Work Gives the words for its success, or for another outcome. */

/**
 * A button that does some work, and reports how that went.
 * @param {string} name
 * @param {Work} work
 * @param {string} [question] To ask first.
 */
export function actionButton(name, work, question) {
  const click = async () => {
    if (question && !confirmed(question)) return;
    button.disabled = true;
    try {
      const outcome = await work();
      if (typeof outcome === "string") toast("good", outcome);
      else toast(...outcome);
    } catch (error) {
      toast("bad", explain(error));
    }
    button.disabled = false;
  };
  const button = h("button", { type: "button", class: "small", click }, name);
  return button;
}

/**
 * The same, for what cannot be undone.
 * @param {string} name
 * @param {string} question
 * @param {Work} work
 */
export function dangerButton(name, question, work) {
  const button = actionButton(name, work, question);
  button.classList.add("danger");
  return button;
}

/**
 * Hands a file to the browser's downloads.
 * @param {string} name
 * @param {Blob} content
 */
export function saveFile(name, content) {
  // A type that the browser would never show as a page of this origin.
  const href = URL.createObjectURL(content.slice(0, content.size, "application/octet-stream"));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
