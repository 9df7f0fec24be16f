// A cell's results and its exception. A sandbox wrote them, so none of their markup is ever put in the page: pictures, SVG
// too, are shown as images, and HTML is rebuilt from a few plain elements with no attributes.

import { h } from "./dom.js";
import { label, visible } from "./text.js";
import { section } from "./widgets.js";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const TEXT_MOST = 100_000;
const NODES_MOST = 20_000;
const DEPTH_MOST = 40;
const PLAIN = new Set("table caption thead tbody tfoot tr th td p div br hr ul ol li dl dt dd pre code b i em strong sub sup".split(" "));
const NOT_TEXT = new Set("script style template noscript iframe object svg math title".split(" "));
// This makes a document that loads and runs nothing. It is only read.
const parser = new DOMParser();
const asMarkup = /** @type {any} */ (globalThis).trustedTypes?.createPolicy("cell-results", { createHTML: String });

/** @param {string} text */
const textBlock = (text) => h("pre", {}, visible(text.slice(0, TEXT_MOST)), text.length > TEXT_MOST && " …");

/** @param {string} html */
function rebuilt(html) {
  // Safety does not rest on this. It only spares the page's policy a report for each style and handler that is parsed.
  const unstyled = html.slice(0, 10 * TEXT_MOST).replace(/<(\/?)style\b/gi, "<$1template")
    .replace(/<[a-z][^<>]*>/gi, (tag) => tag.replace(/\s(style|on)/gi, " data-$1"));
  let nodes = 0;
  /** @type {(source: Node, depth: number) => (string | HTMLElement)[]} */
  const childrenOf = (source, depth) =>
    [...source.childNodes].flatMap(/** @returns {(string | HTMLElement)[]} */ (node) => {
      if (++nodes > NODES_MOST || depth > DEPTH_MOST) return [];
      if (node instanceof Text) return [visible(node.data)];
      if (!(node instanceof HTMLElement) || NOT_TEXT.has(node.localName)) return [];
      // A form's fields can stand in for its own members, so nothing of it is read.
      if (node instanceof HTMLFormElement) return [];
      const tag = /^h[1-6]$/.test(node.localName) ? "p" : node.localName;
      const copy = h(/** @type {"span"} */ (PLAIN.has(tag) ? tag : "span"), {}, childrenOf(node, depth + 1));
      if (node instanceof HTMLTableCellElement) Object.assign(copy, { colSpan: node.colSpan, rowSpan: node.rowSpan });
      return [copy];
    });
  const parsed = parser.parseFromString(asMarkup?.createHTML(unstyled) ?? unstyled, "text/html");
  // An element's name can stand in for a member of the document, too.
  const copy = h("div", {}, childrenOf(Reflect.get(Document.prototype, "documentElement", parsed), 0), nodes > NODES_MOST && "…");
  return copy.textContent?.trim() ? copy : null;
}

/** @param {Record<string, unknown>} forms */
function bestForm(forms) {
  const text = (/** @type {string} */ type) => (typeof forms[type] === "string" ? forms[type] : "");
  const picture = (/** @type {string} */ src) => h("img", { src, alt: visible(text("text/plain").slice(0, 200)) || "A picture" });
  const type = PICTURES.find(text);
  if (type) return picture(`data:${type};base64,${text(type)}`);
  if (text("image/svg+xml")) return picture(`data:image/svg+xml;charset=utf-8,${encodeURIComponent(text("image/svg+xml"))}`);
  const plain = text("text/markdown") || text("text/plain") || text("text/latex") || JSON.stringify(forms, null, 2);
  return (text("text/html") && rebuilt(text("text/html"))) || textBlock(plain);
}

export function resultsPane() {
  const list = h("div", { class: "stack" });
  const element = section("Results", list);
  element.hidden = true;

  /** @param {HTMLElement} item */
  function add(item) {
    element.hidden = false;
    list.append(item);
  }

  return {
    element,
    result: (/** @type {{data: Record<string, unknown>}} */ { data }) => add(h("div", { class: "cell-result" }, bestForm(data))),
    exception: (/** @type {{name: string, value: string, traceback: string}} */ { name, value, traceback }) =>
      add(h("div", { class: "cell-result notice bad" }, h("strong", {}, label(name)), textBlock(traceback.includes(value) ? traceback : `${value}\n${traceback}`))),
  };
}
