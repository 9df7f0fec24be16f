// A scope, as one of its owners uses it.

import { toBase64 } from "./bytes.js";
import { type Call, change, get, header, JOB_SECONDS, segment } from "./call.js";
import { Checkpoints } from "./checkpoints.js";
import {
  type CellOptions,
  type CellOutcome,
  Command,
  type CommandEvent,
  type CommandOptions,
  type CommandResult,
} from "./commands.js";
import { Contexts } from "./contexts.js";
import { InvalidRequest, OutcomeUnknown, PaddockError } from "./errors.js";
import { Files } from "./files.js";
import { Lease, type LeaseOptions } from "./lease.js";
import { isTransient } from "./problem.js";
import { Services } from "./services.js";
import { type Page, Resource, type Session } from "./session.js";
import { Links, Previews } from "./shares.js";
import type * as api from "./types.js";
import type { Body, CallOptions, ChangeOptions, Filters, Query } from "./types.js";

export interface OwnerClaim {
  owner_id?: string;
  thread_id?: string;
}

export interface WaitOptions {
  /** Is given the output and the approvals as they come. If it throws, the command is cancelled. */
  on_event?: (event: CommandEvent) => unknown;
}

/** A scope's id, and the owner that its calls name. */
export class Scope extends Resource {
  readonly id: string;
  readonly owner_id: string | undefined;
  readonly thread_id: string | undefined;
  readonly files: Files;
  readonly checkpoints: Checkpoints;
  readonly contexts: Contexts;
  readonly links: Links;
  readonly previews: Previews;
  readonly services: Services;
  readonly #path: string;

  constructor(session: Session, id: string, { owner_id, thread_id }: OwnerClaim) {
    if ((owner_id === undefined) !== (thread_id === undefined)) {
      throw new InvalidRequest("give both owner_id and thread_id, or neither");
    }
    super(session.withHeaders({ ...header("Paddock-Owner", owner_id), ...header("Paddock-Thread", thread_id) }));
    this.id = id;
    this.owner_id = owner_id;
    this.thread_id = thread_id;
    this.#path = `/v1/scopes/${segment(id)}`;
    this.files = new Files(this.session, this.#path);
    this.checkpoints = new Checkpoints(this.session, this.#path);
    this.contexts = new Contexts(this.session, this.#path);
    this.links = new Links(this.session, this.#path);
    this.previews = new Previews(this.session, this.#path);
    this.services = new Services(this.session, this.#path);
  }

  async info(options: CallOptions = {}): Promise<api.ScopeInfo> {
    return this.session.json(get(this.#path, options));
  }

  /** The latest samples of the sandbox's CPU, memory, processes and disk, oldest first. */
  async metrics(options: Query<"scope_metrics"> & CallOptions = {}): Promise<api.Sample[]> {
    return (await this.session.json<Page<api.Sample>>(get(`${this.#path}/metrics`, options))).items;
  }

  /** Changes settings. `env`, `limits` and `network` are merged, and null deletes a variable. */
  async update(changes: api.ScopeChanges & ChangeOptions & { if_revision?: number }): Promise<api.ScopeInfo> {
    const { if_revision, ...rest } = changes;
    const call = change("PATCH", this.#path, rest);
    if (if_revision === undefined) return this.session.json(call);
    return this.session.json({ ...call, headers: { ...call.headers, "If-Match": `"${if_revision}"` }, once: true });
  }

  /** Stops the sandbox and cancels its commands. The files stay. */
  async stop(options: ChangeOptions = {}): Promise<api.ScopeInfo> {
    return this.session.json(change("POST", `${this.#path}/stop`, options));
  }

  /** Stops the sandbox, or with `keep_processes` freezes it. Until `resume`, using it throws `ScopePaused`. */
  async pause(options: Body<"scope_pause"> & ChangeOptions = {}): Promise<api.ScopeInfo> {
    return this.session.json(change("POST", `${this.#path}/pause`, options));
  }

  async resume(options: Body<"scope_resume"> & ChangeOptions = {}): Promise<api.ScopeInfo> {
    return this.session.json(change("POST", `${this.#path}/resume`, options));
  }

  /** Gives up the changes that only a lost worker has. */
  async recover(options: Body<"scope_recover"> & ChangeOptions = {}): Promise<api.Recovery> {
    return this.session.json({ ...change("POST", `${this.#path}/recover`, options), once: true });
  }

  async delete(options: ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", this.#path, options));
  }

  /** Gives this scope as the new owner uses it. A new `primary` makes the old one stale. */
  async addOwner(thread_id: string, kind: api.Owner["kind"] = "subagent", options: ChangeOptions = {}): Promise<Scope> {
    const owner = await this.session.json<api.Owner>(
      change("POST", `${this.#path}/owners`, options, { thread_id, kind }),
    );
    return new Scope(this.session, this.id, { owner_id: owner.id, thread_id: owner.thread_id });
  }

  owners(options: CallOptions = {}): AsyncGenerator<api.Owner> {
    return this.session.list(`${this.#path}/owners`, options);
  }

  async retireOwner(owner_id: string, options: ChangeOptions = {}): Promise<void> {
    await this.session.done(change("DELETE", `${this.#path}/owners/${segment(owner_id)}`, options));
  }

  /** Takes a lease, and starts the sandbox. Each lease has its own holder unless one is named. */
  async lease(options: LeaseOptions = {}): Promise<Lease> {
    return Lease.acquire(this.session, this.#path, options);
  }

  /**
   * Runs shell text, or an argument list, to its end. An exit code other than 0 is not an error.
   * Aborting the signal cancels the command too.
   */
  async run(command: string | readonly string[], options: CommandOptions & WaitOptions = {}): Promise<CommandResult> {
    const { on_event, ...rest } = options;
    return finish(await this.start(command, rest), options.signal, on_event);
  }

  /** Starts a command, which runs on whatever becomes of this client. */
  async start(command: string | readonly string[], options: CommandOptions = {}): Promise<Command> {
    return this.#start(
      change("POST", `${this.#path}/commands`, options, {
        ...(typeof command === "string" ? { command } : { argv: command }),
        stdin: options.stdin == null ? undefined : toBase64(options.stdin),
        background: true,
        encoding: "base64",
      }),
    );
  }

  /**
   * Runs a cell of code, by default Python, in a context that keeps its state. What it raises is not thrown.
   * Aborting the signal interrupts the cell, and keeps the context.
   */
  async runCode(code: string, options: CellOptions & WaitOptions = {}): Promise<CellOutcome> {
    const { on_event, ...rest } = options;
    const cell = await finish(await this.startCode(code, rest), options.signal, on_event);
    return Object.assign(cell, { results: cell.results ?? [], exception: cell.exception ?? null });
  }

  /** Starts a cell, which is a command like any other. */
  async startCode(code: string, options: CellOptions = {}): Promise<Command> {
    return this.#start(change("POST", `${this.#path}/code`, options, { code, background: true }));
  }

  /** A command that was started earlier, perhaps by another process. It does no I/O. */
  command(id: string): Command {
    return new Command(this.session, id);
  }

  /** Newest first. */
  commands(filters: Filters<"scope_command_list"> = {}): AsyncGenerator<api.CommandInfo> {
    return this.session.list(`${this.#path}/commands`, filters);
  }

  grants(options: CallOptions = {}): AsyncGenerator<api.Grant> {
    return this.session.list(`${this.#path}/grants`, options);
  }

  /** Of /workspace, or a folder in it. To fork it, give its id to `createScope` as `from_snapshot`. */
  async snapshot(options: Body<"snapshot_create"> & ChangeOptions = {}): Promise<api.Snapshot> {
    return this.session.json({ ...change("POST", `${this.#path}/snapshots`, options), held: JOB_SECONDS });
  }

  /** What changed since this fork's snapshot, or since the snapshot `against`. */
  async changes(selection: Filters<"scope_changes"> = {}): Promise<api.Change[]> {
    const call = { ...get(`${this.#path}/changes`, selection), held: JOB_SECONDS };
    let changes: api.Change[] = [];
    for (;;) {
      const page = await this.session.json<Page<api.Change>>(call);
      changes = changes.concat(page.items);
      if (!page.next) return changes;
      call.query = { ...call.query, after: page.next };
    }
  }

  /** The same changes, as a patch for `git apply`. */
  async diff(selection: Omit<Filters<"scope_changes">, "fold"> = {}): Promise<Uint8Array> {
    return this.session.bytes({
      ...get(`${this.#path}/changes`, selection),
      headers: { Accept: "text/x-diff" },
      held: JOB_SECONDS,
    });
  }

  /** Takes in a fork's changes, and gives what that changes here. After `MergeConflict`, nothing has changed. */
  async merge(fork: Scope | string, options: ChangeOptions & { dry_run?: boolean } = {}): Promise<api.Merged> {
    const call = change("POST", `${this.#path}/merge`, options, {
      from_scope: typeof fork === "string" ? fork : fork.id,
    });
    return this.session.json({ ...call, once: !options.dry_run, held: JOB_SECONDS });
  }

  async restore(snapshot_id: string, options: ChangeOptions = {}): Promise<void> {
    await this.session.done({
      ...change("POST", `${this.#path}/restore`, options, { snapshot_id }),
      once: true,
      held: JOB_SECONDS,
    });
  }

  /** A request that was sent is not aborted, since only its answer says which command to cancel. */
  async #start(call: Call): Promise<Command> {
    const record = await this.session.json<api.CommandInfo>({ ...call, once: true, finishAttempt: true });
    const command = this.command(record.id);
    if (call.signal?.aborted) await abandon(command, call.signal.reason);
    return command;
  }
}

async function abandon(command: Command, reason: unknown): Promise<never> {
  // If this fails too, the command's timeout ends it.
  await command.cancel().catch(() => {});
  throw reason;
}

async function finish(
  command: Command,
  signal: AbortSignal | undefined,
  onEvent: WaitOptions["on_event"],
): Promise<CommandResult> {
  try {
    for await (const event of onEvent ? command.events({ signal }) : []) {
      try {
        await onEvent?.(event);
      } catch (error) {
        await abandon(command, error);
      }
    }
    return await command.wait({ signal });
  } catch (error) {
    if (signal?.aborted) await abandon(command, error);
    if (!(error instanceof PaddockError && isTransient(error))) throw error;
    // This error invites a repeat, which would run the command twice.
    const message = `command ${command.id} was started, and may still run; wait for it by its id (${error.message})`;
    throw new OutcomeUnknown(message, { cause: error });
  }
}
