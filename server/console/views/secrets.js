// The tenant's and its subjects' secrets, and their use. No value ever comes to the page.

import { call, may } from "../api.js";
import { h } from "../dom.js";
import { listing } from "../listing.js";
import { label, visible } from "../text.js";
import { ago } from "../time.js";
import { dangerButton, empty, heading, link } from "../widgets.js";

/** @import {Secret, View} from "../types.js" */

/** @param {Secret} secret */
const users = ({ name, subject }) => link(`scopes?${new URLSearchParams({ secret: name, ...(subject && { subject }) })}`, "Scopes that have it");

/** @type {View} */
export default {
  path: "secrets",
  title: "Secrets",
  key: "e",
  allowed: (caller) => may(caller, "secret:read"),
  render({ caller, signal }) {
    /** @param {Secret} secret */
    const remove = ({ name, subject }) =>
      (subject !== null || may(caller, "tenant:write")) &&
      dangerButton("Delete", `Delete the secret ${name} of ${subject ? `“${visible(subject)}”` : "the whole tenant"}? This cannot be undone.`, async () => {
        await call(`secrets/${name}`, { method: "DELETE", query: { subject } }).finally(rows.refresh);
        return `Deleted the secret ${name}.`;
      });
    const rows = listing(signal, {
      path: "secrets",
      fillsPage: true,
      none: empty("No secrets yet", "A sandbox can use one, but never read it. Store it with ", h("code", {}, "paddock secret put")),
      columns: {
        Name: (/** @type {Secret} */ secret) => secret.name,
        Subject: (secret) => label(secret.subject),
        "Sent to": ({ hosts, header }) => [h("code", {}, hosts.join(", ")), h("small", {}, `in ${header}`)],
        Stored: (secret) => ago(secret.updated_at),
        "Last used": (secret) => [secret.last_used_at ? ago(secret.last_used_at) : "never", may(caller, "scope:read") && h("small", {}, users(secret))],
        ...(may(caller, "secret:write") && { Action: remove }),
      },
    });
    return [heading("Secrets"), rows.element];
  },
};
