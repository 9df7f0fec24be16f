// A scope's files. Paths are absolute, as the sandbox sees them.

import { decodeFile } from "./bytes.js";
import { type Call, change, type Content, get, HOLD_SECONDS, upload } from "./call.js";
import { ConnectionFailed } from "./errors.js";
import { parseJson } from "./exchange.js";
import { ScopeResource } from "./session.js";
import type { operations } from "./openapi.js";
import type { Body, CallOptions, ChangeOptions, FileInfo, FoundFiles, FoundMatches, Lines, Unpacked } from "./types.js";

/** A path, or an item of a list or a search. Only the item can name a file whose name is not UTF-8. */
export type Path = string | { path: string; path_base64?: string };

export interface FileEvent {
  type: "ready" | "create" | "write" | "remove" | "rename" | "chmod" | "gone";
  path: string;
  path_base64?: string;
  /** With `entries`, the record of a file that is still there. */
  entry?: FileInfo;
}

export interface FileOptions extends CallOptions {
  /** Act as this user of the sandbox. */
  user?: string;
  /** If the scope has `sudo`, reach wherever root would. The user owns what the call makes. */
  elevate?: boolean;
}

type FileChange = FileOptions & ChangeOptions;
type Members<Name extends keyof operations> = Omit<Body<Name>, "path" | "path_base64" | "pattern" | "old" | "new">;

function named(path: Path, name = "path"): Record<string, string> {
  if (typeof path === "string") return { [name]: path };
  return path.path_base64 ? { [`${name}_base64`]: path.path_base64 } : { [name]: path.path };
}

export class Files extends ScopeResource {
  readonly #files = `${this.scopePath}/files`;
  readonly #archive = `${this.scopePath}/archive`;

  /** Writes atomically, and makes the parents. Text is UTF-8, but is appended to a UTF-16 or UTF-32 file in that encoding. */
  async write(
    path: Path,
    content: Content,
    options: FileChange & { append?: boolean; mode?: number; metadata?: Record<string, string> } = {},
  ): Promise<FileInfo> {
    const text = (options.append && typeof content === "string") || undefined;
    const metadata = options.metadata && JSON.stringify(options.metadata);
    const query = { ...named(path), mode: options.mode?.toString(8).padStart(4, "0"), text, metadata };
    return this.session.json({ ...upload("PUT", this.#files, content, options, query), once: options.append });
  }

  /** The whole file. Throws `TooLarge` as soon as more than `max_bytes` have come. */
  async readBytes(path: Path, options: FileOptions & { max_bytes?: number } = {}): Promise<Uint8Array> {
    const { max_bytes, ...rest } = options;
    return this.session.bytes(get(this.#files, { ...rest, ...named(path) }), max_bytes);
  }

  /** The whole file: by default as UTF-16 or UTF-32 if it has such a mark, and otherwise as UTF-8. */
  async readText(path: Path, options: FileOptions & { max_bytes?: number; encoding?: string } = {}): Promise<string> {
    const { encoding, ...rest } = options;
    return decodeFile(await this.readBytes(path, rest), encoding);
  }

  async readLines(path: Path, options: FileOptions & Members<"file_read"> = {}): Promise<Lines> {
    return this.session.json(this.#ask("read", options, named(path)));
  }

  /** The file as a stream, for one that should not be held in memory. */
  async download(path: Path, options: FileOptions = {}): Promise<ReadableStream<Uint8Array>> {
    return this.session.stream(get(this.#files, { ...options, ...named(path) }));
  }

  /** A folder as a tar. */
  async downloadArchive(
    path: Path,
    options: FileOptions & { gzip?: boolean } = {},
  ): Promise<ReadableStream<Uint8Array>> {
    return this.session.stream(get(this.#archive, { ...options, ...named(path) }));
  }

  /** Unpacks a tar, plain or gzip, into a folder. */
  async uploadArchive(path: Path, tar: Content, options: FileChange = {}): Promise<Unpacked> {
    return this.session.json(upload("PUT", this.#archive, tar, options, named(path)));
  }

  /** Replaces text atomically, and gives the number of places. */
  async edit(
    path: Path,
    old: string,
    replacement: string,
    options: FileChange & Members<"file_edit"> = {},
  ): Promise<number> {
    const call = this.#change("edit", options, { ...named(path), old, new: replacement });
    return (await this.session.json<{ occurrences: number }>({ ...call, once: true })).occurrences;
  }

  async stat(path: Path, options: FileOptions = {}): Promise<FileInfo> {
    return this.session.json(this.#ask("stat", options, named(path)));
  }

  async mkdir(path: Path, options: FileChange = {}): Promise<FileInfo> {
    return this.session.json(this.#change("mkdir", options, named(path)));
  }

  async move(from: Path, to: Path, options: FileChange = {}): Promise<FileInfo> {
    return this.session.json({
      ...this.#change("move", options, { ...named(from, "from"), ...named(to, "to") }),
      once: true,
    });
  }

  async delete(path: Path, options: FileChange & { recursive?: boolean } = {}): Promise<void> {
    await this.session.done(change("DELETE", this.#files, options, named(path)));
  }

  async list(path: Path, options: FileOptions & Members<"file_list"> = {}): Promise<FoundFiles> {
    return this.session.json(this.#ask("list", options, named(path)));
  }

  /** Paths below `path`. A pattern with no slash matches a base name at any depth. */
  async glob(path: Path, pattern: string, options: FileOptions & Members<"file_glob"> = {}): Promise<FoundFiles> {
    return this.session.json(this.#ask("glob", options, { ...named(path), pattern }));
  }

  /** The matching lines of the text files below `path`, or of that one file. */
  async grep(path: Path, pattern: string, options: FileOptions & Members<"file_grep"> = {}): Promise<FoundMatches> {
    return this.session.json(this.#ask("grep", options, { ...named(path), pattern }));
  }

  /**
   * `ready` once the folder is watched, then each change in it, and last `gone` if it goes.
   * A watch that breaks throws, since changes may have been missed: list the folder again.
   */
  async *watch(
    path: Path,
    options: FileOptions & { recursive?: boolean; entries?: boolean } = {},
  ): AsyncGenerator<FileEvent> {
    const folder = typeof path === "string" ? path : path.path;
    const call = { ...get(`${this.#files}/watch`, { ...options, ...named(path) }), held: HOLD_SECONDS };
    for await (const event of await this.session.attempt(call, (exchange) => exchange.events())) {
      yield { path: folder, ...parseJson<object>(event.data), type: event.name as FileEvent["type"] };
      if (event.name === "gone") return;
    }
    throw new ConnectionFailed(`the watch of ${folder} was cut short; list it, and watch again`);
  }

  #ask(verb: string, { signal, user, elevate, ...rest }: FileOptions, members: object): Call {
    return {
      method: "POST",
      path: `${this.#files}/${verb}`,
      query: { user, elevate },
      json: { ...rest, ...members },
      signal,
    };
  }

  #change(verb: string, { user, elevate, ...rest }: FileChange, members: object): Call {
    return { ...change("POST", `${this.#files}/${verb}`, rest, members), query: { user, elevate } };
  }
}
