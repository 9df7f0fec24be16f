// A scope's snapshots: taking one, comparing with one, and going back to one.

import { call, may } from "../api.js";
import { h } from "../dom.js";
import { listing } from "../listing.js";
import { ownerHeaders } from "../owner.js";
import { label, visible } from "../text.js";
import { ago } from "../time.js";
import { actionButton, dangerButton, empty, link, section, shortId } from "../widgets.js";

/** @import {ScopeVisit, Snapshot} from "../types.js" */

/** @param {ScopeVisit} visit */
export function snapshots(visit) {
  const { id, caller, deleted, signal } = visit;
  /** @type {(path: string, body: object) => Promise<any>} */
  const job = (path, body) =>
    call(`scopes/${id}/${path}`, { method: "POST", body, headers: ownerHeaders(caller, visit.scope), stream: true });

  const take = async () => {
    const snapshot = await job("snapshots", {});
    rows.reload();
    return `Took snapshot ${snapshot.id.slice(0, 8)}.`;
  };

  /** @param {Snapshot} snapshot */
  function actions({ id: snapshot_id, root, created_at }) {
    const when = new Date(created_at).toLocaleString();
    const question = `Put ${visible(root)} back as it was on ${when}? All later changes in it are lost, and the sandbox stops.`;
    const restore = async () => {
      await job("restore", { snapshot_id }).finally(visit.refresh);
      return `Restored snapshot ${snapshot_id.slice(0, 8)}.`;
    };
    return h("div", { class: "buttons" }, link(`changes/${id}?against=${snapshot_id}`, "Changes since"), dangerButton("Restore", question, restore));
  }

  const rows = listing(signal, {
    path: "snapshots",
    name: "snapshots",
    query: { scope_id: id },
    limit: 10,
    none: empty("No snapshots", !deleted && "A snapshot keeps the workspace as it is, to compare with or go back to."),
    columns: {
      Snapshot: (/** @type {Snapshot} */ snapshot) => shortId(snapshot.id),
      Folder: (snapshot) => label(snapshot.root),
      Entries: (snapshot) => snapshot.entries.toLocaleString("en"),
      Commit: (snapshot) => label(snapshot.git_revision?.slice(0, 8) ?? null),
      Taken: (snapshot) => ago(snapshot.created_at),
      ...(!deleted && may(caller, "sandbox:execute") && { Action: actions }),
    },
  });
  return section(["Snapshots", !deleted && may(caller, "snapshot:write") && actionButton("Take snapshot", take)], rows.element);
}
