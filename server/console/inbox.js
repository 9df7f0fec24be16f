// Follows the pending approvals for as long as someone is signed in, whichever view is open.

import { request } from "./api.js";
import { repeat } from "./live.js";

/** @import {Approval, Page} from "./types.js" */

const LIMIT = 200;
const WAIT_SECONDS = 25;
const HIDDEN_REST_SECONDS = 3;

/** @type {Set<string>} Decided here. An answer that was already on its way may still list them. */
const decided = new Set();
const changes = new EventTarget();

export const inbox = {
  /** @type {Approval[] | null} Oldest first, so that a new one moves none of the others. Null until loaded. */
  pending: null,
  /** Whether older ones wait beyond the limit. */
  more: false,
  /** @type {unknown} */
  error: null,
};

/** @param {Partial<typeof inbox>} fields */
function update(fields) {
  Object.assign(inbox, fields);
  changes.dispatchEvent(new Event("change"));
}

/**
 * Calls the listener now, and at each change.
 * @param {AbortSignal} signal
 * @param {() => void} listener
 */
export function onInbox(signal, listener) {
  changes.addEventListener("change", listener, { signal });
  listener();
}

/**
 * Drops an approval that was just decided here, without waiting to be told.
 * @param {string} id
 */
export function dropFromInbox(id) {
  decided.add(id);
  update({ pending: inbox.pending?.filter((approval) => approval.id !== id) });
}

/** @param {AbortSignal} signal */
export function watchInbox(signal) {
  let etag = "";
  const step = async (/** @type {AbortSignal} */ turn) => {
    const wait = etag && !document.hidden ? WAIT_SECONDS : 0;
    const query = { state: "pending", limit: LIMIT, wait };
    const response = await request("approvals", {
      query,
      headers: etag ? { "If-None-Match": etag } : {},
      signal: turn,
    });
    if (response.status !== 304) {
      /** @type {Page<Approval>} */
      const page = await response.json();
      etag = response.headers.get("ETag") ?? "";
      const pending = page.items.filter(({ id, state }) => state === "pending" && !decided.has(id)).reverse();
      update({ pending, more: page.next !== null, error: null });
    }
    return document.hidden || !etag ? HIDDEN_REST_SECONDS : 0.1;
  };
  signal.addEventListener("abort", () => update({ pending: null, more: false, error: null }));
  const failed = (/** @type {unknown} */ error) => {
    // The next call must answer at once, to show that the server is back.
    etag = "";
    update({ error });
  };
  // Even a refusal may pass: an admin may give the role its action back.
  repeat(signal, step, failed, () => true);
}
