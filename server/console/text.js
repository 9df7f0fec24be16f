// Shows text that others wrote, so that it cannot hide or reorder a part of itself.

import { h } from "./dom.js";

// Controls (but tab and newline), direction overrides, and whatever else is drawn as nothing.
const INVISIBLE = /((?![\t\n])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/gu;

/** @param {string} character */
export function codePoint(character) {
  return `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;
}

/**
 * Spells out each invisible character.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(INVISIBLE, (character) => `‹${codePoint(character)}›`);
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
