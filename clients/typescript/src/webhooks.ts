// Webhooks: URLs to which the tenant's events are posted.

import { change, get, segment } from "./call.js";
import { OutcomeUnknown } from "./errors.js";
import { Resource } from "./session.js";
import type { Body, CallOptions, ChangeOptions, Delivery, Webhook } from "./types.js";

export class Webhooks extends Resource {
  /**
   * Give its `secret` to a Standard Webhooks library, which verifies each delivery.
   * The secret is shown once. If that answer was lost, this throws `OutcomeUnknown`.
   */
  async create(
    url: string,
    options: Omit<Body<"webhook_create">, "url"> & CallOptions = {},
  ): Promise<Webhook & { secret: string }> {
    const record = await this.session.json<Webhook>({
      ...change("POST", "/v1/webhooks", options, { url }),
      once: true,
    });
    if (record.secret) return { ...record, secret: record.secret };
    throw new OutcomeUnknown(`the answer that held the secret was lost; delete webhook ${record.id}, and make another`);
  }

  list(options: CallOptions = {}): AsyncGenerator<Webhook> {
    return this.session.list("/v1/webhooks", options);
  }

  async get(id: string, options: CallOptions = {}): Promise<Webhook> {
    return this.session.json(get(`/v1/webhooks/${segment(id)}`, options));
  }

  async update(id: string, changes: Body<"webhook_update"> & ChangeOptions): Promise<Webhook> {
    return this.session.json(change("PATCH", `/v1/webhooks/${segment(id)}`, changes));
  }

  /** Its latest attempts, newest first. */
  deliveries(id: string, options: CallOptions = {}): AsyncGenerator<Delivery> {
    return this.session.list(`/v1/webhooks/${segment(id)}/deliveries`, options);
  }

  async delete(id: string, options: ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", `/v1/webhooks/${segment(id)}`, options));
  }
}
