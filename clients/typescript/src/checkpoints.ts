// Checkpoints: all of a scope's own files at one moment.

import { change, get, JOB_SECONDS, segment } from "./call.js";
import { ScopeResource } from "./session.js";
import type { CallOptions, ChangeOptions, Checkpoint } from "./types.js";

export class Checkpoints extends ScopeResource {
  /** Takes one now, which is kept until it is deleted. */
  async create(options: ChangeOptions = {}): Promise<Checkpoint> {
    return this.session.json({ ...change("POST", `${this.scopePath}/checkpoints`, options), held: JOB_SECONDS });
  }

  /** Newest first, with the automatic ones. */
  list(options: CallOptions = {}): AsyncGenerator<Checkpoint> {
    return this.session.list(`${this.scopePath}/checkpoints`, options);
  }

  async get(id: string, options: CallOptions = {}): Promise<Checkpoint> {
    return this.session.json(get(`/v1/checkpoints/${segment(id)}`, options));
  }

  /** Puts all of the scope's files back, and ends its processes. Throws `Conflict` while a command runs. */
  async restore(id: string, options: ChangeOptions = {}): Promise<void> {
    await this.session.done({
      ...change("POST", `${this.scopePath}/restore`, options, { checkpoint_id: id }),
      once: true,
    });
  }

  async delete(id: string, options: ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", `/v1/checkpoints/${segment(id)}`, options));
  }
}
