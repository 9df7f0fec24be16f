// The top of a scope's page: its state and settings, and the buttons that stop, pause, resume and delete it.

import { call, may } from "../api.js";
import { h, keyed } from "../dom.js";
import { scopeBadge } from "../records.js";
import { label, visible } from "../text.js";
import { ago, until } from "../time.js";
import { actionButton, dangerButton, facts, heading, link, notice, shortId } from "../widgets.js";

/** @import {Scope, ScopeVisit} from "../types.js" */

/**
 * @param {ScopeVisit} visit
 * @param {Scope} scope
 */
function buttons({ refresh }, { id, thread_id, paused, sandbox }) {
  /** @type {(method: string, path: string, done: string) => () => Promise<string>} */
  const order = (method, path, done) => () =>
    call(`scopes/${id}${path}`, { method, stream: true }).then(() => done).finally(refresh);
  const name = `“${visible(thread_id)}”`;
  const ends = "Its commands and processes end, and its files stay.";
  return h(
    "div",
    { class: "buttons" },
    sandbox.state !== "stopped" &&
      actionButton("Stop", order("POST", "/stop", "Stopped the sandbox. The next command starts it again."), `Stop the sandbox of ${name}? ${ends}`),
    paused
      ? actionButton("Resume", order("POST", "/resume", "Resumed the scope."))
      : actionButton("Pause", order("POST", "/pause", "Paused the scope."), `Pause ${name}? ${ends} Nothing runs in it until it is resumed.`),
    dangerButton("Delete", `Delete ${name} and all its files? This cannot be undone. Its snapshots and history stay.`, order("DELETE", "", "Deleted the scope.")),
  );
}

/**
 * @param {ScopeVisit} visit
 * @param {Scope} scope
 */
function condition({ deleted }, { state, paused, worker_down, sandbox }) {
  if (state === "deleting" && worker_down)
    return notice("warn", "This scope was deleted. Its worker is down, and removes its files when it is back.");
  if (deleted) return notice("plain", "This scope was deleted, and its files with it. What happened in it is below.");
  if (sandbox.asleep && !worker_down)
    return notice("plain", `Its processes are frozen, services too. They go on when it is ${paused ? "resumed" : "next used"}.`);
  return (
    worker_down &&
    notice(
      "bad",
      h("strong", {}, "This scope's worker is down. "),
      "Nothing can start in it, and running commands cannot be heard from, until the worker is back. If it is gone for good, ",
      h("code", {}, "paddock scope recover"),
      " brings the scope up on another.",
    )
  );
}

/**
 * @param {ScopeVisit} visit
 * @param {Scope} scope
 */
function details({ caller, deleted }, scope) {
  const { cpus, memory_mb, disk_mb, pids } = scope.limits;
  const changes = !deleted && may(caller, "sandbox:execute") && link(`changes/${scope.id}`, "Changes");
  return facts({
    Subject: label(scope.subject),
    Image: h("span", { title: scope.image.digest }, `${scope.image.name}, ${scope.profile} profile`),
    Limits: [`${cpus} CPU, ${memory_mb} MiB memory`, h("br"), `${disk_mb} MiB disk, ${pids} processes`],
    "Fork of": scope.from_snapshot && [shortId(scope.from_snapshot), " ", changes],
    Created: ago(scope.created_at),
    Expires: !deleted && scope.expires_at && until(scope.expires_at),
    Id: h("code", {}, scope.id),
    Audit: may(caller, "audit:read") && link(`audit?scope_id=${scope.id}`, "Audit log of this scope"),
  });
}

/** @param {ScopeVisit} visit */
export function summary(visit) {
  const element = h("div");
  const acts = !visit.deleted && may(visit.caller, "scope:write");
  const show = keyed(element, (/** @type {Scope} */ scope) =>
    h("div", { class: "stack" }, heading(label(scope.thread_id), scopeBadge(scope), acts && buttons(visit, scope)), condition(visit, scope), details(visit, scope)),
  );
  visit.watch((scope) => show([scope]));
  return element;
}
