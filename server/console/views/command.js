// One command, with its output as it is written and the approvals that hold it up.

import { call, may, mayPass } from "../api.js";
import { approvalCards } from "../approval-card.js";
import { fill, h, keyed } from "../dom.js";
import { follow, poll } from "../live.js";
import { outputPane } from "../output.js";
import { commandBadge, commandTime } from "../records.js";
import { commandBlock, label } from "../text.js";
import { exact } from "../time.js";
import { dangerButton, empty, facts, failure, heading, link, loading, section, shortId } from "../widgets.js";

/** @import {Caller, Command, View} from "../types.js" */

/** @param {Command} command */
function cancelButton({ id }) {
  return dangerButton("Cancel command", "Kill this command and everything that it started?", async () => {
    await call(`commands/${id}/cancel`, { method: "POST" });
    return "Cancelled the command.";
  });
}

/**
 * @param {Command} command
 * @param {Caller} caller
 */
function summary(command, caller) {
  const running = command.state === "running";
  const warning = (/** @type {string} */ text) => h("p", { class: "notice warn" }, text);
  return h(
    "div",
    { class: "stack" },
    heading("Command", commandBadge(command), running && may(caller, "sandbox:execute") && cancelButton(command)),
    commandBlock(command.command),
    facts({
      Subject: label(command.subject),
      Scope: link(`scopes/${command.scope_id}`, shortId(command.scope_id)),
      Started: exact(command.started_at),
      [running ? "Running for" : "Took"]: commandTime(command),
    }),
    command.error && h("p", { class: "notice bad" }, label(command.error)),
    command.state === "lost" && warning("Its sandbox died, so the outcome is unknown."),
    command.truncated && warning("The output passed its limit, and the middle was dropped."),
    command.output_pruned && warning("The output was removed, for its age or to keep within the tenant's quota."),
  );
}

/** @type {View} */
export default {
  path: "commands/:id",
  title: "Command",
  allowed: (caller) => may(caller, "scope:read"),
  render(visit) {
    const { id, caller, signal } = visit;
    const page = h("div", {}, loading());
    const top = h("div");
    const showSummary = keyed(top, (/** @type {Command} */ command) => summary(command, caller));
    const asking = approvalCards(visit, (approval) => approval.command_id === id);
    const output = may(caller, "sandbox:execute") ? outputPane() : null;
    const withheld = empty("This key may not read output", "That needs the action ", h("code", {}, "sandbox:execute"));

    /** @param {Command} command */
    function show(command) {
      showSummary([command]);
      if (!top.isConnected) fill(page, top, asking, section("Output", output?.element ?? withheld));
    }

    /** @param {unknown} error */
    function failed(error) {
      if (!top.isConnected || !mayPass(error)) fill(page, heading("Command"), failure(error));
    }

    /** @type {(type: string, data: any) => void} */
    const deliver = (type, data) => {
      if (type === "start" || type === "exit") show(data);
      if (type === "stdout" || type === "stderr") output?.write(type, data.data);
      if (type === "exit") output?.end();
    };

    if (output) follow(`commands/${id}/events`, signal, deliver, failed);
    else poll(signal, async (turn) => show(await call(`commands/${id}`, { signal: turn })), failed);
    return page;
  },
};
