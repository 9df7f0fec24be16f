// Templates: prepared scopes that others start from. Give a name to `createScope` as `template`.

import { change, get, JOB_SECONDS, segment } from "./call.js";
import type { Scope } from "./scope.js";
import { Resource } from "./session.js";
import type { Body, ChangeOptions, Filters, Template } from "./types.js";

/** A `name` is a template's name, `name@version`, or its id. A subject's own needs `subject`, or its id. */
export class Templates extends Resource {
  /** The same name again is a new version. It has the scope's variables only with `keep_env`. */
  async create(
    name: string,
    from: Scope | string,
    options: Omit<Body<"template_create">, "name" | "from_scope"> & ChangeOptions = {},
  ): Promise<Template> {
    const call = change("POST", "/v1/templates", options, {
      name,
      from_scope: typeof from === "string" ? from : from.id,
    });
    return this.session.json({ ...call, held: JOB_SECONDS });
  }

  /** Every version, newest first. With `subject`, its own and the tenant's. */
  list(filters: Filters<"template_list"> = {}): AsyncGenerator<Template> {
    return this.session.list("/v1/templates", filters);
  }

  /** A name alone gives its newest version. */
  async get(name: string, options: Filters<"template_get"> = {}): Promise<Template> {
    return this.session.json(get(`/v1/templates/${segment(name)}`, options));
  }

  /** A name alone deletes all of its versions. Scopes that started from them go on. */
  async delete(name: string, options: Filters<"template_delete"> & ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", `/v1/templates/${segment(name)}`, options));
  }
}
