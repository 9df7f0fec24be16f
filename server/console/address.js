// The query in the address, where a view keeps its filters and pages so that Back, a reload and a link keep them.

export const addressQuery = () => new URLSearchParams(/\?(.*)/s.exec(location.hash)?.[1]);

/**
 * The address of this view with another query.
 * @param {URLSearchParams} query
 */
export const addressWith = (query) => location.hash.split("?")[0] + (query.size ? `?${query}` : "");

/**
 * Keeps a list's page in one parameter of the address, as the cursor of each page after the first.
 * @param {string} name
 * @param {string[]} cursors
 * @param {"pushState" | "replaceState"} how
 */
export function keepPage(name, cursors, how) {
  const query = addressQuery();
  query.delete(name);
  for (const cursor of cursors) query.append(name, cursor);
  history[how](null, "", addressWith(query));
}
