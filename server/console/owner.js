// Acting on a scope as its primary owner.

/** @import {Caller, Scope} from "./types.js" */

/**
 * The headers that `required` isolation asks for. A key that has an owner acts as that one.
 * @param {Caller} caller
 * @param {Scope} scope
 * @returns {Record<string, string>}
 */
export function ownerHeaders(caller, scope) {
  if (caller.owner_id) return {};
  // fetch sends each character of a header as one byte.
  const thread = String.fromCharCode(...new TextEncoder().encode(scope.primary_thread_id));
  return { "Paddock-Owner": scope.primary_owner_id, "Paddock-Thread": thread };
}
