// API keys. A back end makes a narrow one for each web page that calls Paddock itself.

import { change, get, segment } from "./call.js";
import { OutcomeUnknown } from "./errors.js";
import { Resource } from "./session.js";
import type { Body, CallOptions, ChangeOptions, Filters, Key } from "./types.js";

export class Keys extends Resource {
  /** The key itself is shown once. If that answer was lost, this throws `OutcomeUnknown`, and you can make another. */
  async create(
    role: string,
    options: Omit<Body<"key_create">, "role"> & CallOptions = {},
  ): Promise<Key & { key: string }> {
    const record = await this.session.json<Key>(change("POST", "/v1/keys", options, { role }));
    if (record.key) return { ...record, key: record.key };
    throw new OutcomeUnknown(`the answer that held the new key was lost; delete key ${record.id}, and make another`);
  }

  async get(id: string, options: CallOptions = {}): Promise<Key> {
    return this.session.json(get(`/v1/keys/${segment(id)}`, options));
  }

  list(filters: Filters<"key_list"> = {}): AsyncGenerator<Key> {
    return this.session.list("/v1/keys", filters);
  }

  /** Revokes it, and ends its open streams. */
  async delete(id: string, options: ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", `/v1/keys/${segment(id)}`, options));
  }
}
