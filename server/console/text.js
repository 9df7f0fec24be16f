// Shows text that others wrote, so that it cannot hide or reorder a part of itself.

import { h } from "./dom.js";

// Controls (but tab and the end of a line), direction overrides, and whatever else is drawn as nothing.
const INVISIBLE = /(?![\t\n]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
const INVISIBLE_RUN = new RegExp(`(?:${INVISIBLE.source})+`, "gu");
// The joiners, selectors and tags in a standard emoji are part of a picture, and hide nothing.
const IN_EMOJI = /[\u200d\ufe0e\ufe0f\u{e007f}]/u; // eslint-disable-line no-misleading-character-class
const EMOJI = new RegExp("(?=\\p{Extended_Pictographic}|[#*0-9]\\ufe0f)(\\p{RGI_Emoji}\\ufe0f?|\\p{Extended_Pictographic}[\\ufe0e\\ufe0f])", "v");

/** @param {string} character */
export function codePoint(character) {
  return `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;
}

/**
 * Spells out each invisible character.
 * @param {string} text
 */
export function visible(text) {
  const spell = (/** @type {string} */ part) => part.replace(INVISIBLE, (character) => `‹${codePoint(character)}›`);
  if (!IN_EMOJI.test(text)) return spell(text);
  return text
    .split(EMOJI)
    .map((part, at) => (at % 2 ? part : spell(part)))
    .join("");
}

/**
 * About how much of a text `visible` would spell out, found much sooner than it could.
 * @param {string} text
 */
export const invisibleLength = (text) => text.length - text.replace(INVISIBLE_RUN, "").length;

/**
 * A file's name on one line, with each byte that is not UTF-8 spelled out, so that two such names look different.
 * @param {string} name
 * @param {string} [base64] Its bytes, if they are not UTF-8.
 */
export function exactName(name, base64) {
  const strict = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  const decode = (/** @type {string} */ bytes) => {
    try {
      return strict.decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));
    } catch {
      return [...bytes].map((byte) => `‹0x${byte.charCodeAt(0).toString(16).toUpperCase()}›`).join("");
    }
  };
  const character = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
  return (base64 ? atob(base64).replace(character, decode) : name).replaceAll("\n", "↵");
}

/**
 * A name or a message, whose writing direction cannot affect its neighbours.
 * @param {string | null} text
 */
export function label(text) {
  return text ? h("bdi", {}, visible(text)) : h("span", { class: "muted" }, "—");
}

/**
 * The start of a command, for a table.
 * @param {string} command
 */
export function commandLine(command) {
  const line = command.trim().replace(/\s*\n\s*/g, " ↵ ");
  return h("code", {}, visible(line.length > 160 ? `${line.slice(0, 160)}…` : line));
}

/**
 * A whole command. A long one says so, since blank lines could push its real work out of sight.
 * @param {string} command
 * @param {number} [cutAt] The length at which the server cuts it.
 */
export function commandBlock(command, cutAt = Infinity) {
  const lines = command.trimEnd().split("\n").length;
  const characters = [...command].length;
  const long = lines > 5 || characters > 200;
  const caution =
    characters >= cutAt
      ? `Only the first ${cutAt} characters of this command are shown here.`
      : `A long command (${lines} ${lines === 1 ? "line" : "lines"}, ${characters} characters): read it to its end.`;
  return h(
    "div",
    { class: "command" },
    h("pre", { tabindex: long && "0" }, visible(command)),
    long && h("p", { class: "caution" }, caution),
  );
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 2 ** 20) return `${Math.ceil(bytes / 2 ** 10)} KiB`;
  return bytes < 2 ** 30 ? `${(bytes / 2 ** 20).toFixed(1)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}
