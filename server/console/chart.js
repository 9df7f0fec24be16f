// A small bar chart over time. Each bar tells its value when pointed at.

import { h } from "./dom.js";

/** @typedef {{start: number, end: number, value: number, when: string}} Bar Times are in milliseconds. */

const WIDTH = 1000;
const HEIGHT = 100;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Element | string)[]} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @param {string} title
 * @param {string} summary
 * @param {Bar[]} bars In order of time; at least one.
 * @param {(value: number) => string} words
 */
export function chart(title, summary, bars, words) {
  const [first, last] = [bars[0], bars[bars.length - 1]];
  const peak = Math.max(...bars.map((bar) => bar.value));
  const x = (/** @type {number} */ time) => ((time - first.start) / (last.end - first.start)) * WIDTH;
  const shapes = bars.map(({ start, end, value, when }) => {
    const height = peak ? (value / peak) * HEIGHT : 0;
    const box = { x: x(start), y: HEIGHT - height, width: (x(end) - x(start)) * 0.9, height };
    return svg("rect", box, svg("title", {}, `${when}: ${words(value)}`));
  });
  const label = `${title}, from ${first.when} to ${last.when}. The highest is ${words(peak)}.`;
  const plot = h("div", { class: "plot" });
  plot.append(svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label }, ...shapes));
  return h(
    "figure",
    { class: "panel chart" },
    h("figcaption", {}, h("strong", {}, title), h("span", {}, summary)),
    h("small", {}, words(peak)),
    plot,
    h("small", { class: "ends" }, h("span", {}, first.when), h("span", {}, last.when)),
  );
}

/** @param {number} value */
export const amount = (value) => value.toLocaleString(undefined, { maximumFractionDigits: value < 10 ? 2 : 0 });
