import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, type CommandEvent } from "paddock-sandbox";

import { all, client, newScope, next, Relay } from "./support.js";

function text(events: CommandEvent[]): string {
  return events.map((event) => (event.type === "stdout" ? event.text : "")).join("");
}

test("a result is exact as bytes, and a failure is not thrown", async (t) => {
  const scope = await newScope(t);
  const stdin = new Uint8Array([0xef, 0xbb, 0xbf, 0, 0xff]);
  const result = await scope.run("cat; echo $WHO >&2; exit 3", { stdin, env: { WHO: "é" } });
  assert.deepEqual([result.exit_code, result.stdout, result.stderr], [3, "\ufeff\0\ufffd", "é\n"]);
  assert.deepEqual(result.stdout_bytes, stdin);
  assert.ok(!JSON.stringify(result).includes("stdout_bytes"));
  assert.equal((await scope.run(["echo", "$a b"])).stdout, "$a b\n");
  assert.equal((await scope.run("sleep 600", { timeout_seconds: 0.1 })).state, "timed_out");
  assert.equal((await all(scope.commands({ nonzero_exit: true }))).length, 2);
  assert.equal((await all(client.commands({ scope_id: scope.id }))).length, 3);
});

test("input, signals, a terminal and cancelling", async (t) => {
  const scope = await newScope(t);
  const counter = await scope.start("wc -c", { open_stdin: true });
  await counter.write(new Uint8Array(2_500_000), { idempotency_key: "large" });
  assert.equal((await counter.wait({ seconds: 0 })).state, "running");
  await counter.closeStdin();
  assert.equal((await scope.command(counter.id).wait()).stdout.trim(), "2500000");

  const terminal = await scope.start("read line; stty size", { pty: { cols: 80, rows: 24 }, open_stdin: true });
  await terminal.resize(100, 30);
  await terminal.write("\n");
  assert.match((await terminal.wait()).stdout, /30 100/);

  const sleeper = await scope.start("echo up; exec sleep 600");
  await next(sleeper.events());
  await sleeper.signal("SIGTERM");
  assert.equal((await sleeper.wait()).exit_code, 143);
  const other = await scope.start("sleep 600");
  await other.cancel();
  assert.equal((await other.wait()).state, "cancelled");
});

test("aborting `run` cancels the command, at whatever moment", async (t) => {
  const scope = await newScope(t);
  const reason = new Error("stopped by the user");
  await assert.rejects(scope.run("sleep 600", { signal: AbortSignal.abort(reason) }), reason);
  assert.deepEqual(await all(scope.commands()), []);

  for (const moment of ["/commands", "wait="]) {
    const stop = new AbortController();
    const hasty = new Client({
      fetch(url, init) {
        if (url.includes(moment)) queueMicrotask(() => stop.abort(reason));
        return fetch(url, init);
      },
    });
    await assert.rejects(hasty.scope(scope.id).run("sleep 600", { signal: stop.signal }), reason);
  }
  const stop = new AbortController();
  await assert.rejects(
    scope.run("echo; sleep 600", { signal: stop.signal, on_event: () => stop.abort(reason) }),
    reason,
  );
  await assert.rejects(scope.run("echo; sleep 600", { on_event: () => Promise.reject(reason) }), reason);

  const ended = await Promise.all((await all(scope.commands())).map(({ id }) => scope.command(id).wait()));
  assert.deepEqual(
    ended.map((each) => each.state),
    Array(4).fill("cancelled"),
  );
});

test("a stream resumes after dropped connections, and in another process", async (t) => {
  const relay = await Relay.start(t);
  const scope = await newScope(t, {}, new Client({ url: relay.url }));
  const command = await scope.start("seq 200000 | sed s/$/é€/");
  const { stdout } = await command.wait();
  relay.cut("/events", { after: 700 });
  relay.cut("/events", { after: 500_000, times: 3 });
  const events = await all(command.events());
  assert.equal(relay.drops, 4);
  assert.equal(text(events), stdout);
  assert.equal(events.at(-1)?.type, "exit");
  assert.deepEqual(
    await all(
      client
        .scope(scope.id)
        .command(command.id)
        .events({ after: events.at(-3)?.id }),
    ).then((rest) => rest.map((event) => event.id)),
    events.slice(-2).map((event) => event.id),
  );
});

test("a character that two pieces share is whole, and a gap is marked", async (t) => {
  const scope = await newScope(t);
  const command = await scope.start(String.raw`printf 'a\342\202'; read line; printf '\254\342'`, { open_stdin: true });
  const events = command.events();
  const first = await next(events);
  await command.write("\n");
  assert.equal(text([first, ...(await all(events))]), "a€\ufffd");

  const seen: string[] = [];
  await scope.run("seq 100000", { max_output_bytes: 1000, on_event: (event) => seen.push(event.type) });
  assert.ok(seen.includes("capped"));
});
