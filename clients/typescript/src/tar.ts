// Writes a tar in the POSIX (pax) format, since neither Node nor a browser can.

import { concatenate, toBytes } from "./bytes.js";

const BLOCK = 512;

function entry(type: "0" | "x", mode: number, data: Uint8Array): Uint8Array[] {
  const block = new Uint8Array(BLOCK);
  const put = (offset: number, text: string) => block.set(toBytes(text), offset);
  const octal = (value: number, digits: number) => value.toString(8).padStart(digits, "0");
  put(0, "entry");
  put(100, `${octal(mode, 7)}\0${octal(0, 7)}\0${octal(0, 7)}\0${octal(data.length, 11)}\0${octal(0, 11)}\0`);
  // The checksum is that of the block with spaces in its place.
  put(148, " ".repeat(8) + type);
  put(257, "ustar\u000000");
  put(
    148,
    `${octal(
      block.reduce((sum, byte) => sum + byte),
      6,
    )}\0`,
  );
  return [block, data, new Uint8Array(-data.length & (BLOCK - 1))];
}

/** The record that names the next entry. It starts with its own length, those digits included. */
function pathRecord(path: string): Uint8Array {
  const size = toBytes(` path=${path}\n`).length;
  const digits = String(size + String(size).length).length;
  return toBytes(`${size + digits} path=${path}\n`);
}

/**
 * Files, by their relative paths, as a tar for `skills.put` or `files.uploadArchive`.
 * One that starts with `#!` is executable. The same files always give the same bytes.
 */
export function pack(files: Record<string, string | Uint8Array>): Uint8Array {
  const pieces = Object.entries(files)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([path, content]) => {
      const data = toBytes(content);
      const script = data[0] === 0x23 && data[1] === 0x21;
      return [...entry("x", 0o644, pathRecord(path)), ...entry("0", script ? 0o755 : 0o644, data)];
    });
  return concatenate([...pieces, new Uint8Array(2 * BLOCK)]);
}
