// The tenant's webhooks, and one's attempts.

import { call, may } from "../api.js";
import { h } from "../dom.js";
import { listing } from "../listing.js";
import { visible } from "../text.js";
import { ago } from "../time.js";
import { actionButton, badge, dangerButton, empty, heading, link, shortId } from "../widgets.js";

/** @import {Delivery, View, Webhook} from "../types.js" */

/** @type {Record<string, string>} */
const DISABLED = { asked: "by an admin", failing: "it kept failing", gone: "it answered 410", expired: "it expired with its key" };

/** @param {string} code */
const plain = (code) => code.replaceAll("_", " ");

/** @param {Webhook} webhook */
function state({ disabled_reason, failing_since, last_error }) {
  if (disabled_reason) return [badge("disabled", "bad"), h("small", {}, DISABLED[disabled_reason])];
  return failing_since ? [badge("failing", "warn"), h("small", {}, `${plain(last_error ?? "")}, first `, ago(failing_since))] : badge("enabled", "good");
}

/** @type {View} */
export const webhooks = {
  path: "webhooks",
  title: "Webhooks",
  key: "h",
  allowed: (caller) => may(caller, "webhook:write"),
  render({ signal }) {
    /** @param {Webhook} webhook */
    function actions({ id, url, enabled, failing_since }) {
      /** @type {(options: object, said: string) => () => Promise<string>} */
      const change = (options, said) => () => call(`webhooks/${id}`, options).then(() => said).finally(rows.refresh);
      const enable = change({ method: "PATCH", body: { enabled: true } }, "It will be tried now.");
      return h(
        "div",
        { class: "buttons" },
        (!enabled || failing_since !== null) && actionButton(enabled ? "Try now" : "Enable", enable),
        dangerButton("Delete", `Delete the webhook to ${visible(url)}? This cannot be undone.`, change({ method: "DELETE" }, "Deleted the webhook.")),
      );
    }
    const rows = listing(signal, {
      path: "webhooks",
      none: empty("No webhooks yet", "One posts the tenant's events to your service. Make it with ", h("code", {}, "paddock webhook create")),
      columns: {
        URL: (/** @type {Webhook} */ { id, url }) => link(`webhooks/${id}`, visible(url)),
        Events: ({ types }) => h("code", {}, types.join(", ")),
        State: state,
        "Last delivery": ({ last_delivered_at }) => (last_delivered_at ? ago(last_delivered_at) : "never"),
        Action: actions,
      },
    });
    return [heading("Webhooks"), rows.element];
  },
};

/** @type {View} */
export const deliveries = {
  path: "webhooks/:id",
  title: "Deliveries",
  allowed: (caller) => may(caller, "webhook:write"),
  render({ id, signal }) {
    const rows = listing(signal, {
      path: `webhooks/${id}/deliveries`,
      fillsPage: true,
      none: empty("Nothing has been sent yet"),
      columns: {
        Event: (/** @type {Delivery} */ { type, event_id }) => [type, h("small", {}, event_id)],
        Outcome: ({ error, status }) => [error ? badge(plain(error), "bad") : badge("delivered", "good"), status !== null && h("small", {}, `status ${status}`)],
        Attempt: ({ attempt }) => String(attempt),
        Took: ({ seconds }) => `${seconds} s`,
        Sent: ({ attempted_at }) => ago(attempted_at),
      },
    });
    return [heading("Deliveries", shortId(id)), rows.element];
  },
};
