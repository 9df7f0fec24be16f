// A scope's services: how each is doing, the way to its output, and deleting one.

import { call, may } from "../api.js";
import { h } from "../dom.js";
import { listing } from "../listing.js";
import { ownerHeaders } from "../owner.js";
import { commandLine, label, visible } from "../text.js";
import { badge, dangerButton, empty, link, section } from "../widgets.js";

/** @import {ScopeVisit, Service} from "../types.js" */

const TONES = /** @type {const} */ ({ starting: "busy", running: "good", ready: "good", restarting: "bad", stopped: "plain" });

/** @param {Service} service */
function condition({ state, restarts }) {
  return [badge(state, TONES[state]), restarts > 0 && h("small", {}, `${restarts} ${restarts === 1 ? "restart" : "restarts"}`)];
}

/** @param {ScopeVisit} visit */
export function services(visit) {
  const { id, caller, signal } = visit;
  const executes = may(caller, "sandbox:execute");

  /** @param {Service} service */
  const remove = ({ name }) =>
    dangerButton("Delete service", `Delete the service “${visible(name)}”? It is killed, and does not start again.`, async () => {
      const headers = ownerHeaders(caller, visit.scope);
      await call(`scopes/${id}/services/${encodeURIComponent(name)}`, { method: "DELETE", headers, stream: true }).finally(rows.refresh);
      return `Deleted the service ${name}.`;
    });

  const rows = listing(signal, {
    path: `scopes/${id}/services`,
    name: "services",
    none: empty("No services", "A service runs whenever its sandbox does. Add one with ", h("code", {}, "paddock service put")),
    columns: {
      Service: (/** @type {Service} */ { name, port }) => [label(name), port !== null && h("small", {}, `port ${port}`)],
      Command: (service) => commandLine(service.command),
      State: condition,
      "Latest run": ({ command_id }) => (command_id ? link(`commands/${command_id}`, executes ? "Output" : "Details") : label(null)),
      ...(executes && { Action: remove }),
    },
  });
  return section("Services", rows.element);
}
