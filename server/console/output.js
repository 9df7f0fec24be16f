// A command's output, as text. It is kept in parts: the pane follows the last two, and can turn to any other.

import { fill, h } from "./dom.js";
import { streamDecoder } from "./terminal.js";
import { invisibleLength, visible } from "./text.js";

// What it takes to draw a part, counted in characters. One that is spelled out takes more, and so does an element.
const PART_COST = 100_000;
const SPELLING_COST = 8;
const PIECE_COST = 50;
const PIECE_LENGTH = 4000;
const STREAMS = /** @type {const} */ (["stdout", "stderr"]);
const HELD = "The output passed its limit here. Its end will follow when the command ends.";
const DROPPED = "The output passed its limit, and a part of it was dropped here.";

/** @typedef {"stdout" | "stderr"} Stream */
/** @typedef {{stream: Stream | "cut", text: string}} Piece */

/**
 * Yields pieces that end where a line does, if they can.
 * @param {string} text
 */
function* chop(text) {
  for (let at = 0; at < text.length;) {
    let piece = text.slice(at, at + PIECE_LENGTH);
    if (at + piece.length < text.length)
      piece = piece.slice(0, piece.lastIndexOf("\n") + 1) || piece.replace(/[\ud800-\udbff]$/, "");
    at += piece.length;
    yield piece;
  }
}

/** @param {string} text */
const costOf = (text) => PIECE_COST + text.length + invisibleLength(text) * SPELLING_COST;

/** All of the output. Earlier parts are blobs, which a browser keeps on disk if they are many. */
class Parts {
  /** @type {Blob[]} */
  earlier = [];
  /** @type {Piece[]} */
  previous = [];
  /** @type {Piece[]} */
  latest = [];
  cost = 0;

  /** @param {Piece} piece */
  add(piece) {
    if (this.cost >= PART_COST * (this.latest.at(-1)?.text.endsWith("\n") ? 1 : 1.2)) {
      if (this.previous.length) this.earlier.push(new Blob([JSON.stringify(this.previous)]));
      [this.previous, this.latest, this.cost] = [this.latest, [], 0];
    }
    this.latest.push(piece);
    this.cost += costOf(piece.text);
  }
}

export function outputPane() {
  const decoders = { stdout: streamDecoder(), stderr: streamDecoder() };
  const parts = new Parts();
  const pane = h("pre", { class: "output", tabindex: "0", role: "log", "aria-label": "Output", "data-empty": "No output yet." });
  const place = h("span", { class: "muted" });
  const turner = (/** @type {string} */ name, /** @type {() => number} */ to) =>
    h("button", { type: "button", class: "small", click: () => turn(to()) }, name);
  const backward = [turner("Start", () => 0), turner("Earlier", () => Math.min(part, parts.earlier.length) - 1)];
  const forward = [turner("Later", () => part + 1), turner("End", () => Infinity)];
  const pager = h("div", { class: "pager above", hidden: true }, place, backward, forward);
  /** @type {WeakMap<Piece, HTMLElement>} */
  const spans = new WeakMap();
  // Which of the earlier parts is shown. Infinity stands for the end.
  let part = Infinity;
  /** @type {Piece | null} */
  let held = null;
  let timer = 0;
  let rest = 0;

  /** @param {Piece} piece */
  function spanOf(piece) {
    // A stored part has a copy of the mark, from before its words were settled.
    const text = piece.stream === "cut" ? (held ?? piece).text : piece.text;
    const span = spans.get(piece) ?? h("span", { class: piece.stream }, visible(text));
    spans.set(piece, span);
    return span;
  }

  function drawEnd() {
    const following = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 40;
    // What stays is left in place, which keeps a selection.
    const wanted = new Set([...parts.previous, ...parts.latest].map(spanOf));
    for (const span of [...pane.querySelectorAll("span")]) if (!wanted.has(span)) span.remove();
    for (const span of wanted) if (!span.parentNode) pane.append(span);
    if (following) pane.scrollTop = pane.scrollHeight;
  }

  function draw() {
    const started = performance.now();
    const count = parts.earlier.length + 1;
    clearTimeout(timer);
    timer = 0;
    pager.hidden = count === 1;
    place.textContent = `Part ${Math.min(part + 1, count)} of ${count}`;
    for (const button of backward) button.disabled = part === 0;
    for (const button of forward) button.disabled = part === Infinity;
    if (part === Infinity) drawEnd();
    // However much is printed, drawing takes only a share of the time, and the buttons keep working.
    rest = 3 * (performance.now() - started);
  }

  /** @param {number} to */
  async function turn(to) {
    const onward = to === part + 1 || to === 0;
    const wanted = (part = to < parts.earlier.length ? to : Infinity);
    /** @type {Piece[]} */
    const pieces = wanted === Infinity ? [] : JSON.parse(await parts.earlier[wanted].text());
    if (part !== wanted) return;
    fill(pane, pieces.map(spanOf));
    draw();
    pane.scrollTop = onward ? 0 : pane.scrollHeight;
  }

  /**
   * @param {Stream} stream
   * @param {string | null} base64
   */
  function write(stream, base64) {
    for (const text of chop(decoders[stream](base64))) parts.add({ stream, text });
    timer ||= setTimeout(draw, rest);
  }

  /**
   * Marks where the output passed its cap.
   * @param {boolean} dropped Whether something is known to be missing. If not, the command's end tells.
   */
  function capped(dropped) {
    for (const stream of STREAMS) write(stream, null);
    /** @type {Piece} */
    const cut = { stream: "cut", text: dropped ? DROPPED : HELD };
    parts.add(cut);
    if (!dropped) held = cut;
  }

  /** @param {boolean} truncated Whether anything was dropped at the cap. */
  function end(truncated) {
    for (const stream of STREAMS) write(stream, null);
    if (held) spanOf(held).textContent = held.text = truncated ? DROPPED : "";
    pane.dataset.empty = "No output.";
  }

  return { element: h("div", {}, pager, pane), write, capped, end };
}
