// A command's output, as text, following its end until the reader scrolls away.

import { h } from "./dom.js";
import { visible } from "./text.js";

// The most that the page holds. Older output gives way.
const MAX_CHARACTERS = 200_000;
const MAX_PIECES = 4000;

/* eslint-disable no-control-regex -- terminal sequences are what these match */
const SEQUENCE = /\x1b\[[0-?]{0,32}[ -/]?[@-~]/g;
const UNFINISHED = /(\r|\x1b(\[[0-?]{0,32}[ -/]?)?)$/;
/* eslint-enable no-control-regex */

/**
 * Gives a function that turns one stream's chunks into text. Colours and cursor movements are dropped, and a
 * carriage return starts a new line, so nothing that was printed can be erased. A character or a sequence may
 * be split between chunks; null marks the end.
 */
function streamDecoder() {
  const decoder = new TextDecoder();
  let held = "";
  return (/** @type {string | null} */ base64) => {
    const binary = atob(base64 ?? "");
    const bytes = new Uint8Array(binary.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
    const text = held + decoder.decode(bytes, { stream: base64 !== null });
    held = (base64 !== null && UNFINISHED.exec(text)?.[0]) || "";
    return text
      .slice(0, text.length - held.length)
      .replace(SEQUENCE, "")
      .replace(/\r\n?/g, "\n");
  };
}

/**
 * Cuts pieces, in place, to the limits.
 * @param {{text: string}[]} pieces
 * @returns {boolean} Whether anything was cut.
 */
function trim(pieces) {
  let excess = pieces.reduce((sum, piece) => sum + piece.text.length, 0) - MAX_CHARACTERS;
  const over = excess > 0 || pieces.length > MAX_PIECES;
  while (pieces.length > MAX_PIECES || (pieces.length && excess >= pieces[0].text.length))
    excess -= pieces.shift()?.text.length ?? 0;
  if (excess > 0) pieces[0] = { ...pieces[0], text: pieces[0].text.slice(excess) };
  return over;
}

/** @typedef {"stdout" | "stderr"} Stream */

export function outputPane() {
  const decoders = { stdout: streamDecoder(), stderr: streamDecoder() };
  const pane = h("pre", {
    class: "output",
    tabindex: "0",
    role: "log",
    "aria-label": "Output",
    "data-empty": "No output yet.",
  });
  const cut = h(
    "p",
    { class: "muted", hidden: true },
    "Only the end is shown here. The API gives all that was stored.",
  );
  /** @type {{stream: Stream, text: string}[]} */
  const pieces = [];
  /** @type {typeof pieces} */
  const arrived = [];
  /** @type {WeakMap<object, HTMLElement>} */
  const spans = new WeakMap();
  let timer = 0;
  let rest = 0;

  function draw() {
    const started = performance.now();
    timer = 0;
    const following = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 40;
    // Spelling out is slow and makes text longer, so a flood is cut both before and after.
    const flooded = trim(arrived);
    pieces.push(...arrived.splice(0).map(({ stream, text }) => ({ stream, text: visible(text) })));
    if (trim(pieces) || flooded) cut.hidden = false;
    const wanted = pieces.map((piece) => {
      const span = spans.get(piece) ?? h("span", { class: piece.stream }, piece.text);
      spans.set(piece, span);
      return span;
    });
    // What stays is left in place, which keeps a selection. Only the first piece can have been shortened.
    const kept = new Set(wanted);
    for (const span of [...pane.querySelectorAll("span")]) if (!kept.has(span)) span.remove();
    wanted.forEach((span, at) => span.parentNode || (at ? pane.append(span) : pane.prepend(span)));
    if (following) pane.scrollTop = pane.scrollHeight;
    // However much is printed, drawing takes only a share of the time, and the buttons keep working.
    rest = 3 * (performance.now() - started);
  }

  /**
   * @param {Stream} stream
   * @param {string | null} base64
   */
  function write(stream, base64) {
    const text = decoders[stream](base64);
    if (text) arrived.push({ stream, text });
    timer ||= setTimeout(draw, rest);
  }

  function end() {
    write("stdout", null);
    write("stderr", null);
    pane.dataset.empty = "No output.";
  }

  return { element: h("div", {}, cut, pane), write, end };
}
