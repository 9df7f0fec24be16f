// The top of a scope's page: its state and settings, and the buttons that stop, pause, resume, recover, grow and delete it.

import { call, may } from "../api.js";
import { h, keyed } from "../dom.js";
import { ownerHeaders } from "../owner.js";
import { scopeBadge } from "../records.js";
import { label, visible } from "../text.js";
import { ago, until } from "../time.js";
import { actionButton, dangerButton, facts, heading, link, notice, shortId } from "../widgets.js";

/** @import {Scope, ScopeVisit} from "../types.js" */

/**
 * @param {ScopeVisit} visit
 * @param {Scope} scope
 */
function buttons(visit, scope) {
  const { refresh } = visit;
  const { id, thread_id, paused, sandbox } = scope;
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
    growButton(visit, scope),
    dangerButton("Delete", `Delete ${name} and all its files? This cannot be undone. Its snapshots and history stay.`, order("DELETE", "", "Deleted the scope.")),
  );
}

/**
 * @param {ScopeVisit} visit
 * @param {Scope} scope
 */
function recoverButton(visit, { id, thread_id, checkpoint }) {
  const back = checkpoint
    ? `It goes back to its checkpoint of ${new Date(checkpoint.taken_at).toLocaleString()}, or to a later snapshot of its workspace.`
    : "It has no checkpoint, so it starts empty unless its workspace has a snapshot.";
  const recover = async () => {
    const request = { method: "POST", body: { empty: !checkpoint }, headers: ownerHeaders(visit.caller, visit.scope) };
    const { lost_since, memories_lost } = await call(`scopes/${id}/recover`, request).finally(visit.refresh);
    const files = lost_since ? `What was written since ${new Date(lost_since).toLocaleString()} may be missing.` : "None of its files were lost.";
    return `Recovered the scope. ${files}${memories_lost ? " Its memories went back to their last checkpoint." : ""}`;
  };
  return dangerButton("Recover", `Give up the changes to “${visible(thread_id)}” that only its worker has? ${back}`, recover);
}

/**
 * @param {ScopeVisit} visit
 * @param {Scope} scope
 */
function condition(visit, scope) {
  const { state, paused, worker_down, sandbox, checkpoint, save_error } = scope;
  if (state === "deleting" && worker_down)
    return notice("warn", "This scope was deleted. Its worker is down, and removes its files when it is back.");
  if (visit.deleted) return notice("plain", "This scope was deleted, and its files with it. What happened in it is below.");
  if (worker_down && checkpoint?.current)
    return notice("warn", h("strong", {}, "This scope's worker is down. "), "All of the scope is saved, so its next use wakes it on another worker.");
  if (worker_down)
    return notice(
      "bad",
      h("strong", {}, "This scope's worker is down. "),
      "Nothing can start in it, and running commands cannot be heard from, until the worker is back. If it is gone for good, ",
      "a recovery brings the scope up on another, without its unsaved changes. ",
      may(visit.caller, "scope:write") && recoverButton(visit, scope),
    );
  if (save_error) return notice("bad", h("strong", {}, "This scope is not being saved. "), label(save_error.detail), " It first failed ", ago(save_error.since), ".");
  return sandbox.asleep && notice("plain", `Its processes are frozen, services too. They go on when it is ${paused ? "resumed" : "next used"}.`);
}

/** @param {Scope} scope */
function saved({ checkpoint }) {
  if (!checkpoint) return "not yet";
  return [ago(checkpoint.taken_at), checkpoint.current ? ", unchanged since" : ", may have changed since"];
}

/**
 * @param {ScopeVisit} visit
 * @param {Scope} scope
 */
function growButton({ refresh }, { id, limits }) {
  /** @returns {Promise<string | ["plain" | "bad", string]>} */
  const grow = async () => {
    const typed = prompt("How many MiB should the disk have? It cannot shrink again, and its sandbox restarts.", String(2 * limits.disk_mb))?.trim();
    if (!typed) return ["plain", "The disk keeps its size."];
    if (!/^\d{1,9}$/.test(typed)) return ["bad", "Give the size as a whole number of MiB."];
    await call(`scopes/${id}`, { method: "PATCH", body: { limits: { disk_mb: Number(typed) } } }).finally(refresh);
    return `The disk has ${Number(typed)} MiB from its next start.`;
  };
  return actionButton("Grow disk", grow);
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
    Secrets: scope.secrets.length > 0 && scope.secrets.join(", "),
    Template: scope.template && [label(`${scope.template.name}@${scope.template.version}`), " ", !scope.from_snapshot && changes],
    "Fork of": scope.from_snapshot && [shortId(scope.from_snapshot), " ", changes],
    Saved: !deleted && saved(scope),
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
