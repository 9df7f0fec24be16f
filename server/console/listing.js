// A table over one of the API's lists: current and paged, with its empty and error states.

import { addressQuery, keepPage } from "./address.js";
import { call, mayPass } from "./api.js";
import { fill, h, keyed } from "./dom.js";
import { poll } from "./live.js";
import { empty, failure, loading } from "./widgets.js";

/** @import {Child, Page} from "./types.js" */

/**
 * @template T
 * @typedef {object} List
 * @property {string} path After `/v1/`.
 * @property {Record<string, string>} [query]
 * @property {Record<string, (record: T) => Child>} columns By heading.
 * @property {HTMLElement} none Stands in for a table with no rows.
 * @property {number} [limit]
 * @property {number} [refreshSeconds]
 * @property {string} [name] Of the address's parameter that keeps its page, if the view has several lists.
 * @property {boolean} [fillsPage] Turning a page scrolls to the top of the view, and not just of the list.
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
 * Previous and Next. A page is known by the cursor of each page after the first, up to itself.
 * @param {(cursors: string[]) => void} turn
 */
export function pager(turn) {
  /** @type {string[]} */
  let cursors = [];
  /** @type {string | null} */
  let next = null;
  const place = h("span", { class: "muted" });
  const back = h("button", { type: "button", class: "small", click: () => turn(cursors.slice(0, -1)) }, "Previous");
  const forward = h("button", { type: "button", class: "small", click: () => next && turn([...cursors, next]) }, "Next");
  const element = h("div", { class: "pager", hidden: true }, place, back, forward);

  /**
   * @param {string[]} page
   * @param {string | null} following
   */
  function show(page, following) {
    [cursors, next] = [page, following];
    place.textContent = `Page ${cursors.length + 1}`;
    back.disabled = !cursors.length;
    forward.disabled = !next;
    element.hidden = back.disabled && forward.disabled;
  }

  return { element, show };
}

/**
 * `reload` goes to the first page, and `refresh` reads the same page again.
 * @template T
 * @param {AbortSignal} signal
 * @param {List<T>} list
 * @returns {{element: HTMLElement, reload: () => void, refresh: () => void}}
 */
export function listing(signal, { path, query = {}, columns, none, limit = 50, name = "page", fillsPage, refreshSeconds }) {
  const rows = table(columns);
  const content = h("div", {}, loading());
  const pages = pager((wanted) => {
    turn(wanted, "pushState");
    if (fillsPage) scrollTo(0, 0);
    else element.scrollIntoView();
  });
  const element = h("div", {}, content, pages.element);
  let cursors = addressQuery().getAll(name);
  let current = new AbortController();
  let loaded = false;

  /** @param {AbortSignal} signal */
  async function load(signal) {
    /** @type {Page<T>} */
    const page = await call(path, { query: { ...query, limit, after: cursors.at(-1) }, signal });
    rows.show(page.items);
    const wanted = page.items.length ? rows.element : cursors.length ? empty("Nothing is left on this page") : none;
    if (content.firstChild !== wanted) fill(content, wanted);
    pages.show(cursors, page.next);
    loaded = true;
  }

  function refresh() {
    current.abort();
    current = new AbortController();
    // Rows that are merely old stay, under the banner that says that the server is away.
    const failed = (/** @type {unknown} */ error) => {
      if (!loaded || !mayPass(error)) fill(content, failure(error));
    };
    poll(AbortSignal.any([signal, current.signal]), load, failed, refreshSeconds);
  }

  /**
   * @param {string[]} wanted
   * @param {"pushState" | "replaceState"} how
   */
  function turn(wanted, how) {
    if (signal.aborted) return;
    cursors = wanted;
    loaded = false;
    keepPage(name, cursors, how);
    pages.show(cursors, null);
    refresh();
  }

  pages.show(cursors, null);
  refresh();
  return { element, reload: () => turn([], "replaceState"), refresh };
}
