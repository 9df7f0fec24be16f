// Decides whether and when a call is sent again, and what its caller is told if it is not.

import { type Call, isStream } from "./call.js";
import { OutcomeUnknown, PaddockError } from "./errors.js";
import { hadNoEffect, isTransient, networkCode } from "./problem.js";

const UNDER_WAY_PAUSE_SECONDS = 0.5;
// The server gives these without asking what became of an earlier attempt.
const SHUT_OUT = ["unauthenticated", "forbidden", "stale_owner", "scope_paused"];

export function seconds(): number {
  return performance.now() / 1000;
}

function sleep(duration: number, signal: AbortSignal | undefined): Promise<void> {
  signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const abort = () => {
      clearTimeout(timer);
      reject(signal?.reason as Error);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve();
    }, duration * 1000);
    signal?.addEventListener("abort", abort, { once: true });
  });
}

/** Paces the attempts at one call, for `retrySeconds` from the first failure. */
export class Retries {
  readonly #retrySeconds: number;
  readonly #call: Call;
  readonly #began = seconds();
  #deadline: number | undefined;
  #failures = 0;
  /** What to throw in the end, since an attempt may have made its change. */
  #doubt: PaddockError | undefined;

  constructor(retrySeconds: number, call: Call) {
    this.#retrySeconds = retrySeconds;
    this.#call = call;
  }

  /** Call it after progress. */
  reset(): void {
    this.#deadline = undefined;
    this.#failures = 0;
  }

  /** Returns when it is time for the next attempt, or throws what the caller must be told. */
  async after(error: unknown): Promise<void> {
    if (!(error instanceof PaddockError)) throw error;
    const stillAtWork = this.#isStillAtWork(error);
    if (!stillAtWork && !isTransient(error)) {
      const unsettled = SHUT_OUT.includes(error.code) || error.code === "unexpected_response";
      throw (unsettled && this.#doubt) || error;
    }
    this.#noteDoubt(error);
    if (stillAtWork) this.reset();
    this.#deadline ??= seconds() + this.#retrySeconds;
    const backOff = Math.min(0.05 * 2 ** this.#failures++, 2) * (0.5 + Math.random() / 2);
    const pause = stillAtWork ? UNDER_WAY_PAUSE_SECONDS : (error.retry_after ?? 0) + backOff;
    if (isStream(this.#call.content) || (!stillAtWork && seconds() + pause > this.#deadline))
      throw this.#doubt ?? error;
    await sleep(pause, this.#call.signal);
  }

  #isStillAtWork(error: PaddockError): boolean {
    // Node's fetch waits five minutes for an answer, and a job may take longer.
    const cutShort =
      networkCode(error) === "UND_ERR_HEADERS_TIMEOUT" && seconds() - this.#began < (this.#call.held ?? 0);
    return cutShort || error.problem?.under_way === true;
  }

  #noteDoubt(error: PaddockError): void {
    if (!this.#call.once || hadNoEffect(error)) return;
    if (error.problem && !error.problem.under_way) this.#doubt ??= error;
    else
      this.#doubt = new OutcomeUnknown(`${error.message}. See if it took effect before you repeat it`, {
        cause: error,
      });
  }
}
