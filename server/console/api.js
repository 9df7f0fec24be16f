// Calls the public API with the signed-in key, and tells the page when the server or the key stops working.

import { setClock } from "./time.js";
import { plainWords } from "./words.js";

/** @import {Caller} from "./types.js" */

const ANSWER_SECONDS = 15;

/** Fires `reachable`, and `unreachable` and `rejected`, whose detail says why. */
export const connection = new EventTarget();

let key = "";

/** A failed call, in words for a person. The status is 0 if the server did not answer. */
export class Problem extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   * @param {string} [code] The API's.
   */
  constructor(status, detail, code = "") {
    super(detail);
    this.status = status;
    this.code = code;
  }
}

/** @param {unknown} error */
export function mayPass(error) {
  return !(error instanceof Problem) || error.status === 0 || error.status === 429 || error.status >= 500;
}

/** @param {unknown} error */
export function explain(error) {
  const said = error instanceof Error ? error.message : String(error);
  const text = error instanceof Problem ? plainWords(error.code, said) : said;
  return text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
}

/** @param {string} value */
export function useKey(value) {
  key = value;
}

/** @param {Caller} caller */
export const isOperator = (caller) => caller.tenant === null;

/**
 * Only decides what to offer. The server checks each call.
 * @param {Caller} caller
 * @param {string} action
 */
export const may = (caller, action) => !isOperator(caller) && caller.actions.includes(action);

/**
 * @param {string} type
 * @param {Problem} problem
 */
function report(type, problem) {
  connection.dispatchEvent(new CustomEvent(type, { detail: explain(problem) }));
  return problem;
}

/** @param {Response} response */
async function refusal(response) {
  // A proxy in front of the server answers with a page of its own.
  const body = await response.json().catch(() => null);
  const problem = new Problem(response.status, body?.detail ?? `The server answered ${response.status}.`, body?.code);
  if (response.status === 401) return report("rejected", problem);
  if (body?.code === "database_unavailable" || (!body && response.status >= 500)) return report("unreachable", problem);
  return problem;
}

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {Record<string, string | string[] | number | null | undefined>} [query] Empty values are left out.
 * @property {Record<string, string>} [headers]
 * @property {object} [body]
 * @property {AbortSignal} [signal]
 * @property {boolean} [stream] Lets the answer take any time.
 */

/**
 * Gives a response of 2xx or 304, or throws a Problem.
 * @param {string} path After `/v1/`.
 * @param {Options} [options]
 */
export async function request(path, { method, query = {}, headers, body, signal, stream } = {}) {
  const url = new URL(`v1/${path}`, document.baseURI);
  for (const [name, value] of Object.entries(query))
    for (const each of [value].flat()) if (each) url.searchParams.append(name, String(each));
  const signals = signal ? [signal] : [];
  if (!stream) signals.push(AbortSignal.timeout((ANSWER_SECONDS + Number(query.wait ?? 0)) * 1000));
  const response = await fetch(url, {
    method,
    headers: { ...headers, ...(body && { "Content-Type": "application/json" }), Authorization: `Bearer ${key}` },
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.any(signals),
  }).catch(() => {
    signal?.throwIfAborted();
    throw report("unreachable", new Problem(0, "The server cannot be reached."));
  });
  setClock(response.headers.get("Date"));
  if (!response.ok && response.status !== 304) throw await refusal(response);
  connection.dispatchEvent(new Event("reachable"));
  return response;
}

/**
 * @param {string} path After `/v1/`.
 * @param {Options} [options]
 * @returns {Promise<any>} The answer's JSON.
 */
export async function call(path, options) {
  const response = await request(path, options);
  return response.status === 204 ? null : response.json();
}
