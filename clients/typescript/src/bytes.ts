// Conversions between bytes and text that work alike in Node and in browsers.

export function toBytes(data: string | Uint8Array): Uint8Array {
  return typeof data === "string" ? new TextEncoder().encode(data) : data;
}

/** As UTF-8, with U+FFFD for bad bytes. */
export function toText(bytes: Uint8Array): string {
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
}

/** One character for each byte, which is how `btoa` and HTTP headers take bytes. */
export function toByteString(bytes: Uint8Array): string {
  let text = "";
  for (let start = 0; start < bytes.length; start += 8192) {
    text += String.fromCharCode(...bytes.subarray(start, start + 8192));
  }
  return text;
}

export function toBase64(data: string | Uint8Array): string {
  return btoa(toByteString(toBytes(data)));
}

export function fromBase64(encoded: string): Uint8Array {
  const text = atob(encoded);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

export function concatenate(pieces: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  let offset = 0;
  for (const piece of pieces) {
    whole.set(piece, offset);
    offset += piece.length;
  }
  return whole;
}

/** A file's text: UTF-16 or UTF-32 if it starts with such a mark, and otherwise UTF-8. Bad bytes throw a TypeError. */
export function decodeFile(bytes: Uint8Array, encoding?: string): string {
  const startsWith = (...mark: number[]) => !encoding && mark.every((byte, i) => bytes[i] === byte);
  // The mark of UTF-32LE starts with that of UTF-16LE, so it comes first.
  if (startsWith(0xff, 0xfe, 0, 0) || startsWith(0, 0, 0xfe, 0xff)) return decodeUtf32(bytes);
  const wide = startsWith(0xff, 0xfe) ? "utf-16le" : startsWith(0xfe, 0xff) ? "utf-16be" : undefined;
  return new TextDecoder(encoding ?? wide, { fatal: true, ignoreBOM: !wide }).decode(bytes);
}

// TextDecoder does not know UTF-32.
function decodeUtf32(bytes: Uint8Array): string {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let text = "";
  try {
    for (let i = 4; i < bytes.length; i += 4) text += String.fromCodePoint(view.getUint32(i, bytes[0] === 0xff));
  } catch (cause) {
    throw new TypeError("The encoded data was not valid for encoding utf-32", { cause });
  }
  return text;
}

/** `crypto.randomUUID` is missing from pages that are served over plain HTTP. */
export function randomId(): string {
  return toBase64(crypto.getRandomValues(new Uint8Array(18)));
}
