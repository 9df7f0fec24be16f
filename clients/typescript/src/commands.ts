// A command that has been started: its result, its events and its input.

import { fromBase64, toBytes, toText } from "./bytes.js";
import { type Call, change, get, header, HOLD_SECONDS, segment, upload } from "./call.js";
import { ConnectionFailed } from "./errors.js";
import { parseJson } from "./exchange.js";
import { seconds } from "./retries.js";
import { Resource, type Session } from "./session.js";
import type { ServerEvent } from "./sse.js";
import type { Approval, Body, CallOptions, CellException, CellResult, ChangeOptions, CommandInfo } from "./types.js";

const STDIN_BYTES = 1024 * 1024;
const LASTING_SECONDS = 5;

export type CommandOptions = ChangeOptions &
  Omit<Body<"command_create">, "command" | "argv" | "stdin" | "background" | "encoding"> & {
    stdin?: string | Uint8Array;
  };

export type CellOptions = ChangeOptions & Omit<Body<"cell_create">, "code" | "background" | "encoding">;

/** A command with its output: as UTF-8 with bad bytes replaced, and exactly as bytes. */
export interface CommandResult extends CommandInfo {
  stdout: string;
  stderr: string;
  readonly stdout_bytes: Uint8Array;
  readonly stderr_bytes: Uint8Array;
}

/** A cell of code with its output, what it displayed, and what it raised. */
export interface CellOutcome extends CommandResult {
  results: CellResult[];
  exception: CellException | null;
}

/** `id` can be given to `events` as `after`. A character that two pieces of output share is in the later one's `text`. */
export type CommandEvent = { id: string | undefined } & (
  | { type: "stdout" | "stderr"; data: Uint8Array; text: string }
  | { type: "approval"; approval: Approval }
  | { type: "result"; data: CellResult; main: boolean }
  | { type: "exception"; exception: CellException }
  | { type: "capped" }
  | { type: "exit"; command: CommandInfo }
);

function withOutput(record: CommandInfo): CommandResult {
  const [stdout, stderr] = [fromBase64(record.stdout ?? ""), fromBase64(record.stderr ?? "")];
  // The bytes are not enumerable, so that a result can be logged or sent on as JSON.
  return Object.defineProperties({ ...record, stdout: toText(stdout), stderr: toText(stderr) } as CommandResult, {
    stdout_bytes: { value: stdout },
    stderr_bytes: { value: stderr },
  });
}

export class Command extends Resource {
  readonly id: string;
  readonly #path: string;

  constructor(session: Session, id: string) {
    super(session);
    this.id = id;
    this.#path = `/v1/commands/${segment(id)}`;
  }

  /** Waits for the end. If `seconds` pass first, gives the output so far, in state `running`. */
  async wait(options: CallOptions & { seconds?: number } = {}): Promise<CommandResult> {
    const deadline = seconds() + (options.seconds ?? Infinity);
    for (;;) {
      const held = Math.max(0, Math.min(HOLD_SECONDS, deadline - seconds()));
      const query = { wait: held.toFixed(3), encoding: "base64" };
      const record = await this.session.json<CommandInfo>({
        method: "GET",
        path: this.#path,
        query,
        held,
        signal: options.signal,
      });
      if (record.state !== "running" || seconds() >= deadline) return withOutput(record);
    }
  }

  /**
   * All output and approvals from the start, or from `after`, and last `exit`.
   * After a dropped connection it goes on where it was, so no output is lost or given twice.
   */
  async *events(options: CallOptions & { after?: string } = {}): AsyncGenerator<CommandEvent> {
    const decoder = () => new TextDecoder("utf-8", { ignoreBOM: true });
    const decoders = { stdout: decoder(), stderr: decoder() };
    let id = options.after;
    for await (const event of this.#follow(options.after, options.signal)) {
      const type = event.name;
      if (type === "exit") {
        for (const stream of ["stdout", "stderr"] as const) {
          const text = decoders[stream].decode();
          if (text) yield { id, type: stream, data: new Uint8Array(), text };
        }
        yield { id, type, command: parseJson<CommandInfo>(event.data) };
        return;
      }
      id = event.id ?? id;
      if (type === "stdout" || type === "stderr") {
        const data = fromBase64(parseJson<{ data: string }>(event.data).data);
        yield { id, type, data, text: decoders[type].decode(data, { stream: true }) };
      } else if (type === "approval") {
        yield { id, type, approval: parseJson<Approval>(event.data) };
      } else if (type === "result") {
        yield { id, type, ...parseJson<{ data: CellResult; main: boolean }>(event.data) };
      } else if (type === "exception") {
        yield { id, type, exception: parseJson<CellException>(event.data) };
      } else if (type === "capped") {
        yield { id, type };
      }
    }
  }

  /** Writes to the standard input of a command that was started with `open_stdin`. */
  async write(data: string | Uint8Array, options: ChangeOptions & { close?: boolean } = {}): Promise<void> {
    const { signal, idempotency_key: key } = options;
    const bytes = toBytes(data);
    for (let start = 0; start === 0 || start < bytes.length; start += STDIN_BYTES) {
      const end = start + STDIN_BYTES;
      const each = { signal, idempotency_key: key && start ? `${key}/${start}` : key };
      const close = options.close === true && end >= bytes.length;
      await this.session.done({
        ...upload("POST", `${this.#path}/stdin`, bytes.subarray(start, end), each, { close }),
        once: true,
      });
    }
  }

  async closeStdin(options: ChangeOptions = {}): Promise<void> {
    await this.write("", { ...options, close: true });
  }

  /** Sends a signal, such as `"SIGINT"` or 2, to the process group. */
  async signal(signal: string | number, options: ChangeOptions = {}): Promise<void> {
    await this.session.done({ ...change("POST", `${this.#path}/signal`, options, { signal }), once: true });
  }

  async resize(cols: number, rows: number, options: ChangeOptions = {}): Promise<void> {
    await this.session.done(change("POST", `${this.#path}/resize`, options, { cols, rows }));
  }

  /** Kills the command and all its descendants. */
  async cancel(options: CallOptions = {}): Promise<CommandInfo> {
    return this.session.json({ method: "POST", path: `${this.#path}/cancel`, signal: options.signal });
  }

  async *#follow(after: string | undefined, signal: AbortSignal | undefined): AsyncGenerator<ServerEvent> {
    const call: Call = { ...get(`${this.#path}/events`, { signal }), held: HOLD_SECONDS };
    const retries = this.session.retries(call);
    for (;;) {
      let opened = Infinity;
      try {
        const headers = { Accept: "text/event-stream", ...header("Last-Event-ID", after) };
        const exchange = await this.session.open({ ...call, headers });
        opened = seconds();
        for await (const event of exchange.events()) {
          if (event.id && event.id !== after) retries.reset();
          after = event.id ?? after;
          yield event;
        }
        throw new ConnectionFailed(`the events of command ${this.id} ended before the command did`);
      } catch (error) {
        // A connection that lasted was a success, even if the command was silent throughout.
        if (seconds() - opened > LASTING_SECONDS) retries.reset();
        await retries.after(error);
      }
    }
  }
}
