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

/**
 * Gives a function that makes `parent` show a list of records. An unchanged record keeps its element, and
 * with it the focus and any selected text.
 * @template T
 * @param {Element} parent
 * @param {(record: T) => Element} render
 * @param {(record: T) => string} [identity] Records that give the same string look the same.
 */
export function keyed(parent, render, identity = (record) => JSON.stringify(record)) {
  /** @type {Map<string, Element>} */
  let shown = new Map();
  return (/** @type {T[]} */ records) => {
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
