// A lease that renews itself, and so keeps a scope's sandbox running.

/// <reference lib="esnext.disposable" preserve="true" />

import { randomId } from "./bytes.js";
import type { Call } from "./call.js";
import { PaddockError } from "./errors.js";
import { isTransient } from "./problem.js";
import { Resource, type Session } from "./session.js";
import type { Body, CallOptions } from "./types.js";

export type LeaseOptions = Body<"lease_put"> & CallOptions;

/** It is renewed every third of its life, until `release` or the end of an `await using` block. */
export class Lease extends Resource {
  readonly holder: string;
  /** Why renewing has stopped for good: the scope was deleted, say. Other calls then fail likewise. */
  lost: PaddockError | undefined;
  readonly #put: Call;
  readonly #intervalMs: number;
  readonly #released = new AbortController();
  #timer: ReturnType<typeof setTimeout> | undefined;
  #renewal: Promise<void> | undefined;

  private constructor(session: Session, scopePath: string, { holder = randomId(), ttl_seconds = 120 }: LeaseOptions) {
    super(session);
    this.holder = holder;
    this.#put = { method: "PUT", path: `${scopePath}/lease`, json: { holder, ttl_seconds } };
    this.#intervalMs = (ttl_seconds * 1000) / 3;
  }

  static async acquire(session: Session, scopePath: string, options: LeaseOptions): Promise<Lease> {
    const lease = new Lease(session, scopePath, options);
    await session.done({ ...lease.#put, signal: options.signal });
    lease.#schedule();
    return lease;
  }

  /** It throws no PaddockError: the lease runs out by itself, and failing would hide the outcome of the work under it. */
  async release(): Promise<void> {
    if (this.#released.signal.aborted) return;
    this.#released.abort();
    clearTimeout(this.#timer);
    // A renewal that came after the release would take the lease again.
    await this.#renewal;
    try {
      await this.session.done({ method: "DELETE", path: this.#put.path, query: { holder: this.holder } });
    } catch (error) {
      if (!(error instanceof PaddockError)) throw error;
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  #schedule(): void {
    this.#timer = setTimeout(() => (this.#renewal = this.#renew()), this.#intervalMs);
    // A lease that was forgotten must not keep Node from exiting.
    (this.#timer as { unref?: () => void }).unref?.();
  }

  async #renew(): Promise<void> {
    try {
      await this.session.done({ ...this.#put, signal: this.#released.signal, finishAttempt: true });
    } catch (error) {
      const refused = error instanceof PaddockError && !isTransient(error);
      if (refused && (error.status ?? 0) < 500 && error.status !== 429) this.lost = error;
    }
    if (!this.lost && !this.#released.signal.aborted) this.#schedule();
  }
}
