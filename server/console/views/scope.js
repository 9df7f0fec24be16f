// One scope: its settings, what it is asking for, its grants and its commands.

import { call, may, mayPass } from "../api.js";
import { approvalCards } from "../approval-card.js";
import { fill, h, keyed } from "../dom.js";
import { hostCell } from "../host.js";
import { listing } from "../listing.js";
import { poll } from "../live.js";
import { commandColumns, networkSummary, scopeBadge } from "../records.js";
import { label } from "../text.js";
import { ago, until } from "../time.js";
import { dangerButton, empty, facts, failure, heading, link, loading, section, shortId } from "../widgets.js";

/** @import {Caller, Grant, Scope, Snapshot, View, Visit} from "../types.js" */

/** @param {string[] | undefined} list */
const rules = (list) => !!list?.length && h("code", {}, list.join(", "));

/**
 * @param {Scope} scope
 * @param {Caller} caller
 */
function summary(scope, caller) {
  const { cpus, memory_mb, disk_mb, pids } = scope.limits;
  const audit = may(caller, "audit:read") && link(`audit?scope_id=${scope.id}`, "Audit log of this scope");
  const details = facts({
    Subject: label(scope.subject),
    Image: h("span", { title: scope.image.digest }, `${scope.image.name}, ${scope.profile} profile`),
    Limits: [`${cpus} CPU, ${memory_mb} MiB memory`, h("br"), `${disk_mb} MiB disk, ${pids} processes`],
    "Fork of": scope.from_snapshot && [shortId(scope.from_snapshot), " ", may(caller, "sandbox:execute") && link(`changes/${scope.id}`, "Changes")],
    Created: ago(scope.created_at),
    Expires: scope.expires_at && until(scope.expires_at),
    Network: networkSummary(scope.network),
    Allowed: rules(scope.network.allow),
    Denied: rules(scope.network.deny),
    Id: h("code", {}, scope.id),
  });
  return h("div", {}, heading(label(scope.thread_id), scopeBadge(scope), audit), details);
}

/** @param {Visit} visit */
function grants({ id, caller, signal }) {
  /** @param {Grant} grant */
  const revoke = (grant) =>
    dangerButton("Revoke", `Revoke ${grant.host}:${grant.port} and close its connections?`, async () => {
      await call(`grants/${grant.id}`, { method: "DELETE" });
      rows.reload();
      return `Revoked ${grant.host}.`;
    });
  const rows = listing(signal, {
    path: `scopes/${id}/grants`,
    none: empty("No grants", "This sandbox reaches only what its rules allow."),
    columns: {
      Host: (/** @type {Grant} */ grant) => hostCell(grant),
      Granted: (grant) => ago(grant.created_at),
      Ends: (grant) => (grant.expires_at ? until(grant.expires_at) : "with the scope"),
      ...(may(caller, "grant:revoke") && { Action: revoke }),
    },
  });
  return section("Grants", rows.element);
}

/** @param {Visit} visit */
function commands({ id, signal }) {
  const none = empty("No commands yet", "The sandbox starts with the first one.");
  return section(
    "Commands",
    listing(signal, { path: `scopes/${id}/commands`, limit: 25, none, columns: commandColumns }).element,
  );
}

/** @param {Visit} visit */
function snapshots({ id, caller, signal }) {
  const compare = (/** @type {Snapshot} */ snapshot) => link(`changes/${id}?against=${snapshot.id}`, "Changes since");
  const rows = listing(signal, {
    path: "snapshots",
    query: { scope_id: id },
    limit: 10,
    none: empty("No snapshots", "Take one with ", h("code", {}, "paddock snapshot create"), "."),
    columns: {
      Snapshot: (/** @type {Snapshot} */ snapshot) => shortId(snapshot.id),
      Folder: (snapshot) => label(snapshot.root),
      Entries: (snapshot) => String(snapshot.entries),
      Commit: (snapshot) => label(snapshot.git_revision?.slice(0, 8) ?? null),
      Taken: (snapshot) => ago(snapshot.created_at),
      ...(may(caller, "sandbox:execute") && { Action: compare }),
    },
  });
  return section("Snapshots", rows.element);
}

/** @type {View} */
export default {
  path: "scopes/:id",
  title: "Scope",
  allowed: (caller) => may(caller, "scope:read") || may(caller, "approval:read"),
  render(visit) {
    const asking = approvalCards(visit, (approval) => approval.scope_id === visit.id);
    // An approver may not read the scope, but must be able to take a grant back.
    if (!may(visit.caller, "scope:read")) return [heading("Scope", shortId(visit.id)), asking, grants(visit)];
    const page = h("div", {}, loading());
    const top = h("div");
    const show = keyed(top, (/** @type {Scope} */ scope) => summary(scope, visit.caller));
    const load = async (/** @type {AbortSignal} */ signal) => {
      show([await call(`scopes/${visit.id}`, { signal })]);
      if (top.isConnected) return;
      fill(page, top, asking, may(visit.caller, "approval:read") && grants(visit), commands(visit), snapshots(visit));
    };
    poll(visit.signal, load, (error) => {
      if (!top.isConnected || !mayPass(error)) fill(page, heading("Scope"), failure(error));
    });
    return page;
  },
};
