// Secrets: credentials that the proxy adds to a scope's requests, and that its sandbox cannot read.

import { change, get, segment } from "./call.js";
import { Resource } from "./session.js";
import type { Body, ChangeOptions, Filters, Secret } from "./types.js";

/** Without `subject`, a call is about the tenant's secret. A subject's shadows the tenant's. */
export class Secrets extends Resource {
  /** Stores or replaces it. When this returns, running sandboxes use the new one. */
  async put(name: string, value: string, options: Omit<Body<"secret_put">, "value"> & ChangeOptions): Promise<Secret> {
    return this.session.json(change("PUT", `/v1/secrets/${segment(name)}`, options, { value }));
  }

  async get(name: string, options: Filters<"secret_get"> = {}): Promise<Secret> {
    return this.session.json(get(`/v1/secrets/${segment(name)}`, options));
  }

  /** With `subject`, that subject's and the tenant's. */
  list(filters: Filters<"secret_list"> = {}): AsyncGenerator<Secret> {
    return this.session.list("/v1/secrets", filters);
  }

  async delete(name: string, options: Filters<"secret_delete"> & ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", `/v1/secrets/${segment(name)}`, options));
  }
}
