// Keeps data current: repeated calls, and streams that go on from where they broke.
//
// A browser opens six connections to a server, for all its tabs together. So a hidden tab holds none open.

import { Problem, mayPass, request } from "./api.js";

const REFRESH_SECONDS = 3;
const MAX_RETRY_SECONDS = 8;
// The server sends heartbeats, so a stream that is silent for this long is dead.
const SILENCE_SECONDS = 60;

/**
 * Waits for that long, or until the tab is shown or hidden, or the signal fires.
 * @param {number} seconds
 * @param {AbortSignal} signal
 */
export function pause(seconds, signal) {
  return new Promise((resolve) => {
    const finish = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", finish);
      document.removeEventListener("visibilitychange", finish);
      resolve(null);
    };
    const timer = setTimeout(finish, signal.aborted ? 0 : seconds * 1000);
    signal.addEventListener("abort", finish);
    document.addEventListener("visibilitychange", finish);
  });
}

/**
 * Runs `step` again and again, until the signal fires, it gives null, or it fails in a way that will not pass.
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<number | null>} step Gives the seconds to rest. Its signal also fires
 *   when the tab is shown or hidden, and it then starts over.
 * @param {(error: unknown) => void} failed
 * @param {(error: unknown) => boolean} [willPass]
 */
export async function repeat(signal, step, failed, willPass = mayPass) {
  for (let failures = 0; !signal.aborted;) {
    const turn = new AbortController();
    const interrupt = () => turn.abort();
    document.addEventListener("visibilitychange", interrupt);
    try {
      const rest = await step(AbortSignal.any([signal, turn.signal]));
      if (rest === null) return;
      failures = 0;
      if (rest) await pause(rest, signal);
    } catch (error) {
      if (signal.aborted || turn.signal.aborted) continue;
      failed(error);
      if (!willPass(error)) return;
      await pause(Math.min(0.5 * 2 ** failures++, MAX_RETRY_SECONDS), signal);
    } finally {
      document.removeEventListener("visibilitychange", interrupt);
      interrupt();
    }
  }
}

/**
 * Runs `load` every few seconds while the tab is shown.
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<void>} load
 * @param {(error: unknown) => void} failed
 */
export function poll(signal, load, failed, seconds = REFRESH_SECONDS) {
  const step = async (/** @type {AbortSignal} */ turn) => {
    if (document.hidden) return REFRESH_SECONDS;
    await load(turn);
    return seconds;
  };
  repeat(signal, step, failed);
}

/**
 * Yields the fields of each server-sent event. EventSource cannot send the key in a header.
 * @param {string} path
 * @param {Record<string, string>} headers
 * @param {AbortSignal} signal
 */
async function* readEvents(path, headers, signal) {
  const silence = new AbortController();
  const arm = () => setTimeout(() => silence.abort(), SILENCE_SECONDS * 1000);
  let timer = arm();
  try {
    const response = await request(path, { headers, stream: true, signal: AbortSignal.any([signal, silence.signal]) });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", chunk; (chunk = (await reader?.read().catch(() => null))?.value);) {
      clearTimeout(timer);
      timer = arm();
      const blocks = (rest + chunk).split("\n\n");
      rest = blocks.pop() ?? "";
      for (const block of blocks) {
        const fields = block.split("\n").map((line) => /^([^:]*):? ?(.*)$/s.exec(line)?.slice(1) ?? []);
        yield /** @type {{id?: string, event?: string, data?: string}} */ (Object.fromEntries(fields));
      }
    }
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Delivers each event of a stream once, through broken connections, up to its `exit`.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(type: string, data: any) => void} deliver
 * @param {(error: unknown) => void} failed
 */
export function follow(path, signal, deliver, failed) {
  /** @type {Record<string, string>} */
  const headers = { Accept: "text/event-stream" };
  const step = async (/** @type {AbortSignal} */ turn) => {
    if (document.hidden) return REFRESH_SECONDS;
    for await (const { id, event, data } of readEvents(path, headers, turn)) {
      if (event === "error") throw new Problem(0, JSON.parse(data ?? "{}").detail);
      if (event && data) deliver(event, JSON.parse(data));
      if (event === "exit") return null;
      if (id) headers["Last-Event-ID"] = id;
    }
    return 0.5;
  };
  repeat(signal, step, failed);
}
