// Previews and file links: URLs that reach one port or one file of a scope, with no key.

import { change, get, segment } from "./call.js";
import { ScopeResource } from "./session.js";
import type { Body, CallOptions, ChangeOptions, Link, Preview } from "./types.js";

/** A record's `url` is a secret, and is null for a key that could not have made it. */
abstract class Shares<Share> extends ScopeResource {
  protected abstract readonly kind: "previews" | "links";

  /** The live ones, newest first. */
  list(options: CallOptions = {}): AsyncGenerator<Share> {
    return this.session.list(`${this.scopePath}/${this.kind}`, options);
  }

  async get(id: string, options: CallOptions = {}): Promise<Share> {
    return this.session.json(get(`/v1/${this.kind}/${segment(id)}`, options));
  }

  /** Ends it at once, with its open connections. */
  async delete(id: string, options: ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", `/v1/${this.kind}/${segment(id)}`, options));
  }
}

export class Previews extends Shares<Preview> {
  protected readonly kind = "previews";

  /** Opening its `url` is all that a browser needs. It lasts an hour unless told otherwise. */
  async create(
    port: number,
    options: Omit<Body<"preview_create">, "port"> & ChangeOptions = {},
  ): Promise<Preview & { url: string }> {
    return this.session.json(change("POST", `${this.scopePath}/previews`, options, { port }));
  }
}

export class Links extends Shares<Link> {
  protected readonly kind = "links";

  /** Its `url` downloads the file, or with the method `PUT` uploads it. It lasts an hour unless told otherwise. */
  async create(
    path: string,
    options: Omit<Body<"link_create">, "path"> & ChangeOptions = {},
  ): Promise<Link & { url: string }> {
    return this.session.json(change("POST", `${this.scopePath}/links`, options, { path }));
  }
}
