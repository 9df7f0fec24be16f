import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import http from "node:http";
import { Readable } from "node:stream";
import { test, type TestContext } from "node:test";
import { inspect } from "node:util";

import * as paddock from "paddock-sandbox";
import { Client } from "paddock-sandbox";

import { EventParser } from "../../clients/typescript/dist/sse.js";
import { all, client, key, listen, newScope, Relay, url } from "./support.js";

type Answer = (response: http.ServerResponse) => void;

const drop: Answer = (response) => response.destroy();
const refuse =
  (status: number, code: string, more = {}): Answer =>
  (response) =>
    response.writeHead(status).end(JSON.stringify({ status, code, detail: code, ...more }));

/** A server that gives these answers in turn, and then the last again. */
async function scripted(t: TestContext, ...answers: Answer[]): Promise<string> {
  return listen(
    t,
    http.createServer((_, response) => (answers.length > 1 ? answers.shift() : answers[0])?.(response)),
  );
}

test("a change whose answer is lost is repeated, and takes effect once", async (t) => {
  const relay = await Relay.start(t);
  const relayed = new Client({ url: relay.url });
  relay.cut("POST /v1/scopes ", { times: 2 });
  const scope = await newScope(t, {}, relayed);
  relay.cut("/commands ");
  await scope.run("echo x >>log");
  relay.cut("append=true");
  await scope.files.write("/workspace/log", "y\n", { append: true });
  relay.cut("/files/edit");
  await scope.files.edit("/workspace/log", "y", "yy");
  relay.cut("/files/move");
  await scope.files.move("/workspace/log", "/workspace/moved");
  const cat = await scope.start("cat moved -", { open_stdin: true });
  relay.cut("/stdin");
  await cat.write("z\n", { close: true });
  assert.equal((await cat.wait()).stdout, "x\nyy\nz\n");
  relay.cut("DELETE");
  await scope.files.delete("/workspace/moved");
  assert.equal(relay.drops, 8);

  const [first, again] = [
    await scope.run("true", { idempotency_key: "k" }),
    await scope.run("true", { idempotency_key: "k" }),
  ];
  assert.equal(again.id, first.id);
  relay.cut("POST /v1/keys");
  await assert.rejects(relayed.keys.create("viewer"), paddock.OutcomeUnknown);
});

test("what cannot be repeated says so", async (t) => {
  const relay = await Relay.start(t);
  const scope = await newScope(t, {}, new Client({ url: relay.url }));
  const source = () => Readable.from([Buffer.alloc(300_000)]);
  relay.cut("PUT");
  await assert.rejects(scope.files.write("/workspace/a", source()), paddock.ConnectionFailed);
  relay.cut("PUT");
  await assert.rejects(scope.files.write("/workspace/a", source(), { append: true }), paddock.OutcomeUnknown);
  relay.cut("GET", { after: 100_000 });
  await assert.rejects(async () => all(await scope.files.download("/workspace/a")), paddock.ConnectionFailed);
  relay.cut("GET", { after: 100_000 });
  assert.equal((await scope.files.readBytes("/workspace/a")).length, 600_000);

  relay.cut("/commands ");
  await assert.rejects(
    new Client({ url: relay.url, retry_seconds: 0 }).scope(scope.id).run("true"),
    paddock.OutcomeUnknown,
  );
});

test("a run that loses the server after its start does not invite a repeat", async (t) => {
  const started: Answer = (response) => response.end('{"id": "c1"}');
  for (const lost of [drop, refuse(429, "rate_limited")]) {
    for (const on_event of [undefined, () => {}]) {
      const scope = new Client({ url: await scripted(t, started, lost), retry_seconds: 0 }).scope("s");
      await assert.rejects(scope.run("true", { on_event }), { name: "OutcomeUnknown", message: /command c1 was/ });
    }
  }
});

test("a later refusal does not hide that a change may have happened", async (t) => {
  const merge = async (...answers: Answer[]) =>
    new Client({ url: await scripted(t, ...answers) }).scope("s").merge("f");
  await assert.rejects(merge(drop, refuse(401, "unauthenticated")), paddock.OutcomeUnknown);
  await assert.rejects(merge(refuse(429, "rate_limited"), refuse(401, "unauthenticated")), paddock.Unauthenticated);
  await assert.rejects(merge(drop, refuse(409, "merge_conflict")), paddock.MergeConflict);
  await assert.rejects(merge(refuse(418, "from_a_later_version")), {
    name: "PaddockError",
    code: "from_a_later_version",
  });
  const merged = await merge(drop, refuse(409, "conflict", { under_way: true }), (response) =>
    response.end('{"items":[]}'),
  );
  assert.deepEqual(merged.items, []);
});

test("a job outlasts the five minutes that Node waits, and a bad certificate is not tried again", async () => {
  function failing(...codes: string[]): paddock.Scope {
    const fetch = () => {
      const code = codes.shift();
      if (!code) return Promise.resolve(new Response('{"id": "made"}'));
      return Promise.reject(new TypeError("fetch failed", { cause: Object.assign(new Error(), { code }) }));
    };
    return new Client({ fetch, retry_seconds: codes[0] === "CERT_HAS_EXPIRED" ? 600 : 0 }).scope("s");
  }
  assert.equal((await failing("UND_ERR_HEADERS_TIMEOUT", "UND_ERR_HEADERS_TIMEOUT").snapshot()).id, "made");
  await assert.rejects(failing("CERT_HAS_EXPIRED").info(), /CERT_HAS_EXPIRED/);
  await assert.rejects(failing("ECONNREFUSED").run("true"), paddock.ConnectionFailed);
});

test("a cutover is waited out, or passed by its holder", async (t) => {
  const scope = await newScope(t);
  const lock = (method: string, query: string, body?: string) =>
    fetch(`${url}/v1/locks/workspace-cutover${query}`, { method, body, headers: { Authorization: `Bearer ${key}` } });
  assert.ok((await lock("PUT", "", '{"operation_id": "op", "ttl_seconds": 600}')).ok);
  await assert.rejects(new Client({ retry_seconds: 0 }).scope(scope.id).run("true"), paddock.CutoverInProgress);
  assert.equal((await new Client({ lock_operation: "op" }).scope(scope.id).run("true")).exit_code, 0);
  const patient = new Client({
    retry_seconds: 120,
    async fetch(url, init) {
      const response = await fetch(url, init);
      if (response.status === 423) await lock("DELETE", "?operation_id=op");
      return response;
    },
  });
  assert.equal((await patient.scope(scope.id).run("true")).exit_code, 0);
});

test("silence ends a call, and so does a signal during a pause", async (t) => {
  for (const silent of [() => {}, (response: http.ServerResponse) => void response.write("{")]) {
    const impatient = new Client({ url: await scripted(t, silent), timeout: 0.2, retry_seconds: 0 });
    await assert.rejects(impatient.whoami(), { code: "connection_failed", message: /nothing came/ });
  }
  const busy = await scripted(t, (response) => refuse(429, "rate_limited")(response.setHeader("Retry-After", "3000")));
  await assert.rejects(new Client({ url: busy }).whoami(), { code: "rate_limited", retry_after: 3000 });
  const signal = AbortSignal.timeout(300);
  await assert.rejects(new Client({ url: busy, retry_seconds: 9000 }).whoami({ signal }), { name: "TimeoutError" });
});

test("a signal that outlives its calls keeps no listeners", async (t) => {
  const { signal } = new AbortController();
  const scope = await newScope(t);
  await scope.run("echo a >a", { signal, on_event: () => {} });
  await all(await scope.files.download("/workspace/a", { signal }));
  await assert.rejects(scope.files.stat("/nowhere", { signal }), paddock.FileNotFound);
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("mistakes in setting up are named, and the key is never shown", async (t) => {
  assert.throws(() => new Client({ key: " " }), /set PADDOCK_KEY/);
  assert.throws(
    () => new Client({ key: "se cret" }),
    (error) => !inspect(error).includes("cret"),
  );
  assert.throws(
    () => new Client({ url: key }),
    (error) => !inspect(error).includes(key),
  );
  assert.throws(() => new Client({ url: "http://paddock.test" }), /unencrypted/);
  assert.throws(() => new Client({ url: "http://localhost:1@paddock.test" }), paddock.ConfigurationError);
  assert.equal((await new Client({ url: ` ${url.toUpperCase()}/\r\n`, key: `${key}\n` }).whoami()).role, "admin");
  assert.ok(!inspect([client, client.scope("s")], { depth: null, showHidden: true }).includes(key));

  let followed = false;
  const elsewhere = await scripted(t, (response) => response.end(String((followed = true))));
  const redirect: Answer = (response) => response.writeHead(307, { Location: elsewhere }).end();
  for (const answer of [redirect, (response: http.ServerResponse) => response.end("<html>")]) {
    await assert.rejects(new Client({ url: await scripted(t, answer) }).whoami(), paddock.UnexpectedResponse);
  }
  assert.equal(followed, false);
});

test("events parse alike however they are cut, and random bytes never throw", () => {
  const stream = Buffer.from(": beat\n\nevent: a\r\nid: 7\ndata: é\ndata:€: x\n\ndata\n\ndata: cut");
  let seed = 1;
  const random = (below: number) => (seed = (seed * 48271) % 2147483647) % below;
  function parse(bytes: Uint8Array, longest: number) {
    const parser = new EventParser();
    const events = [];
    for (let at = 0; at < bytes.length;) events.push(...parser.feed(bytes.subarray(at, (at += 1 + random(longest)))));
    return events;
  }
  for (let round = 0; round < 500; round++) {
    assert.deepEqual(parse(stream, 9), [
      { name: "a", id: "7", data: "é\n€: x" },
      { name: "message", id: undefined, data: "" },
    ]);
    const mutated = stream.map((byte) => (random(10) ? byte : random(256)));
    assert.deepEqual(parse(mutated, 5), parse(mutated, 1000));
  }
});
