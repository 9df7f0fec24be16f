// What the tests share. tests/e2e/slow/test_typescript.py starts the stack, and names it in the environment.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import net from "node:net";
import type { TestContext } from "node:test";

import { Client, type Scope, type ScopeSettings } from "paddock-sandbox";

export const url = process.env.PADDOCK_URL ?? "";
export const key = process.env.PADDOCK_KEY ?? "";
export const client = new Client();
/** A host that needs an approval, and what it answers. */
export const SITE = "mirror.test";
export const GREETING = "hello from the mirror";

/** A scope on a new thread, which is deleted after the test. */
export async function newScope(t: TestContext, settings: ScopeSettings = {}, through = client): Promise<Scope> {
  const scope = await through.createScope(randomUUID(), settings);
  t.after(() =>
    client
      .scope(scope.id)
      .delete()
      .catch(() => {}),
  );
  return scope;
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const gathered = [];
  for await (const item of items) gathered.push(item);
  return gathered;
}

export async function next<T>(items: AsyncGenerator<T>): Promise<T> {
  const item = await items.next();
  if (item.done) throw new Error("there is no further item");
  return item.value;
}

export async function listen(t: TestContext, server: net.Server): Promise<string> {
  const sockets: net.Socket[] = [];
  server.on("connection", (socket) => sockets.push(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return `http://127.0.0.1:${(server.address() as net.AddressInfo).port}`;
}

/** Passes TCP through to the stack, and drops the connections that it is told to. */
export class Relay {
  url = "";
  drops = 0;
  readonly #cuts: { request: string; after: number }[] = [];

  static async start(t: TestContext): Promise<Relay> {
    const relay = new Relay();
    relay.url = await listen(
      t,
      net.createServer({ noDelay: true }, (socket) => relay.#serve(socket)),
    );
    return relay;
  }

  /** Lets the server answer a request that holds this text, but passes on only `after` bytes. */
  cut(request: string, { after = 0, times = 1 } = {}): void {
    for (let i = 0; i < times; i++) this.#cuts.push({ request, after });
  }

  #serve(near: net.Socket): void {
    const far = net.connect({ host: new URL(url).hostname, port: Number(new URL(url).port), noDelay: true });
    let allowance = Infinity;
    near.on("data", (data) => {
      if (this.#cuts[0] && data.includes(this.#cuts[0].request)) allowance = this.#cuts.shift()?.after ?? 0;
      far.write(data);
    });
    far.on("data", (data) => {
      near.write(data.subarray(0, allowance));
      allowance -= data.length;
      if (allowance >= 0) return;
      this.drops++;
      far.destroy();
    });
    near.on("error", () => {}).on("close", () => far.destroy());
    far.on("error", () => {}).on("close", () => near.end());
  }
}
