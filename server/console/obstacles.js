// What a command ran into, which its output may not say: refused connections, limits, and lost processes.

import { h } from "./dom.js";
import { hostName, requestLine } from "./host.js";
import { label } from "./text.js";
import { notice } from "./widgets.js";

/** @import {Command, Refusal} from "./types.js" */

/** @type {Record<string, {brief: string, sentence: string}>} The output's limit is told where the output is. */
const LIMITS = {
  memory: { brief: "out of memory", sentence: "The sandbox ran out of memory, and a process was killed." },
  pids: { brief: "out of processes", sentence: "The sandbox reached its limit of processes and threads, so one could not start." },
  disk: { brief: "disk full", sentence: "The sandbox ran out of disk space." },
};

/** @type {Record<string, string>} */
const REASONS = {
  approval_pending: "nobody had decided",
  denied: "denied",
  recently_denied: "denied a moment before",
  denied_by_rule: "a rule forbids it",
  request_denied: "the request rules do not allow it",
  network_off: "the sandbox has no network",
  record_quota: "the tenant has reached its quota of network records",
  not_allowed: "no rule allows it",
  not_interactive: "no rule allows it, and this command may not ask",
  ip_literal: "it is an address, not a name",
  grant_ended: "its grant expired or was revoked",
};

const LOST_PROCESSES = "The sandbox was restarted before this command. Its files were kept, but its processes were gone.";
const LOST_STATE = "The context's kernel was restarted. Files were kept, but earlier variables were gone.";

/** @param {Command} command */
const limitsOf = ({ limits_hit }) => limits_hit.flatMap((name) => LIMITS[name] ?? []);

/**
 * @param {Refusal} refusal
 * @param {boolean} running
 */
function refusalLine(refusal, running) {
  const { reason, note } = refusal;
  const words = running && reason === "approval_pending" ? "nobody has decided yet" : (REASONS[reason] ?? reason.replaceAll("_", " "));
  return h("li", {}, hostName(refusal), ` · ${words}`, note && [" “", label(note), "”"], requestLine(refusal));
}

/**
 * For the command's own page.
 * @param {Command} command
 */
export function obstacles(command) {
  const refused = command.refusals.map((refusal) => refusalLine(refusal, command.state === "running"));
  return [
    command.restarted && notice("plain", command.context ? LOST_STATE : LOST_PROCESSES),
    ...limitsOf(command).map(({ sentence }) => notice("bad", sentence)),
    refused.length > 0 && h("div", { class: "notice warn" }, h("strong", {}, "Connections that were not made"), h("ul", {}, refused)),
  ].flatMap((note) => note || []);
}

/**
 * The same in a few words, for a table.
 * @param {Command} command
 */
export function briefObstacles(command) {
  const asking = command.refusals.filter(({ reason }) => reason === "approval_pending" && command.state === "running").length;
  const refused = command.refusals.length - asking;
  const [noun, outcome] = command.refusals.some(({ method }) => method) ? ["request", "refused"] : ["host", "not reached"];
  const words = [
    ...limitsOf(command).map(({ brief }) => !(command.oom_killed && brief === LIMITS.memory.brief) && brief),
    command.truncated && "output cut",
    asking > 0 && "asks for approval",
    refused > 0 && `${refused} ${noun}${refused === 1 ? "" : "s"} ${outcome}`,
    command.restarted && "after a restart",
  ].filter(Boolean);
  return words.length > 0 && h("small", {}, words.join(", "));
}
