// Charts of a scope's recent samples.

import { call, mayPass } from "../api.js";
import { amount, chart } from "../chart.js";
import { fill, h } from "../dom.js";
import { poll } from "../live.js";
import { size } from "../text.js";
import { empty, failure, loading, section } from "../widgets.js";

/** @import {Sample, ScopeVisit} from "../types.js" */

const SAMPLE_MILLISECONDS = 5000;
const LONGEST_MILLISECONDS = 330_000; // between an idle sandbox's samples. A longer gap is sleep, or a stop

/** @param {Sample[]} samples */
function charts(samples) {
  const times = samples.map((sample) => Date.parse(sample.taken_at));
  const now = samples[samples.length - 1];
  /** @param {"cpus_used" | "memory_bytes" | "processes" | "disk_bytes"} name */
  const bars = (name) =>
    times.map((end, at) => ({
      start: at && end - times[at - 1] < LONGEST_MILLISECONDS ? times[at - 1] : end - SAMPLE_MILLISECONDS,
      end,
      value: samples[at][name] ?? 0,
      when: new Date(end).toLocaleTimeString(),
    }));
  return h(
    "div",
    { class: "charts" },
    chart("Processors", `${amount(now.cpus_used)} of ${now.cpus}`, bars("cpus_used"), amount),
    chart("Memory", `${size(now.memory_bytes)} of ${size(now.memory_limit_bytes)}`, bars("memory_bytes"), size),
    now.processes !== null && chart("Processes", String(now.processes), bars("processes"), amount),
    chart("Disk", `${size(now.disk_bytes)} of ${size(now.disk_limit_bytes)}`, bars("disk_bytes"), size),
  );
}

/** @param {ScopeVisit} visit */
export function metrics({ id, signal }) {
  const content = h("div", {}, loading());
  /** @type {string | null} */
  let shown = null;

  /** @param {AbortSignal} signal */
  async function load(signal) {
    /** @type {{items: Sample[]}} */
    const { items } = await call(`scopes/${id}/metrics`, { query: { limit: 120 }, signal });
    const newest = items.at(-1)?.taken_at ?? "";
    if (newest !== shown) fill(content, newest ? charts(items) : empty("No recent samples", "A sandbox is sampled while it is awake."));
    shown = newest;
  }

  poll(signal, load, (error) => {
    if (shown !== null && mayPass(error)) return;
    shown = null;
    fill(content, failure(error));
  });
  return section("Metrics", content);
}
