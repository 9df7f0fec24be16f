// What the tenant's sandboxes have used in 30 days: a chart for each measure, and a row for each subject.

import { call, may } from "../api.js";
import { amount, chart } from "../chart.js";
import { fill, h } from "../dom.js";
import { listing } from "../listing.js";
import { poll } from "../live.js";
import { label, size } from "../text.js";
import { empty, failure, heading, loading, section } from "../widgets.js";

/** @import {Usage, View} from "../types.js" */

const DAY = 86_400_000;
const DAYS = 30;
const REFRESH_SECONDS = 60; // a month's sums are costly, and change slowly

/** @param {number} seconds */
const time = (seconds) => (seconds < 3600 ? `${amount(seconds)} s` : `${amount(seconds / 3600)} h`);

/** @type {Record<string, {of: (usage: Usage) => number, words: (value: number) => string, isLevel?: boolean}>} */
const MEASURES = {
  CPU: { of: (usage) => usage.cpu_seconds, words: time },
  Memory: { of: (usage) => usage.memory_mb_seconds, words: (value) => `${amount(value / 1024 / 3600)} GiB·h` },
  Awake: { of: (usage) => usage.sandbox_seconds, words: time },
  Stored: { of: (usage) => usage.stored_bytes, words: size, isLevel: true },
  Traffic: { of: (usage) => usage.bytes_sent + usage.bytes_received, words: size },
  Commands: { of: (usage) => usage.commands, words: amount },
};

/**
 * @param {Usage[]} items
 * @param {number} firstDay
 */
function charts(items, firstDay) {
  return Object.entries(MEASURES).map(([title, { of, words, isLevel }]) => {
    const bars = Array.from({ length: DAYS }, (_, at) => {
      const start = firstDay + at * DAY;
      const when = new Date(start).toISOString().slice(0, 10);
      const usage = items.find((item) => item.day === when);
      return { start, end: start + DAY, when, value: usage ? of(usage) : 0 };
    });
    const summary = isLevel ? `${words(bars[DAYS - 1].value)} today` : words(bars.reduce((sum, bar) => sum + bar.value, 0));
    return chart(title, summary, bars, words);
  });
}

/** @type {View} */
export default {
  path: "usage",
  title: "Usage",
  key: "u",
  allowed: (caller) => may(caller, "scope:read"),
  render({ signal }) {
    const firstDay = () => (Math.floor(Date.now() / DAY) - DAYS + 1) * DAY;
    const content = h("div", { class: "charts" }, loading());
    const load = async (/** @type {AbortSignal} */ signal) => {
      const since = firstDay();
      const { items } = await call("usage", { query: { group_by: "day", from: new Date(since).toISOString() }, signal });
      fill(content, charts(items, since));
    };
    poll(signal, load, (error) => fill(content, failure(error)), REFRESH_SECONDS);
    const rows = listing(signal, {
      path: "usage",
      query: { group_by: "subject", from: new Date(firstDay()).toISOString() },
      refreshSeconds: REFRESH_SECONDS,
      none: empty("Nothing was used", "A sandbox is metered while it is awake."),
      columns: {
        Subject: (/** @type {Usage} */ usage) => label(usage.subject ?? null),
        ...Object.fromEntries(Object.entries(MEASURES).map(([title, { of, words }]) => [title, (/** @type {Usage} */ usage) => words(of(usage))])),
      },
    });
    return [heading("Usage", h("span", { class: "muted" }, `The last ${DAYS} days, in UTC`)), content, section("By subject", rows.element)];
  },
};
