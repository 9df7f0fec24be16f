// Turns what a program wrote for a terminal into plain text.

/* eslint-disable no-control-regex -- terminal sequences are what these match */
// Colours and cursor movements; titles and links, if they end on their line; and switches of mode or character set.
const SEQUENCE = /\x1b(\[[0-?]{0,32}[ -/]?[@-~]|\]\d[^\x07\x1b\n]{0,2048}(\x07|\x1b\\)|[()][0-9AB]|[78=>M])/g;
const UNFINISHED = /(\r{1,2}|\x1b(\[[0-?]{0,32}[ -/]?|\][^\x07\x1b\n]{0,2049}\x1b?|[()])?)$/;
/* eslint-enable no-control-regex */

/** @param {string} base64 */
export function fromBase64(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/**
 * Gives a function that turns one stream's chunks into text. Sequences are dropped, and a carriage return starts a
 * new line, so nothing that was printed can be erased. A character or a sequence may be split between chunks; null
 * marks an end.
 */
export function streamDecoder() {
  const decoder = new TextDecoder();
  let held = "";
  return (/** @type {string | null} */ base64) => {
    const text = held + decoder.decode(fromBase64(base64 ?? ""), { stream: base64 !== null });
    held = (base64 !== null && UNFINISHED.exec(text.slice(-2100))?.[0]) || "";
    return text
      .slice(0, text.length - held.length)
      .replace(SEQUENCE, "")
      .replace(/\r{1,2}\n|\r/g, "\n");
  };
}
