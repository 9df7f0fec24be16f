// A scope's services: commands that run whenever its sandbox does.

import { change, get, segment } from "./call.js";
import { ScopeResource } from "./session.js";
import type { Body, CallOptions, ChangeOptions, Service } from "./types.js";

export class Services extends ScopeResource {
  /** Starts it, or restarts it if the settings are new. `scope.command(command_id)` has its output. */
  async put(
    name: string,
    command: string,
    options: Omit<Body<"service_put">, "command"> & ChangeOptions = {},
  ): Promise<Service> {
    return this.session.json(change("PUT", this.#path(name), options, { command }));
  }

  /** Waits up to `wait` seconds, at most 100, while it is starting or restarting. */
  async get(name: string, options: CallOptions & { wait?: number } = {}): Promise<Service> {
    return this.session.json({ ...get(this.#path(name), options), held: options.wait });
  }

  list(options: CallOptions = {}): AsyncGenerator<Service> {
    return this.session.list(`${this.scopePath}/services`, options);
  }

  async delete(name: string, options: ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", this.#path(name), options));
  }

  #path(name: string): string {
    return `${this.scopePath}/services/${segment(name)}`;
  }
}
