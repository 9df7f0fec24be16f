// Skills: folders that scopes see read-only under /skills.

import { change, type Content, segment, upload } from "./call.js";
import { Resource } from "./session.js";
import type { ChangeOptions, Filters, Skill } from "./types.js";

/** Without `subject`, a call is about the tenant's skill. A subject's copy shadows the tenant's. */
export class Skills extends Resource {
  /** `pack` makes such a tar. */
  async put(name: string, tar: Content, options: Filters<"skill_put"> & ChangeOptions = {}): Promise<Skill> {
    return this.session.json(upload("PUT", `/v1/skills/${segment(name)}`, tar, options));
  }

  list(filters: Filters<"skill_list"> = {}): AsyncGenerator<Skill> {
    return this.session.list("/v1/skills", filters);
  }

  async setEnabled(
    name: string,
    enabled: boolean,
    options: Filters<"skill_update"> & ChangeOptions = {},
  ): Promise<Skill> {
    const { subject, ...rest } = options;
    return this.session.json({
      ...change("PATCH", `/v1/skills/${segment(name)}`, rest, { enabled }),
      query: { subject },
    });
  }

  async delete(name: string, options: Filters<"skill_delete"> & ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", `/v1/skills/${segment(name)}`, options));
  }
}
