// Requests to reach a host or to send it something, the decisions on them, and the grants that follow.

import { change, get, header, HOLD_SECONDS, segment } from "./call.js";
import { parseJson } from "./exchange.js";
import { type Page, Resource } from "./session.js";
import type { Approval, Body, CallOptions, ChangeOptions, Decision, Filters } from "./types.js";

export class Approvals extends Resource {
  /** Newest first. */
  list(filters: Filters<"approval_list"> = {}): AsyncGenerator<Approval> {
    return this.session.list("/v1/approvals", filters);
  }

  /** Each pending approval once, oldest first, then each new one as it is raised. It never ends by itself. */
  async *watch(filters: Omit<Filters<"approval_list">, "state" | "order"> = {}): AsyncGenerator<Approval> {
    const pending = { ...filters, state: "pending", limit: 1000 };
    const first = { ...pending, wait: HOLD_SECONDS };
    let seen = new Set<string>();
    let etag: string | undefined;
    for (;;) {
      const call = { ...get("/v1/approvals", first), headers: header("If-None-Match", etag), held: HOLD_SECONDS };
      const [answer, body] = await this.session.attempt(
        call,
        async (exchange) => [exchange, await exchange.bytes()] as const,
      );
      if (answer.status === 304) continue;
      etag = answer.headers.get("ETag") ?? undefined;
      const { items, next } = parseJson<Page<Approval>>(body);
      const rest = { ...pending, after: next };
      for await (const item of next ? this.session.list<Approval>(call.path, rest) : []) items.push(item);
      yield* items.filter((item) => !seen.has(item.id)).reverse();
      seen = new Set(items.map((item) => item.id));
    }
  }

  async get(id: string, options: CallOptions = {}): Promise<Approval> {
    return this.session.json(get(`/v1/approvals/${segment(id)}`, options));
  }

  /** With `scope_id` or `path`, an approval that has another is `ApprovalStale`. Give what the person was shown. */
  async decide(
    id: string,
    decision: Decision,
    options: Omit<Body<"approval_decide">, "decision"> & ChangeOptions = {},
  ): Promise<Approval> {
    return this.session.json(change("POST", `/v1/approvals/${segment(id)}/decision`, options, { decision }));
  }

  /** Ends a grant, and the connections under it. */
  async revokeGrant(id: string, options: ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", `/v1/grants/${segment(id)}`, options));
  }
}
