// How scopes, commands and network policies look, wherever they appear.

import { Problem, call } from "./api.js";
import { h } from "./dom.js";
import { briefObstacles } from "./obstacles.js";
import { commandLine, label } from "./text.js";
import { ago, duration, relative } from "./time.js";
import { badge, link, shortId } from "./widgets.js";

/** @import {Command, Network, Scope} from "./types.js" */

/**
 * Reads a scope from the list, which unlike its own route also has a deleted one.
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<Scope>}
 */
export async function findScope(id, signal) {
  const [scope] = (await call("scopes", { query: { scope_id: id }, signal })).items;
  if (!scope) throw new Problem(404, "There is no such scope, or this key may not see it.");
  return scope;
}

/**
 * A link to a scope, by its thread's name where that is known.
 * @param {string} id
 * @param {string | null | undefined} thread
 */
export const scopeLink = (id, thread) => link(`scopes/${id}`, thread ? label(thread) : shortId(id));

/** @param {Scope} scope */
export function scopeBadge({ state, paused, worker_down, sandbox }) {
  if (state !== "active") return badge(state, state === "provisioning" ? "busy" : "bad");
  if (worker_down) return badge("worker down", "bad");
  if (paused) return badge(sandbox.asleep ? "paused, asleep" : "paused", "plain");
  if (sandbox.asleep) return badge("asleep", "plain");
  return badge(sandbox.state, sandbox.state === "running" ? "good" : sandbox.state === "parked" ? "busy" : "plain");
}

/** @param {Network} network */
export function networkSummary({ mode, approval }) {
  if (mode === "allowlist") return approval === "deny" ? "allowlist only" : "allowlist, else ask";
  return mode === "open" ? "any public host" : "none";
}

/** @param {Command} command */
export function commandBadge({ state, exit_code, oom_killed }) {
  if (state === "running") return badge(state, "busy");
  if (oom_killed) return badge("out of memory", "bad");
  if (state === "exited") return badge(`exit ${exit_code}`, exit_code ? "bad" : "good");
  return badge(state.replace("_", " "), state === "cancelled" ? "plain" : "bad");
}

/** @param {Command} command */
export function commandTime({ started_at, finished_at }) {
  if (!finished_at) return relative(started_at, (left) => duration(-left));
  const milliseconds = Date.parse(finished_at) - Date.parse(started_at);
  return h("time", {}, milliseconds < 2000 ? `${milliseconds} ms` : duration(milliseconds / 1000));
}

export const commandColumns = {
  Command: (/** @type {Command} */ command) => [
    link(`commands/${command.id}`, command.command ? commandLine(command.command) : label(null)),
    command.service && h("small", {}, "service ", label(command.service)),
    briefObstacles(command),
  ],
  State: commandBadge,
  Started: (/** @type {Command} */ command) => ago(command.started_at),
  Took: commandTime,
};
