// What a call to the API is made of.

import { randomId, toBytes, toByteString } from "./bytes.js";
import { InvalidRequest } from "./errors.js";
import type { CallOptions, ChangeOptions } from "./types.js";

/** A held request ends before the idle limit of common proxies. */
export const HOLD_SECONDS = 25;
/** How long a worker may take over one snapshot, checkpoint, comparison, merge or restore. */
export const JOB_SECONDS = 6300;

/** A stream or an iterable can be sent only once, so a call that has one is never repeated. */
export type Content = string | Uint8Array | ArrayBuffer | Blob | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

type Parameter = string | number | boolean | null | undefined | string[];

export interface Call {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, Parameter>;
  json?: object;
  content?: Content;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** Carrying it out twice would do harm, so the caller must be told when its outcome is not known. */
  once?: boolean;
  /** The signal ends only the pauses between attempts, since the caller must learn what an attempt did. */
  finishAttempt?: boolean;
  /** The seconds for which the server may hold the answer. */
  held?: number;
}

/** A GET, whose options are its query. */
export function get(path: string, options: CallOptions): Call {
  const { signal, ...query } = options;
  return { method: "GET", path, query, signal };
}

/** A change under an Idempotency-Key, whose options and `members` are its body, or for a DELETE its query. */
export function change(method: Call["method"], path: string, options: ChangeOptions, members: object = {}): Call {
  const { signal, idempotency_key, ...rest } = options;
  const headers = header("Idempotency-Key", idempotency_key ?? randomId());
  return { method, path, headers, signal, [method === "DELETE" ? "query" : "json"]: { ...rest, ...members } };
}

/** A change under an Idempotency-Key, whose body is `content`, and whose options and `parameters` are its query. */
export function upload(
  method: Call["method"],
  path: string,
  content: Content,
  options: ChangeOptions,
  parameters: Call["query"] = {},
): Call {
  const { signal, idempotency_key, ...rest } = options;
  const headers = header("Idempotency-Key", idempotency_key ?? randomId());
  return { method, path, headers, signal, content, query: { ...rest, ...parameters } };
}

export function isStream(
  content: Content | undefined,
): content is ReadableStream<Uint8Array> | AsyncIterable<Uint8Array> {
  return typeof content === "object" && ("getReader" in content || Symbol.asyncIterator in content);
}

/** An id or a name as one part of a route. It can never lead to another route. */
export function segment(name: string): string {
  if (typeof name !== "string" || /^\.{0,2}$/.test(name.trim())) {
    throw new InvalidRequest(`${JSON.stringify(name)} is not an id or a name`);
  }
  return percentEncode(name.trim());
}

/** A header in UTF-8, or none if the value is undefined. */
export function header(name: string, value: string | undefined): Record<string, string> {
  if (value === undefined) return {};
  const bytes = toBytes(value.trim());
  if (!bytes.length || bytes.some((byte) => byte < 0x20 || byte === 0x7f)) {
    throw new InvalidRequest(`the value for ${name} is empty or holds a control character`);
  }
  return { [name]: toByteString(bytes) };
}

/** The path and the query. */
export function target(call: Call): string {
  const pairs = Object.entries(call.query ?? {}).flatMap(([name, value]) => {
    // The server takes an empty parameter for an absent one, so the call would be about everyone.
    if (value === "" && ["subject", "thread_id", "scope_id"].includes(name)) {
      throw new InvalidRequest(`${name} is empty; give a name, or leave it out`);
    }
    return [value ?? []].flat().map((each) => `${percentEncode(name)}=${percentEncode(String(each))}`);
  });
  return pairs.length ? `${call.path}?${pairs.join("&")}` : call.path;
}

function percentEncode(text: string): string {
  try {
    return encodeURIComponent(text);
  } catch (cause) {
    throw new InvalidRequest(`${JSON.stringify(text)} holds half of a surrogate pair`, { cause });
  }
}
