// Uses E2B's JavaScript SDK as its documentation does. tests/e2e/slow/test_e2b_sdks.py runs it.
"use strict";
const assert = require("node:assert/strict");
const { randomBytes, randomUUID } = require("node:crypto");

// The SDK's defaults are E2B's hosted service, which a test must never reach.
assert.match(process.env.E2B_API_URL, /^http:\/\/127\.0\.0\.1:/);
assert.match(process.env.E2B_SANDBOX_URL, /^http:\/\/127\.0\.0\.1:/);
assert.equal(process.env.E2B_DOMAIN, "localhost");

const { Sandbox, CommandExitError, NotFoundError, TimeoutError } = require(process.argv[2]);

async function listed(query) {
  const pages = Sandbox.list({ query, limit: 1 });
  const found = [];
  while (pages.hasNext) found.push(...(await pages.nextItems()).map((info) => info.sandboxId));
  return found;
}

async function lifecycle() {
  const metadata = { "k y": `a&b=c% é${randomUUID()}` };
  const first = await Sandbox.create({ metadata, timeoutMs: 100_000 });
  const second = await Sandbox.create("debian", { metadata, allowInternetAccess: false });
  const info = await first.getInfo();
  assert.deepEqual([info.metadata, info.endAt - info.startedAt], [metadata, 100_000]);
  assert.deepEqual(await listed({ metadata }), [second.sandboxId, first.sandboxId]);
  await first.setTimeout(1_000_000);
  assert.ok((await first.getInfo()).endAt > info.endAt);

  await first.files.write("kept.txt", "kept");
  assert.deepEqual([await first.pause(), await first.pause(), await first.isRunning()], [true, false, false]);
  assert.deepEqual(await listed({ metadata, state: ["paused"] }), [first.sandboxId]);
  assert.equal(await (await Sandbox.connect(first.sandboxId)).files.read("kept.txt"), "kept");

  const sleeper = await first.commands.run("sleep 100", { background: true });
  const ended = assert.rejects(sleeper.wait(), TimeoutError);
  await Promise.all([first.kill(), second.kill(), ended]);
  assert.equal(await Sandbox.kill(first.sandboxId), false);
  await assert.rejects(Sandbox.connect(first.sandboxId), NotFoundError);
  await assert.rejects(Sandbox.create({ network: { denyOut: ["192.0.2.1"] } }), /cannot enforce/);
}

async function commands(box) {
  const result = await box.commands.run("echo $A $B $PWD; echo e >&2", { envs: { B: "b" } });
  assert.deepEqual([result.stdout, result.stderr, result.exitCode], ["a b /home/user\n", "e\n", 0]);
  await assert.rejects(box.commands.run("exit 3"), (error) => error instanceof CommandExitError && error.exitCode === 3);
  await assert.rejects(box.commands.run("sleep 100", { timeoutMs: 300 }), TimeoutError);

  const handle = await box.commands.run("echo before; read a; echo $a", { background: true, stdin: true });
  await handle.disconnect();
  assert.ok((await box.commands.list()).some((each) => each.pid === handle.pid));
  const again = await box.commands.connect(handle.pid);
  await box.commands.sendStdin(handle.pid, "after\n");
  assert.match((await again.wait()).stdout, /after\n$/);

  const sleeper = await box.commands.run("sleep 100", { background: true });
  assert.deepEqual([await sleeper.kill(), await box.commands.kill(sleeper.pid)], [true, false]);
  await assert.rejects(sleeper.wait(), /signal: killed/);

  const shown = [];
  const terminal = await box.pty.create({ cols: 80, rows: 24, onData: (data) => shown.push(data) });
  await box.pty.resize(terminal.pid, { cols: 100, rows: 30 });
  await box.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(Buffer.concat(shown).toString(), /30 100/);
}

async function files(box) {
  const bytes = randomBytes(3_000_000);
  for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
    await box.files.write("blob", new Blob([bytes]), options);
    assert.ok(bytes.equals(await box.files.read("blob", { format: "bytes" })));
  }
  await box.files.write("streamed", new Blob([bytes]).stream());
  assert.equal((await box.files.getInfo("streamed")).size, bytes.length);
  const many = ["d/1", 'q"uote', "back\\slash", "é +"].map((name) => ({ path: `many/${name}`, data: name }));
  await box.files.write([...many, { path: "empty", data: "" }]);
  for (const { path, data } of many) assert.equal(await box.files.read(path), data);
  assert.equal(await box.files.read("empty"), "");

  assert.deepEqual([await box.files.makeDir("x/y"), await box.files.makeDir("x/y")], [true, false]);
  await box.files.rename("empty", "x/z");
  assert.deepEqual((await box.files.list("x")).map((each) => `${each.name} ${each.type}`), ["y dir", "z file"]);

  const changes = new EventTarget();
  const changed = new Promise((resolve) => changes.addEventListener("change", (event) => resolve(event.detail)));
  const watch = await box.files.watchDir("x", (detail) => changes.dispatchEvent(Object.assign(new Event("change"), { detail })));
  await box.files.remove("x/z");
  const { name, type } = await changed;
  assert.deepEqual([name, type], ["z", "remove"]);
  await watch.stop();
  assert.equal(await box.files.exists("x/z"), false);
  await assert.rejects(box.files.read("x/z"), NotFoundError);
}

async function signedUrls(box) {
  const body = new FormData();
  body.append("file", new Blob(["hello"]));
  const sent = await fetch(await box.uploadUrl("a b+é.txt", { useSignatureExpiration: 600 }), { method: "POST", body });
  assert.equal(sent.status, 200);
  assert.equal(await (await fetch(await box.downloadUrl("a b+é.txt"))).text(), "hello");
  assert.equal(box.getHost(8000), `8000-${box.sandboxId}.localhost:${new URL(process.env.E2B_API_URL).port}`);
}

async function main() {
  await lifecycle();
  const box = await Sandbox.create({ envs: { A: "a" } });
  await commands(box);
  await files(box);
  await signedUrls(box);
  await box.kill();
}

main().then(() => process.stdout.write("done\n", () => process.exit(0)));
