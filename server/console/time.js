// Times as people say them, by the server's clock, kept current while they are on the page.

import { h } from "./dom.js";

/** @type {[string, number][]} */
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];

let skew = 0;

/** @type {WeakMap<Element, () => void>} */
const updates = new WeakMap();

/**
 * Learns how wrong this computer's clock is. The header counts whole seconds, so a small difference is noise.
 * @param {string | null} date A response's Date header.
 */
export function setClock(date) {
  const difference = Date.parse(date ?? "") + 500 - Date.now();
  if (Math.abs(difference - skew) > 2000) skew = difference;
}

/** @param {string} time */
export function secondsUntil(time) {
  return (Date.parse(time) - Date.now() - skew) / 1000;
}

/** @param {number} seconds */
export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

/**
 * Calls `update` now, and each second that the element is on the page.
 * @template {HTMLElement} T
 * @param {T} element
 * @param {(element: T) => void} update
 */
export function ticking(element, update) {
  element.dataset.ticking = "";
  updates.set(element, () => update(element));
  update(element);
  return element;
}

/**
 * @param {string} time
 * @param {(secondsLeft: number) => string} words
 */
export function relative(time, words) {
  return ticking(h("time", { datetime: time, title: new Date(time).toString() }), (element) => {
    const text = words(secondsUntil(time));
    if (element.textContent !== text) element.textContent = text;
  });
}

/** @param {string} time */
export const ago = (time) => relative(time, (left) => (left > -5 ? "just now" : `${duration(-left)} ago`));

/** @param {string} time */
export const until = (time) => relative(time, (left) => (left > 0 ? `in ${duration(left)}` : "now"));

/** @param {string} time */
export function exact(time) {
  const text = new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  return h("time", { datetime: time, title: time }, text);
}

setInterval(() => document.querySelectorAll("[data-ticking]").forEach((element) => updates.get(element)?.()), 1000);
