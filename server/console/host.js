// Shows host names. The ASCII form, which is what gets resolved, always leads: an international name is
// decoded only beside it, with every character outside ASCII marked.

import { h } from "./dom.js";
import { decodePunycode } from "./punycode.js";
import { codePoint, visible } from "./text.js";

/** @import {Target} from "./types.js" */

const SCRIPTS = `Latin Cyrillic Greek Armenian Georgian Cherokee Coptic Hebrew Arabic Devanagari Bengali Tamil Thai
  Ethiopic Han Hiragana Katakana Hangul Common Inherited`
  .split(/\s+/)
  .map((name) => ({ name, pattern: new RegExp(`\\p{Script=${name}}`, "u") }));
const NEUTRAL = ["Common", "Inherited"];
// Japanese and Korean are written in several scripts at once.
const EAST_ASIAN = ["Han", "Hiragana", "Katakana", "Hangul"];

/** @param {string} character */
const isAscii = (character) => character < "\x80";

/** @param {string} character */
const scriptOf = (character) => SCRIPTS.find(({ pattern }) => pattern.test(character))?.name ?? "other script";

/** @param {string} host */
function decode(host) {
  return host
    .split(".")
    .map((part) => (part.startsWith("xn--") && decodePunycode(part.slice(4))) || part)
    .join(".");
}

/**
 * The scripts of the first label that mixes them, which honest names rarely do.
 * @param {string} name
 */
function mixedScripts(name) {
  return name
    .split(".")
    .map((part) => [...new Set([...part].map(scriptOf))].filter((script) => !NEUTRAL.includes(script)))
    .find((scripts) => scripts.length > 1 && !scripts.every((script) => EAST_ASIAN.includes(script)));
}

/** @param {string} name */
function marked(name) {
  const characters = [...name].map((character) =>
    isAscii(character) ? character : h("mark", { title: codePoint(character) }, visible(character)),
  );
  return h("bdo", { dir: "ltr", class: "mono" }, characters);
}

/**
 * A host and port, never shortened: the end of a name says whose it is.
 * @param {{host: string, port: number}} destination
 */
export function hostName({ host, port }) {
  return h("span", { class: "host" }, host, h("span", { class: "muted" }, `:${port}`));
}

/**
 * A request's method and path, never shortened. Null for a whole host.
 * @param {Target} target
 */
export function requestLine({ method, path }) {
  return method && path ? h("code", { class: "request" }, h("strong", {}, visible(method)), " ", visible(path)) : null;
}

/**
 * The same in plain words, with the host.
 * @param {Target} target
 */
export const targetName = ({ host, method, path }) => (method ? `${method} ${host}${path}` : host);

/**
 * A host and port, with what an international name reads as, and any request.
 * @param {Target} destination
 */
export function hostCell(destination) {
  const name = decode(destination.host);
  return [hostName(destination), requestLine(destination), name !== destination.host && h("small", {}, "reads as ", marked(name))];
}

/**
 * The warning for an international name, or null for any other.
 * @param {string} host
 */
export function hostWarning(host) {
  const name = decode(host);
  if (name === host) return null;
  const mixed = mixedScripts(name);
  const foreign = [...new Set(name)].filter((character) => !isAscii(character));
  return h(
    "div",
    { class: `notice ${mixed ? "bad" : "warn"}`, role: "note" },
    h("strong", {}, mixed ? `Possible look-alike: mixes ${mixed.join(" and ")}.` : "International name."),
    " It reads as ",
    marked(name),
    ", but the marked characters are not a to z.",
    h("small", {}, foreign.map((character) => `${codePoint(character)} ${scriptOf(character)}`).join(", ")),
  );
}
