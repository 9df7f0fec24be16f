// The operator's view of the tenants, and their quotas.

import { isOperator } from "../api.js";
import { h } from "../dom.js";
import { filteredListing } from "../filters.js";
import { networkSummary } from "../records.js";
import { ago } from "../time.js";
import { empty, heading } from "../widgets.js";

/** @import {Tenant, View} from "../types.js" */

/** @param {Tenant} tenant */
function quotas({ quotas }) {
  const set = Object.entries(quotas).filter(([, value]) => value !== null);
  const lines = set.map(([name, value]) => h("small", {}, h("code", { class: "id" }, `${name} ${value}`)));
  return h("details", {}, h("summary", {}, `${set.length} set`), lines);
}

/** @type {View} */
export default {
  path: "tenants",
  title: "Tenants",
  key: "t",
  allowed: isOperator,
  render: (visit) => [
    heading("Tenants"),
    ...filteredListing(visit, [{ name: "name", title: "Name" }], {
      path: "tenants",
      none: empty("No tenants yet", "Make one with ", h("code", {}, "paddock tenant create")),
      columns: {
        Name: (/** @type {Tenant} */ tenant) => [tenant.name, h("small", {}, h("code", {}, tenant.id))],
        Isolation: (tenant) => tenant.isolation,
        Profile: (tenant) => tenant.profile,
        Network: (tenant) => networkSummary(tenant.network),
        Quotas: quotas,
        Created: (tenant) => ago(tenant.created_at),
      },
    }),
  ],
};
