// A scope's checkpoints: taking one, going back to one, and deleting one.

import { call, may } from "../api.js";
import { h } from "../dom.js";
import { listing } from "../listing.js";
import { ownerHeaders } from "../owner.js";
import { size } from "../text.js";
import { ago } from "../time.js";
import { actionButton, dangerButton, empty, section, shortId } from "../widgets.js";

/** @import {Checkpoint, ScopeVisit} from "../types.js" */

/** @param {ScopeVisit} visit */
export function checkpoints(visit) {
  const { id, caller, signal } = visit;
  const [restores, writes] = [may(caller, "sandbox:execute"), may(caller, "snapshot:write")];
  /** @type {(path: string, body: object) => Promise<any>} */
  const post = (path, body) =>
    call(`scopes/${id}/${path}`, { method: "POST", body, headers: ownerHeaders(caller, visit.scope), stream: true }).finally(visit.refresh);

  const take = async () => {
    const checkpoint = await post("checkpoints", {});
    rows.reload();
    return `Took checkpoint ${checkpoint.id.slice(0, 8)}.`;
  };

  /** @param {Checkpoint} checkpoint */
  function actions({ id: checkpoint_id, automatic, taken_at }) {
    const when = new Date(taken_at).toLocaleString();
    const name = `checkpoint ${checkpoint_id.slice(0, 8)}`;
    const restore = () => post("restore", { checkpoint_id }).then(() => `Restored ${name}.`);
    const remove = () => call(`checkpoints/${checkpoint_id}`, { method: "DELETE" }).then(() => `Deleted ${name}.`).finally(rows.refresh);
    return h(
      "div",
      { class: "buttons" },
      restores && dangerButton("Go back", `Put all of this scope's files back as they were on ${when}? Changes that no checkpoint has are lost, and the sandbox stops.`, restore),
      writes && !automatic && dangerButton("Remove", `Delete the checkpoint of ${when}? This cannot be undone.`, remove),
    );
  }

  const rows = listing(signal, {
    path: `scopes/${id}/checkpoints`,
    name: "checkpoints",
    limit: 10,
    none: empty("No checkpoints", "A checkpoint has all of the scope's files. One is taken soon after each change."),
    columns: {
      Checkpoint: (/** @type {Checkpoint} */ checkpoint) => shortId(checkpoint.id),
      Kept: (checkpoint) => (checkpoint.automatic ? "automatic, for now" : "until deleted"),
      Size: (checkpoint) => size(checkpoint.size_bytes),
      Taken: (checkpoint) => ago(checkpoint.taken_at),
      ...((restores || writes) && { Action: actions }),
    },
  });
  return section(["Checkpoints", writes && actionButton("Take checkpoint", take)], rows.element);
}
