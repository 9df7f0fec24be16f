// One scope, as a row of parts that each have a file. A deleted scope keeps those that tell its history.

import { may, mayPass } from "../api.js";
import { approvalCards } from "../approval-list.js";
import { fill, h } from "../dom.js";
import { poll } from "../live.js";
import { findScope } from "../records.js";
import { failure, heading, loading, shortId } from "../widgets.js";
import { checkpoints } from "./scope-checkpoints.js";
import { commands, history, requests } from "./scope-history.js";
import { metrics } from "./scope-metrics.js";
import { grants, rules } from "./scope-network.js";
import { services } from "./scope-services.js";
import { links, previews } from "./scope-shares.js";
import { snapshots } from "./scope-snapshots.js";
import { summary } from "./scope-summary.js";

/** @import {Child, Scope, ScopeVisit, View, Visit} from "../types.js" */

/** @param {Visit} visit */
const asking = (visit) => approvalCards(visit, (approval) => approval.scope_id === visit.id);

/**
 * In the order of the page. `needs` is an action of the key's, and `only` keeps a part to live or deleted scopes.
 * The parts are made anew when the scope is deleted, but for a `lasting` one, which may hold what someone is typing.
 * @type {{render: (visit: ScopeVisit) => Child, needs?: string, only?: "live" | "deleted", lasting?: boolean}[]}
 */
const PARTS = [
  { render: summary },
  { render: asking, lasting: true },
  { render: commands },
  { render: services, only: "live" },
  { render: previews, only: "live" },
  { render: links, only: "live" },
  { render: metrics, only: "live" },
  { render: rules, only: "live" },
  { render: grants, needs: "approval:read", only: "live" },
  { render: requests, needs: "approval:read" },
  { render: checkpoints, only: "live" },
  { render: snapshots },
  { render: history, needs: "audit:read", only: "deleted" },
];

/** @param {Visit} visit */
function scopePage(visit) {
  const status = h("div", {}, loading());
  const slots = PARTS.map(() => h("div", { class: "part" }));
  /** @type {((scope: Scope) => void)[]} */
  let watchers = [];
  /** @type {ScopeVisit | null} */
  let shown = null;
  let parts = new AbortController();
  let polling = new AbortController();

  /**
   * @param {Scope} scope
   * @param {boolean} deleted
   */
  function build(scope, deleted) {
    parts.abort();
    parts = new AbortController();
    watchers = [];
    const signal = AbortSignal.any([visit.signal, parts.signal]);
    /** @type {ScopeVisit} */
    const stay = { ...visit, signal, scope, deleted, refresh, watch: (watcher) => watchers.push(watcher) };
    PARTS.forEach(({ render, needs, only, lasting }, at) => {
      const wanted = (!needs || may(visit.caller, needs)) && only !== (deleted ? "live" : "deleted");
      if (!lasting) fill(slots[at], wanted && render(stay));
      else if (!shown) fill(slots[at], wanted && render({ ...stay, signal: visit.signal }));
    });
    return stay;
  }

  /** @param {AbortSignal} signal */
  async function load(signal) {
    const scope = await findScope(visit.id, signal);
    const deleted = scope.state === "deleting" || scope.state === "deleted";
    if (shown?.deleted !== deleted) shown = build(scope, deleted);
    shown.scope = scope;
    fill(status);
    for (const watcher of watchers) watcher(scope);
  }

  // Starting afresh drops an answer that is on its way, which could be from before a change.
  function refresh() {
    polling.abort();
    polling = new AbortController();
    poll(AbortSignal.any([visit.signal, polling.signal]), load, (error) => {
      if (!shown || !mayPass(error)) fill(status, !shown && heading("Scope"), failure(error));
    });
  }

  refresh();
  return [status, ...slots];
}

/** @type {View} */
export default {
  path: "scopes/:id",
  title: "Scope",
  allowed: (caller) => may(caller, "scope:read") || may(caller, "approval:read"),
  // An approver may not read the scope, but must be able to take a grant back.
  render: (visit) =>
    may(visit.caller, "scope:read") ? scopePage(visit) : [heading("Scope", shortId(visit.id)), asking(visit), grants(visit)],
};
