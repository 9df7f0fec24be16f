// The client: the way in to a tenant's scopes and other resources.

import { Approvals } from "./approvals.js";
import { change, get, HOLD_SECONDS } from "./call.js";
import { Keys } from "./keys.js";
import { type OwnerClaim, Scope } from "./scope.js";
import { Secrets } from "./secrets.js";
import { type Page, Resource, Session } from "./session.js";
import { type ClientOptions, resolveSettings } from "./settings.js";
import { Skills } from "./skills.js";
import { Snapshots } from "./snapshots.js";
import { Templates } from "./templates.js";
import type * as api from "./types.js";
import type { Body, CallOptions, ChangeOptions, Filters } from "./types.js";
import { Webhooks } from "./webhooks.js";

/** One client serves a whole program, and needs no closing. */
export class Client extends Resource {
  readonly approvals = new Approvals(this.session);
  readonly keys = new Keys(this.session);
  readonly secrets = new Secrets(this.session);
  readonly skills = new Skills(this.session);
  readonly snapshots = new Snapshots(this.session);
  readonly templates = new Templates(this.session);
  readonly webhooks = new Webhooks(this.session);

  constructor(options: ClientOptions = {}) {
    super(new Session(resolveSettings(options)));
  }

  async whoami(options: CallOptions = {}): Promise<api.Caller> {
    return this.session.json(get("/v1/whoami", options));
  }

  async tenant(options: CallOptions = {}): Promise<api.Tenant> {
    return this.session.json(get("/v1/tenant", options));
  }

  /** Changes the tenant's settings, such as `auto_recover_seconds` and the defaults of new scopes. */
  async updateTenant(changes: Body<"settings_update"> & ChangeOptions): Promise<api.Tenant> {
    return this.session.json(change("PATCH", "/v1/tenant", changes));
  }

  /** Makes the thread's scope, or finds the one that it has. Gives it as its primary owner uses it. */
  async createScope(thread_id: string, settings: api.ScopeSettings & ChangeOptions = {}): Promise<Scope> {
    const info = await this.session.json<api.ScopeInfo>(change("POST", "/v1/scopes", settings, { thread_id }));
    // A thread that has handed its scope over must be refused as stale, and not pass for the new primary.
    const thread = info.shared ? info.primary_thread_id : info.thread_id;
    return this.scope(info.id, { owner_id: info.primary_owner_id, thread_id: thread });
  }

  /** A scope by its id, with no I/O. The ids are claims, which the server checks at each call. */
  scope(id: string, owner: OwnerClaim = {}): Scope {
    return new Scope(this.session, id, owner);
  }

  /** Newest first. */
  scopes(filters: Filters<"scope_list"> = {}): AsyncGenerator<api.ScopeInfo> {
    return this.session.list("/v1/scopes", filters);
  }

  /** Newest first, and of deleted scopes too. */
  commands(filters: Filters<"command_list"> = {}): AsyncGenerator<api.CommandInfo> {
    return this.session.list("/v1/commands", filters);
  }

  /** What sandboxes used, by default in the last 30 days. Without `group_by` there is one item, or none. */
  usage(filters: Filters<"usage_list"> = {}): AsyncGenerator<api.Usage> {
    return this.session.list("/v1/usage", filters);
  }

  /**
   * The tenant's changes, oldest first, then each new one. It never ends by itself, and misses none.
   * `after` is the id of an earlier event, or `"now"` for the moment when iterating begins.
   */
  async *events(filters: Filters<"event_list"> & { after?: string } = {}): AsyncGenerator<api.FeedEvent> {
    // The first call is not held: a repeat of it would move "now", and skip what came in between.
    let call = get("/v1/events", filters);
    for (;;) {
      const page = await this.session.json<Page<api.FeedEvent>>(call);
      yield* page.items;
      call = { ...call, query: { ...call.query, after: page.next, wait: HOLD_SECONDS }, held: HOLD_SECONDS };
    }
  }
}
