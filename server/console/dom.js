// Builds elements. Strings only ever become text nodes, so nothing that a sandbox wrote can become markup.

/** @import {Child} from "./types.js" */

/**
 * Replaces an element's children, leaving out the absent ones.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat().flatMap((child) => (child ? [child] : [])));
}

/**
 * Makes an element. A function among the attributes listens for the event of that name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | null | ((event: any) => unknown)>} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, ...children);
  return element;
}

/** @type {Element | null} The button or link that a press has begun on. A steady button sees to its own presses. */
let pressed = null;
/** @type {Map<Element, () => void>} The updates that wait for the press to end, by their parent. */
const postponed = new Map();

function release() {
  pressed = null;
  const updates = [...postponed.values()];
  postponed.clear();
  updates.forEach((update) => update());
}

addEventListener("pointerdown", ({ target, button }) => {
  pressed = button === 0 && target instanceof Element ? target.closest("button:not([data-steady]), a") : null;
});
// The click comes after these.
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(end, () => setTimeout(release));

/**
 * Gives a function that makes `parent` show a list of records. An unchanged record keeps its element, and
 * with it the focus and any selected text. The list waits for the end of a press, which would be lost with its element.
 * @template T
 * @param {Element} parent
 * @param {(record: T) => Element} render
 * @param {(record: T) => string} [identity] Records that give the same string look the same.
 */
export function keyed(parent, render, identity = (record) => JSON.stringify(record)) {
  /** @type {Map<string, Element>} */
  let shown = new Map();
  return function show(/** @type {T[]} */ records) {
    if (parent.contains(pressed)) {
      postponed.set(parent, () => show(records));
      return;
    }
    postponed.delete(parent);
    /** @type {Map<string, Element>} */
    const wanted = new Map();
    for (const record of records) {
      const key = identity(record);
      wanted.set(key, shown.get(key) ?? render(record));
    }
    for (const [key, element] of shown) if (!wanted.has(key)) element.remove();
    let position = parent.firstElementChild;
    for (const element of wanted.values()) {
      if (element === position) position = position.nextElementSibling;
      else parent.insertBefore(element, position);
    }
    shown = wanted;
  };
}
