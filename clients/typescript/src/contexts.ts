// The contexts in which a scope's cells of code keep their state. The first cell that names one makes it.

import { change, get, segment } from "./call.js";
import { ScopeResource } from "./session.js";
import type { CallOptions, ChangeOptions, Context } from "./types.js";

export class Contexts extends ScopeResource {
  list(options: CallOptions = {}): AsyncGenerator<Context> {
    return this.session.list(`${this.scopePath}/contexts`, options);
  }

  async get(name: string, options: CallOptions = {}): Promise<Context> {
    return this.session.json(get(this.#path(name), options));
  }

  /** Drops its state, and cancels its cells. */
  async restart(name: string, options: ChangeOptions = {}): Promise<Context> {
    return this.session.json({ ...change("POST", `${this.#path(name)}/restart`, options), once: true });
  }

  async delete(name: string, options: ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", this.#path(name), options));
  }

  #path(name: string): string {
    return `${this.scopePath}/contexts/${segment(name)}`;
  }
}
