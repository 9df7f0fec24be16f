// A table over one of the API's lists: current, paged and filtered, with its empty and error states.

import { call, mayPass } from "./api.js";
import { fill, h, keyed } from "./dom.js";
import { poll } from "./live.js";
import { empty, failure, loading } from "./widgets.js";

/** @import {Child, Page, Visit} from "./types.js" */

/**
 * @template T
 * @typedef {object} List
 * @property {string} path After `/v1/`.
 * @property {Record<string, string>} [query]
 * @property {Record<string, (record: T) => Child>} columns By heading.
 * @property {HTMLElement} none Stands in for a table with no rows.
 * @property {number} [limit]
 */

/**
 * @template T
 * @param {List<T>["columns"]} columns
 */
function table(columns) {
  const entries = Object.entries(columns);
  const body = h("tbody");
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      entries.map(([name]) => h("th", { scope: "col" }, name)),
    ),
  );
  const row = (/** @type {T} */ record) =>
    h(
      "tr",
      { "data-row": true },
      entries.map(([name, cell]) => h("td", { "data-name": name }, h("div", {}, cell(record)))),
    );
  return { element: h("div", { class: "panel table" }, h("table", {}, head, body)), show: keyed(body, row) };
}

/**
 * @template T
 * @param {AbortSignal} signal
 * @param {List<T>} list
 * @returns {{element: HTMLElement, reload: (query?: Record<string, string>) => void}}
 */
export function listing(signal, { path, query = {}, columns, none, limit = 50 }) {
  const rows = table(columns);
  const content = h("div", {}, loading());
  const back = h("button", { type: "button", class: "small", click: () => turn(cursors.slice(0, -1)) }, "Previous");
  const forward = h(
    "button",
    { type: "button", class: "small", click: () => next && turn([...cursors, next]) },
    "Next",
  );
  const pager = h("div", { class: "pager", hidden: true }, back, forward);
  /** @type {string[]} */
  let cursors = [];
  /** @type {string | null} */
  let next = null;
  let current = new AbortController();
  let loaded = false;

  /** @param {AbortSignal} signal */
  async function load(signal) {
    /** @type {Page<T>} */
    const page = await call(path, { query: { ...query, limit, after: cursors.at(-1) }, signal });
    rows.show(page.items);
    const wanted = page.items.length ? rows.element : none;
    if (content.firstChild !== wanted) fill(content, wanted);
    next = page.next;
    loaded = true;
    back.disabled = !cursors.length;
    forward.disabled = !next;
    pager.hidden = back.disabled && forward.disabled;
  }

  /** @param {string[]} wanted The cursor of each page after the first, up to the one to show. */
  function turn(wanted) {
    cursors = wanted;
    next = null;
    loaded = false;
    current.abort();
    current = new AbortController();
    // Rows that are merely old stay, under the banner that says that the server is away.
    poll(AbortSignal.any([signal, current.signal]), load, (error) => {
      if (!loaded || !mayPass(error)) fill(content, failure(error));
    });
  }

  turn([]);
  return {
    element: h("div", {}, content, pager),
    reload(wanted = query) {
      query = wanted;
      turn([]);
    },
  };
}

/** @typedef {{name: string, title: string, choices?: string[], example?: string}} Filter A query parameter. */

/**
 * @param {Filter} filter
 * @param {string} value
 */
function control({ name, title, choices, example }, value) {
  const option = (/** @type {string} */ choice) =>
    h("option", { value: choice, selected: choice === value }, choice.replace("_", " ") || "any");
  const input = choices
    ? h("select", { name, "aria-label": title }, ["", ...choices].map(option))
    : h("input", {
        name,
        value,
        type: "search",
        placeholder: example ?? "any",
        autocapitalize: "off",
        spellcheck: "false",
      });
  return h("label", {}, title, input);
}

/**
 * A listing under a row of filters. They are kept in the address, so that a link shows the same rows.
 * @template T
 * @param {Visit} visit
 * @param {Filter[]} filters
 * @param {List<T>} list
 */
export function filteredListing({ query, signal }, filters, list) {
  const controls = filters.map((filter) => control(filter, query.get(filter.name) ?? ""));
  const clear = h("a", { href: location.hash.split("?")[0] }, "Clear filters");
  const form = h("form", { class: "filters", role: "search", change: apply, submit: apply }, controls, clear);
  const none = h("div");

  function read() {
    const values = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    const chosen = values.filter(([, value]) => value);
    clear.hidden = !chosen.length;
    fill(none, chosen.length ? empty("Nothing matches", "Filters match whole values, not parts.") : list.none);
    return Object.fromEntries(chosen);
  }

  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    if (signal.aborted) return;
    const chosen = read();
    const search = String(new URLSearchParams(chosen));
    history.replaceState(null, "", clear.hash + (search && `?${search}`));
    rows.reload(chosen);
  }

  const rows = listing(signal, { ...list, query: read(), none });
  return [form, rows.element];
}
