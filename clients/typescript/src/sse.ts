// Parses server-sent events.

export interface ServerEvent {
  name: string;
  data: string;
  id: string | undefined;
}

/** Gives only whole events, so that one which a dropped connection cut is asked for again. */
export class EventParser {
  readonly #decoder = new TextDecoder();
  #rest = "";
  #fields = new Map<string, string>();

  *feed(chunk: Uint8Array): Generator<ServerEvent> {
    const lines = this.#decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = this.#rest + (lines[0] ?? "");
    this.#rest = lines.pop() ?? "";
    for (const ended of lines) {
      const line = ended.endsWith("\r") ? ended.slice(0, -1) : ended;
      if (line) {
        this.#addField(line);
        continue;
      }
      const fields = this.#fields;
      this.#fields = new Map();
      const data = fields.get("data");
      if (data !== undefined) yield { name: fields.get("event") ?? "message", data, id: fields.get("id") };
    }
  }

  #addField(line: string): void {
    const colon = line.includes(":") ? line.indexOf(":") : line.length;
    const name = line.slice(0, colon);
    const value = line.slice(colon + (line[colon + 1] === " " ? 2 : 1));
    const before = name === "data" ? this.#fields.get(name) : undefined;
    this.#fields.set(name, before === undefined ? value : `${before}\n${value}`);
  }
}
