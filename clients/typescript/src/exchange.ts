// One attempt at a call: a request and its answer, under the limit on silence and the caller's signal.

import { concatenate, toText } from "./bytes.js";
import { type Call, type Content, isStream, target } from "./call.js";
import { ConnectionFailed, TooLarge, UnexpectedResponse } from "./errors.js";
import { fromProblem, fromResponse, networkCode } from "./problem.js";
import type { Settings } from "./settings.js";
import { EventParser, type ServerEvent } from "./sse.js";
import type { Problem } from "./types.js";

// fetch shows no progress in sending a body that is not a stream, so it is given the time that this rate would take.
const SLOW_BYTES_PER_SECOND = 50_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const PROBLEM_BYTES = 16 * 1024 * 1024;
const IN_BROWSER = "location" in globalThis && !("process" in globalThis);

export function parseJson<T>(json: string | Uint8Array): T {
  try {
    return JSON.parse(typeof json === "string" ? json : toText(json)) as T;
  } catch {
    throw new UnexpectedResponse("the answer is not JSON; check that the URL is Paddock's");
  }
}

async function* piecesOf(source: ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  if (!("getReader" in source)) {
    yield* source;
    return;
  }
  // Not every browser can iterate over a stream.
  const reader = source.getReader();
  try {
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) yield piece.value;
  } finally {
    await reader.cancel();
  }
}

function sizeOf(body: BodyInit | undefined): number {
  if (typeof body === "string") return body.length;
  return body instanceof Blob ? body.size : body && "byteLength" in body ? body.byteLength : 0;
}

export class Exchange {
  status = 0;
  headers = new Headers();
  readonly #settings: Settings;
  readonly #call: Call;
  readonly #signal: AbortSignal | undefined;
  readonly #ended = new AbortController();
  readonly #onAbort = () => this.#ended.abort(this.#signal?.reason);
  #reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  private constructor(settings: Settings, call: Call) {
    this.#settings = settings;
    this.#call = call;
    this.#signal = call.finishAttempt ? undefined : call.signal;
    this.#signal?.addEventListener("abort", this.#onAbort);
  }

  /** Gives a successful answer whose body is still to be read. Read it to its end, or close it. */
  static async open(settings: Settings, call: Call): Promise<Exchange> {
    call.signal?.throwIfAborted();
    const exchange = new Exchange(settings, call);
    try {
      const response = await exchange.#send();
      if (response.ok || response.status === 304) return exchange;
      throw fromResponse(settings.url, response, await exchange.bytes(PROBLEM_BYTES));
    } catch (error) {
      exchange.close();
      throw error;
    }
  }

  /** The next piece of the body, or undefined at its end. */
  async read(): Promise<Uint8Array | undefined> {
    let piece: Uint8Array | undefined;
    try {
      if (this.#reader) piece = (await this.#waitFor(this.#reader.read())).value;
      return piece;
    } finally {
      if (!piece) this.#release();
    }
  }

  async bytes(maxBytes = Infinity): Promise<Uint8Array> {
    const pieces: Uint8Array[] = [];
    let size = 0;
    for (let piece = await this.read(); piece; piece = await this.read()) {
      size += piece.length;
      if (size > maxBytes) {
        this.close();
        throw new TooLarge(`the answer is larger than the limit of ${maxBytes} bytes`);
      }
      pieces.push(piece);
    }
    return concatenate(pieces);
  }

  /** The body as server-sent events. One called `error` is thrown. */
  async *events(): AsyncGenerator<ServerEvent> {
    const parser = new EventParser();
    try {
      for (let piece = await this.read(); piece; piece = await this.read()) {
        for (const event of parser.feed(piece)) {
          this.#signal?.throwIfAborted();
          if (event.name === "error") throw fromProblem(parseJson<Problem>(event.data));
          yield event;
        }
      }
    } finally {
      this.close();
    }
  }

  close(): void {
    this.#release();
    this.#ended.abort();
  }

  #release(): void {
    clearTimeout(this.#timer);
    this.#signal?.removeEventListener("abort", this.#onAbort);
  }

  async #send(): Promise<Response> {
    const { method, json, content, headers } = this.#call;
    const url = this.#settings.url + target(this.#call);
    const body = json ? JSON.stringify(json) : await this.#body(content);
    const type = json ? "application/json" : "application/octet-stream";
    const init: RequestInit & { duplex?: "half" } = {
      method,
      body,
      headers: { ...this.#settings.headers, ...headers, ...(body !== undefined && { "Content-Type": type }) },
      signal: this.#ended.signal,
      cache: "no-store",
      credentials: "omit",
      // Unless redirects are errors, Node keeps a copy of the whole stream in memory.
      ...(body instanceof ReadableStream
        ? { duplex: "half", redirect: "error", window: null }
        : { redirect: "manual" }),
    };
    const response = await this.#waitFor(this.#settings.fetch(url, init), sizeOf(body) / SLOW_BYTES_PER_SECOND);
    this.status = response.status;
    this.headers = response.headers;
    this.#reader = response.body?.getReader();
    return response;
  }

  async #body(content: Content | undefined): Promise<BodyInit | undefined> {
    if (!isStream(content)) return content as BodyInit | undefined;
    const pieces = piecesOf(content);
    const stream = new ReadableStream<Uint8Array>({
      pull: async (controller) => {
        // A failure of the source is the caller's own error, and not the network's.
        const piece = await pieces.next().catch((error: unknown) => this.#ended.abort(error));
        if (!piece || this.#ended.signal.aborted) return controller.error(this.#ended.signal.reason);
        if (!this.#reader && !IN_BROWSER) this.#watch(0);
        if (piece.done) controller.close();
        else controller.enqueue(piece.value);
      },
    });
    this.#ended.signal.addEventListener("abort", () => void pieces.return(undefined).catch(() => {}));
    // Browsers send a stream only over HTTP/2, if at all. They keep a large Blob on disk.
    return IN_BROWSER ? this.#untilEnded(new Response(stream).blob()) : stream;
  }

  /** Ends the exchange unless the server is heard from in time. */
  #watch(moreSeconds: number): void {
    const seconds = this.#settings.timeout + (this.#call.held ?? 0) + moreSeconds;
    const end = () => this.#ended.abort(this.#failure(`nothing came for ${Math.round(seconds)} seconds`));
    clearTimeout(this.#timer);
    this.#timer = setTimeout(end, Math.min(seconds * 1000, LONGEST_TIMER_MS));
  }

  async #waitFor<T>(network: Promise<T>, moreSeconds = 0): Promise<T> {
    this.#watch(moreSeconds);
    try {
      return await this.#untilEnded(network);
    } finally {
      clearTimeout(this.#timer);
    }
  }

  #untilEnded<T>(network: Promise<T>): Promise<T> {
    const { signal } = this.#ended;
    return new Promise<T>((resolve, reject) => {
      const end = () => reject(signal.reason as Error);
      const fail = (cause: unknown) => reject(this.#failure(networkCode(cause) || String(cause), cause));
      if (signal.aborted) end();
      signal.addEventListener("abort", end);
      void network.then(resolve, fail).finally(() => signal.removeEventListener("abort", end));
    });
  }

  #failure(reason: string, cause?: unknown): ConnectionFailed {
    // A browser does not let a page tell a refused origin from a server that is down.
    const cure = IN_BROWSER
      ? `check the URL, and that the server runs with --cors-origin ${location.origin}`
      : "check the URL, and that the server runs";
    return new ConnectionFailed(`${this.#call.method} ${this.#settings.url}${this.#call.path}: ${reason}; ${cure}`, {
      cause,
    });
  }
}
