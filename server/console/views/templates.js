// The tenant's templates, a row for each version.

import { call, may } from "../api.js";
import { h } from "../dom.js";
import { listing } from "../listing.js";
import { networkSummary } from "../records.js";
import { label, size, visible } from "../text.js";
import { ago } from "../time.js";
import { badge, dangerButton, empty, heading, link } from "../widgets.js";

/** @import {Template, View} from "../types.js" */

/** @type {View} */
export default {
  path: "templates",
  title: "Templates",
  key: "m",
  allowed: (caller) => may(caller, "scope:read"),
  render({ caller, signal }) {
    /** @param {Template} template */
    function remove({ id, name, version, subject }) {
      const which = `${visible(name)}@${version}`;
      const work = async () => {
        await call(`templates/${id}`, { method: "DELETE" });
        rows.reload();
        return `Deleted ${which}.`;
      };
      const question = `Delete ${which}? No scope can start from it afterwards. Those that did go on.`;
      return (subject || !caller.subject) && dangerButton("Delete", question, work);
    }

    const rows = listing(signal, {
      path: "templates",
      fillsPage: true,
      none: empty("No templates yet", "Prepare a sandbox once, and start any number from it. Try ", h("code", {}, "paddock template build")),
      columns: {
        Template: (/** @type {Template} */ { name, version }) => link(`scopes?template=${name}`, label(`${name}@${version}`)),
        Subject: (template) => label(template.subject),
        Image: (template) => template.image.name,
        Files: (template) => [`${size(template.size_bytes)} `, template.fetched && badge("fetched", "good")],
        Network: (template) => networkSummary(template.network),
        Services: (template) => label(template.services.join(", ") || null),
        Made: (template) => ago(template.created_at),
        ...(may(caller, "template:write") && !caller.scope_id && { Action: remove }),
      },
    });
    return [heading("Templates"), rows.element];
  },
};
