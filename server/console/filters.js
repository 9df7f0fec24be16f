// A listing under a row of filters. They are kept in the address, so that a link shows the same rows.

import { addressWith } from "./address.js";
import { fill, h } from "./dom.js";
import { listing } from "./listing.js";
import { label } from "./text.js";
import { empty } from "./widgets.js";

/** @import {Visit} from "./types.js" */

/**
 * @typedef {object} Filter
 * @property {string} name In the address, and in the API's query.
 * @property {string} title
 * @property {Record<string, string>} [choices] The words for each value.
 * @property {"id" | "time"} [kind] An id may be cut short, as tables show it.
 * @property {string} [example]
 */

const ID_START = /^[0-9a-f]{8}(-?[0-9a-f]){0,24}-?$/i;
const TIME = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?$/i;

/** @param {string[]} values */
export const choicesOf = (...values) => Object.fromEntries(values.map((value) => [value, value.replace("_", " ")]));

/** @param {string} value */
const parseTime = (value) => (TIME.test(value) && !Number.isNaN(Date.parse(value)) ? new Date(value) : null);

/**
 * A moment as a field for a local time holds it.
 * @param {Date | null} time
 */
const localTime = (time) =>
  time ? new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16) : "";

/**
 * @param {Filter} filter
 * @param {string} value
 */
function control({ name, title, choices, kind, example }, value) {
  if (kind === "time")
    return h("input", { name, type: "datetime-local", max: "9999-12-31T00:00", value: localTime(parseTime(value)) });
  if (!choices)
    return h("input", { name, value, type: "search", placeholder: example ?? "any", autocapitalize: "off", spellcheck: "false" });
  const chosen = value.toLowerCase();
  const option = (/** @type {string[]} */ [choice, words]) => h("option", { value: choice, selected: choice === chosen }, words);
  const unknown = chosen && !Object.hasOwn(choices, chosen) && option([chosen, "(unknown)"]);
  return h("select", { name, "aria-label": title }, option(["", "any"]), Object.entries(choices).map(option), unknown);
}

/**
 * Gives the parameter and value that the API takes, or throws an Error in words for a person.
 * @param {Filter} filter
 * @param {string} value
 */
function translate({ name, title, choices, kind }, value) {
  if (choices && !Object.hasOwn(choices, value.toLowerCase()))
    throw new Error(`${title} cannot be “${value}”. Choose one of: ${Object.values(choices).join(", ")}.`);
  if (kind === "id" && !ID_START.test(value)) throw new Error(`${title} takes an id, or its first eight characters.`);
  if (kind !== "time") return [kind === "id" ? `${name}_prefix` : name, value];
  const time = parseTime(value);
  if (!time) throw new Error(`${title} needs a date and a time.`);
  return [name, time.toISOString()];
}

/**
 * Rows for a filter that was passed over would pass for those that were asked for, so each must be understood.
 * @param {Filter[]} filters
 * @param {URLSearchParams} query
 */
function apiQuery(filters, query) {
  const given = [...query].filter(([name, value]) => name !== "page" && value.trim());
  return Object.fromEntries(
    given.map(([name, value]) => {
      const filter = filters.find((filter) => filter.name === name);
      if (!filter) throw new Error(`This list has no filter called “${name}”.`);
      if (query.getAll(name).length > 1) throw new Error(`${filter.title} is given twice.`);
      return translate(filter, value.trim());
    }),
  );
}

/**
 * A time goes into the address with its zone, so that the link means the same elsewhere.
 * @param {HTMLInputElement | HTMLSelectElement} field
 */
function addressValue({ type, value, validity }) {
  if (type !== "datetime-local") return value.trim();
  return validity.badInput ? "incomplete" : (parseTime(value)?.toISOString() ?? value);
}

/**
 * @template T
 * @param {Visit} visit
 * @param {Filter[]} filters
 * @param {import("./listing.js").List<T>} list
 */
export function filteredListing({ query, signal }, filters, list) {
  const fields = filters.map((filter) => control(filter, query.get(filter.name)?.trim() ?? ""));
  const clear = h("a", { href: addressWith(new URLSearchParams()) }, "Clear filters");
  const labels = fields.map((field, at) => h("label", { class: filters[at].kind ?? null }, filters[at].title, field));
  const form = h("form", { class: "filters", role: "search", change: apply, submit: apply }, labels, clear);
  const content = h("div");
  let current = new AbortController();

  /** @param {URLSearchParams} chosen */
  function show(chosen) {
    current.abort();
    current = new AbortController();
    clear.hidden = [...chosen.keys()].every((name) => name === "page");
    const none = clear.hidden ? list.none : empty("Nothing matches", "Names match whole, not in part.");
    try {
      const wanted = { ...list, query: apiQuery(filters, chosen), none, fillsPage: true };
      fill(content, listing(AbortSignal.any([signal, current.signal]), wanted).element);
    } catch (error) {
      const why = label(error instanceof Error ? error.message : null);
      fill(content, h("div", { class: "empty failed", role: "alert" }, h("strong", {}, "Check the filters"), h("p", {}, why)));
    }
  }

  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    if (signal.aborted) return;
    const chosen = new URLSearchParams(fields.map((field) => [field.name, addressValue(field)]).filter(([, value]) => value));
    history.replaceState(null, "", addressWith(chosen));
    show(chosen);
  }

  show(query);
  return [form, content];
}
