// Shapes results for a model: short enough for its context, and with a picture as a picture.

import type { Tool } from "ai";

import type { CellOutcome, CommandResult } from "../commands.js";
import type { CommandInfo, Lines } from "../types.js";

export type ModelOutput = Awaited<ReturnType<NonNullable<Tool["toModelOutput"]>>>;

export interface Image {
  media_type: string;
  /** In base64. */
  data: string;
}

export interface CommandOutcome {
  state: CommandInfo["state"];
  exit_code: number | null;
  stdout: string;
  stderr: string;
  /** What the output does not say: a timeout, a refused connection, a limit that was hit. */
  notice?: string;
}

export interface CodeOutcome extends CommandOutcome {
  /** What the cell displayed and its value, as text. */
  results: string;
  traceback?: string;
  /** All of its pictures. The model is sent the first few. */
  images: Image[];
}

export interface FileText {
  content: string;
  /** Where to go on reading, or null at the end. */
  next_offset: number | null;
  images?: Image[];
}

// The formats that models take, by how their base64 starts, and the largest picture that all take.
const IMAGE_TYPES = { iVBORw0KGgo: "image/png", "/9j/": "image/jpeg", R0lGOD: "image/gif" };
const IMAGE_CHARACTERS = 5_000_000;
const IMAGES_FOR_MODEL = 8;

export function asImage(data: string): Image | undefined {
  const webp = /^UklGR.{7}V0VCU/.test(data) ? "image/webp" : undefined;
  const media_type = Object.entries(IMAGE_TYPES).find(([start]) => data.startsWith(start))?.[1] ?? webp;
  return media_type && data.length <= IMAGE_CHARACTERS ? { media_type, data } : undefined;
}

/** Drops the middle, since the cause of a failure is mostly at one end. */
export function shorten(text: string, most: number): string {
  if (text.length <= most) return text;
  const half = Math.floor(most / 2);
  // Providers refuse half of a surrogate pair.
  const head = text.slice(0, half).replace(/[\ud800-\udbff]$/, "");
  const tail = text.slice(text.length - half).replace(/^[\udc00-\udfff]/, "");
  return `${head}\n[... the middle is left out ...]\n${tail}`;
}

function remark(command: CommandInfo): string | undefined {
  if (command.state === "timed_out") return `It timed out after ${command.timeout_seconds} seconds.`;
  if (command.state === "cancelled") return "It was cancelled.";
  if (command.state === "failed") return `It could not start: ${command.error}`;
  if (command.state === "lost") return "The sandbox died while it ran; it may or may not have finished.";
  return undefined;
}

export function commandOutcome(result: CommandResult, most: number): CommandOutcome {
  const stderr = shorten(result.stderr, Math.max(most / 2, most - result.stdout.length));
  const stdout = shorten(result.stdout, Math.max(most / 2, most - result.stderr.length));
  const notice = [remark(result), result.notice].filter(Boolean).join(" ");
  return { state: result.state, exit_code: result.exit_code, stdout, stderr, ...(notice && { notice }) };
}

export function codeOutcome(cell: CellOutcome, most: number): CodeOutcome {
  const images = cell.results.flatMap((forms) => {
    const data = forms["image/png"] ?? forms["image/jpeg"];
    return (typeof data === "string" && asImage(data.replace(/\s/g, ""))) || [];
  });
  const texts = cell.results.map((forms) => forms["text/markdown"] ?? forms["text/plain"]);
  const results = shorten(texts.filter((text) => typeof text === "string").join("\n"), most / 4);
  const raised = cell.exception && (cell.exception.traceback || `${cell.exception.name}: ${cell.exception.value}`);
  return {
    ...commandOutcome(cell, most / 2),
    results,
    ...(raised && { traceback: shorten(raised, most / 4) }),
    images,
  };
}

export function fileText(lines: Lines, offset: number, most: number): FileText {
  const { content, next_offset } = lines;
  if (lines.encoding === "base64") {
    const image = asImage(content);
    if (image) return { content: "It is this image.", next_offset: null, images: [image] };
    return { content: "It is a binary file. Use a command to look into it.", next_offset: null };
  }
  if (content.length <= most) return { content, next_offset };
  // Whole lines, so that `next_offset` skips nothing. Only a line that is too long by itself is shortened.
  const end = content.lastIndexOf("\n", most - 1) + 1 || content.indexOf("\n") + 1 || content.length;
  const kept = content.slice(0, end);
  const next = end === content.length ? next_offset : offset + kept.split("\n").length - 1;
  return { content: shorten(kept, most), next_offset: next };
}

/** As many lines of a listing as fit. */
export function listing(lines: string[], truncated: boolean, most: number): string {
  let room = most;
  const kept = lines.filter((line) => (room -= line.length + 1) >= 0);
  if (truncated || kept.length < lines.length) kept.push("[There are more. Narrow the search.]");
  return kept.join("\n") || "Nothing was found.";
}

/** Keeps base64 out of the text that the model reads. */
export function withImages({ output }: { output: { images?: Image[] } }): ModelOutput {
  const { images = [], ...rest } = output;
  const text = JSON.stringify(rest);
  if (!images.length) return { type: "text", value: text };
  const pictures = images
    .slice(0, IMAGES_FOR_MODEL)
    .map(({ media_type, data }) => ({ type: "image-data" as const, mediaType: media_type, data }));
  return { type: "content", value: [{ type: "text", text }, ...pictures] };
}
