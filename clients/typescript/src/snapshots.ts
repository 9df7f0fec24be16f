// Snapshots of workspaces. `Scope` takes, compares, merges and restores them; this reads and deletes them.

import { change, get, segment } from "./call.js";
import { Resource } from "./session.js";
import type { CallOptions, ChangeOptions, Filters, Snapshot, SnapshotEntry } from "./types.js";

export class Snapshots extends Resource {
  /** Newest first. */
  list(filters: Filters<"snapshot_list"> = {}): AsyncGenerator<Snapshot> {
    return this.session.list("/v1/snapshots", filters);
  }

  async get(id: string, options: CallOptions = {}): Promise<Snapshot> {
    return this.session.json(get(`/v1/snapshots/${segment(id)}`, options));
  }

  entries(id: string, options: CallOptions = {}): AsyncGenerator<SnapshotEntry> {
    return this.session.list(`/v1/snapshots/${segment(id)}/entries`, options);
  }

  /** Throws `Conflict` while a fork rests on it. */
  async delete(id: string, options: ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", `/v1/snapshots/${segment(id)}`, options));
  }
}
