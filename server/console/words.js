// The API's refusals are written for programmers. These are the same in the words of this page.

/** @type {Record<string, string>} */
const BY_CODE = {
  scope_deleted: "The scope was deleted.",
  scope_paused: "The scope is paused. Resume it first.",
  revision_mismatch: "Someone changed the scope a moment ago. Try again.",
  stale_owner: "The scope has passed to another owner. Reload the page, and try again.",
  scope_required: "This tenant requires a private scope for each thread, so the shared one cannot be used.",
};

/** @type {[RegExp, string][]} */
const BY_DETAIL = [
  [/^"after" .*/s, "This link names a page that does not exist. Go back to the first page."],
  [/^"against" .*/s, "This link does not name a snapshot."],
  [/^The scope is not a fork.*/s, "This scope is not a fork. On its page, choose “Changes since” beside a snapshot."],
  [/^The patch is over.*/s, "This change is too large to show."],
  [/ too large for a patch\..*/s, " too large to show."],
  [/^"exclude[^"]*" has more than (\d+) items/, "At most $1 patterns can be left out"],
  [/^"exclude[^"]*"/, "A pattern"],
  [/^"network\.requests\[\d+\]\.(\w+)[^"]*"/, "A request rule's $1"],
  [/^"network[^"]*" is not a rule: /, ""],
  [/ must match .*/s, " has a character that it cannot have."],
  [/ must be a UUID/, " is not an id"],
  [/ must be an RFC 3339 time.*/s, " is not a time."],
  [/ must be of type .*/s, " is not a value of the right kind."],
];

/**
 * @param {string} code
 * @param {string} detail
 */
export function plainWords(code, detail) {
  const text = BY_CODE[code] ?? BY_DETAIL.reduce((text, [pattern, words]) => text.replace(pattern, words), detail);
  // A refusal of a value starts with its member's name, such as "network.hold_seconds".
  return text.replace(/^"(?:\w+\.)*(\w+)(?:\[\d+\])?"/, (_, name) => name.replace(/_id$|_prefix$/, "").replaceAll("_", " "));
}
