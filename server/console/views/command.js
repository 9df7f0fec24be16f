// One command, with its output as it is written and the approvals that hold it up.

import { call, may, mayPass, request } from "../api.js";
import { approvalCards } from "../approval-list.js";
import { resultsPane } from "../cell-results.js";
import { fill, h, keyed } from "../dom.js";
import { follow, poll } from "../live.js";
import { obstacles } from "../obstacles.js";
import { outputPane } from "../output.js";
import { commandBadge, commandTime, findScope, scopeLink } from "../records.js";
import { commandBlock, label } from "../text.js";
import { exact } from "../time.js";
import { actionButton, dangerButton, empty, facts, failure, heading, loading, notice, saveFile, section } from "../widgets.js";

/** @import {Caller, Command, Page, Scope, View} from "../types.js" */

/** @param {Command} command */
function cancelButton({ id, service, context }) {
  const kill = `Kill this command and everything that it started?${service ? " Its service then starts it again." : ""}`;
  const question = context ? "Interrupt this cell? Its context keeps its variables." : kill;
  return dangerButton("Cancel command", question, async () => {
    /** @type {Command} */
    const command = await call(`commands/${id}/cancel`, { method: "POST", stream: true });
    if (command.state === "cancelled") return "Cancelled the command.";
    if (command.state === "running")
      return ["warn", "Not cancelled yet: its worker has not answered. It will cancel the command when it is back."];
    return ["warn", `Nothing was cancelled. The command had already ended: ${commandBadge(command).textContent}.`];
  });
}

/** @param {string} id */
function downloadButton(id) {
  return actionButton("Download", async () => {
    const response = await request(`commands/${id}/output`, { stream: true });
    const output = await response.blob().catch(() => Promise.reject(new Error("The download broke off. Try again.")));
    saveFile(`command-${id.slice(0, 8)}.log`, output);
    return "Downloaded the output.";
  });
}

/** @typedef {{command: Command, thread?: string, workerDown?: boolean}} Shown */

/**
 * @param {Shown} shown
 * @param {Caller} caller
 */
function summary({ command, thread, workerDown }, caller) {
  const running = command.state === "running";
  return h(
    "div",
    { class: "stack" },
    heading("Command", commandBadge(command), running && may(caller, "sandbox:execute") && cancelButton(command)),
    commandBlock(command.command),
    facts({
      Thread: scopeLink(command.scope_id, thread),
      Subject: label(command.subject),
      Service: command.service && label(command.service),
      Context: command.context && [label(command.context), h("small", {}, command.language ?? "")],
      Started: exact(command.started_at),
      [running ? "Running for" : "Took"]: commandTime(command),
    }),
    command.error && notice("bad", label(command.error)),
    running && workerDown && notice("bad", "Its worker is down, so nothing more is heard of it until that is back."),
    running && command.output_capped && notice("warn", "It is still running, but its output has passed the limit. The last of it will be shown when it ends."),
    command.state === "lost" && notice("warn", "Its sandbox died, so the outcome is unknown."),
    command.truncated && notice("warn", command.service ? "A service keeps its latest output, and some was dropped." : "The output passed its limit, and the middle was dropped."),
    command.output_pruned && notice("warn", "The output was removed, for its age or to keep within the tenant's quota."),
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
    const showSummary = keyed(top, (/** @type {Shown} */ shown) => summary(shown, caller));
    // Below the cards, which must not move when a refusal is added.
    const troubles = h("div", { class: "stack obstacles" });
    const showObstacles = keyed(troubles, (/** @type {HTMLElement} */ note) => note, (note) => String(note.textContent));
    const asking = approvalCards(visit, (approval) =>
      [approval, ...approval.other_commands].some((asker) => asker.command_id === id),
    );
    const output = may(caller, "sandbox:execute") ? outputPane() : null;
    const results = resultsPane();
    const withheld = empty("This key may not read output", "That needs the action ", h("code", {}, "sandbox:execute"));

    const download = downloadButton(id);
    /** @type {Command} */
    let latest;
    /** @type {Scope | undefined} */
    let scope;

    /** @param {AbortSignal} turn */
    async function loadRest(turn) {
      if (scope && latest.state !== "running") return;
      scope = await findScope(latest.scope_id, turn);
      show(latest);
      // Refusals are no events of the stream. The list has them too, and does not bring the output along.
      /** @type {Page<Command>} */
      const { items } = await call("commands", { query: { scope_id: scope.id, state: "running", limit: 200 }, signal: turn });
      const now = items.find((command) => command.id === id);
      if (now && latest.state === "running") show({ ...latest, refusals: now.refusals });
    }

    /** @param {Command} command */
    function show(command) {
      const first = !latest;
      latest = command;
      showSummary([{ command, thread: scope?.thread_id, workerDown: scope?.worker_down }]);
      showObstacles(obstacles(command));
      download.hidden = !output || !!command.output_pruned;
      if (!top.isConnected) fill(page, top, asking, troubles, section(["Output", download], output?.element ?? withheld), results.element);
      // Without its scope the page lacks only the thread's name.
      if (first) poll(signal, loadRest, () => {});
    }

    /** @param {unknown} error */
    function failed(error) {
      if (!top.isConnected) fill(page, heading("Command"), failure(error));
      else if (!mayPass(error)) page.prepend(failure(error));
    }

    /** @type {(type: string, data: any) => void} */
    const deliver = (type, data) => {
      if (type === "start" || type === "exit") show(data);
      if (type === "stdout" || type === "stderr") output?.write(type, data.data);
      if (type === "result" || type === "exception") results[type](data);
      if (type === "capped") {
        output?.capped(!!latest.service);
        show({ ...latest, output_capped: !latest.service });
      }
      if (type === "exit") output?.end(data.truncated);
    };

    if (output) follow(`commands/${id}/events`, signal, deliver, failed);
    else poll(signal, async (turn) => show(await call(`commands/${id}`, { signal: turn })), failed);
    return page;
  },
};
