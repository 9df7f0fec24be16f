// Makes calls, with as many attempts as are safe, and gives their answers in the form that is wanted.

import { type Call, get } from "./call.js";
import { Exchange, parseJson } from "./exchange.js";
import { Retries } from "./retries.js";
import type { Settings } from "./settings.js";
import type { CallOptions } from "./types.js";

export interface Page<Item> {
  items: Item[];
  next?: string | null;
}

export class Session {
  // Private, so that logging a client or a scope never shows the key.
  readonly #settings: Settings;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  withHeaders(headers: Record<string, string>): Session {
    return new Session({ ...this.#settings, headers: { ...this.#settings.headers, ...headers } });
  }

  retries(call: Call): Retries {
    return new Retries(this.#settings.retrySeconds, call);
  }

  /** One attempt. */
  open(call: Call): Promise<Exchange> {
    return Exchange.open(this.#settings, call);
  }

  /** Repeats the call until `take` has got what it wants of an answer. */
  async attempt<T>(call: Call, take: (exchange: Exchange) => T | Promise<T>): Promise<T> {
    const retries = this.retries(call);
    for (;;) {
      try {
        return await take(await this.open(call));
      } catch (error) {
        await retries.after(error);
      }
    }
  }

  bytes(call: Call, maxBytes?: number): Promise<Uint8Array> {
    return this.attempt(call, (exchange) => exchange.bytes(maxBytes));
  }

  async json<T>(call: Call): Promise<T> {
    return parseJson<T>(await this.bytes(call));
  }

  async done(call: Call): Promise<void> {
    await this.bytes(call);
  }

  /** Not resumed once it has begun, since two halves could make a file that never was. */
  async stream(call: Call): Promise<ReadableStream<Uint8Array>> {
    const exchange = await this.attempt(call, (opened) => opened);
    return new ReadableStream({
      async pull(controller) {
        const piece = await exchange.read();
        if (piece) controller.enqueue(piece);
        else controller.close();
      },
      cancel: () => exchange.close(),
    });
  }

  /** The items of all pages of a list. */
  async *list<Item>(path: string, filters: CallOptions): AsyncGenerator<Item> {
    const call = get(path, filters);
    for (;;) {
      const page = await this.json<Page<Item>>(call);
      yield* page.items;
      if (!page.next) return;
      call.query = { ...call.query, after: page.next };
    }
  }
}

/** Something in the API. */
export class Resource {
  protected readonly session: Session;

  constructor(session: Session) {
    this.session = session;
  }
}

/** Something that belongs to a scope. */
export class ScopeResource extends Resource {
  protected readonly scopePath: string;

  constructor(session: Session, scopePath: string) {
    super(session);
    this.scopePath = scopePath;
  }
}
