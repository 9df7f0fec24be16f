import assert from "node:assert/strict";
import { test } from "node:test";

import * as paddock from "paddock-sandbox";
import { Client, pack } from "paddock-sandbox";

import { all, client, GREETING, newScope, next, SITE } from "./support.js";

test("a scope is found by its thread, changed, paused and deleted", async () => {
  const thread = "chät 1/😀+&";
  const scope = await client.createScope(thread, {
    subject: "ann+1 &co",
    env: { A: "1", B: "2" },
    metadata: { a: [1] },
  });
  assert.equal((await client.createScope(thread, { subject: "ann+1 &co" })).id, scope.id);
  const found = await all(client.scopes({ subject: "ann+1 &co", thread_id: thread }));
  assert.deepEqual(
    found.map((each) => [each.id, each.metadata]),
    [[scope.id, { a: [1] }]],
  );

  const { revision } = await scope.info();
  await scope.update({ env: { A: null }, if_revision: revision });
  await assert.rejects(scope.update({ idle_seconds: 5, if_revision: revision }), paddock.RevisionMismatch);
  assert.equal((await scope.run("echo $A-$B")).stdout, "-2\n");
  assert.equal((await scope.pause({ keep_processes: true })).paused, true);
  await assert.rejects(scope.run("true"), paddock.ScopePaused);
  assert.equal((await scope.resume()).paused, false);
  assert.equal((await scope.stop()).sandbox.state, "stopped");
  await assert.rejects(scope.recover(), paddock.Conflict);
  await scope.delete();
  await assert.rejects(scope.info(), { name: "ScopeDeleted", code: "scope_deleted", status: 410 });
});

test("a retired owner is stale", async (t) => {
  const scope = await newScope(t);
  const helper = await scope.addOwner("helper");
  assert.deepEqual((await all(scope.owners())).map((owner) => owner.kind).sort(), ["primary", "subagent"]);
  await assert.rejects(helper.stop(), paddock.Forbidden);
  await scope.retireOwner(helper.owner_id ?? "");
  await assert.rejects(helper.run("true"), paddock.StaleOwner);
});

test("a name cannot mean everyone, or lead to another route", async (t) => {
  await assert.rejects(all(client.scopes({ thread_id: "" })), paddock.InvalidRequest);
  await assert.rejects(client.secrets.delete(".."), paddock.InvalidRequest);
  await assert.rejects(client.secrets.get("../whoami"), paddock.InvalidRequest);
  assert.throws(() => client.scope("x", { owner_id: "y" }), paddock.InvalidRequest);
  assert.throws(() => client.scope("x", { owner_id: "y", thread_id: "a\r\nb: c" }), paddock.InvalidRequest);
  await assert.rejects((await newScope(t)).files.readBytes("/\ud800"), paddock.InvalidRequest);
});

test("a list follows its pages", async () => {
  for (let i = 0; i < 101; i++) await client.createScope(`page-${i}`, { subject: "many" });
  assert.equal(new Set((await all(client.scopes({ subject: "many" }))).map((each) => each.id)).size, 101);
});

test("a lease is renewed until it is released, or refused for good", async (t) => {
  const calls: string[] = [];
  let answered = () => {};
  const watched = new Client({
    async fetch(url, init) {
      const response = await fetch(url, init);
      if (url.includes("/lease")) calls.push(`${init.method} ${response.status}`);
      answered();
      return response;
    },
  });
  // The lease's own timer does not keep Node running.
  const alive = setInterval(() => answered(), 20);
  t.after(() => clearInterval(alive));
  async function until(condition: () => unknown): Promise<void> {
    while (!condition()) await new Promise<void>((resolve) => (answered = resolve));
  }

  const scope = await newScope(t, {}, watched);
  {
    await using lease = await scope.lease({ ttl_seconds: 1 });
    await until(() => calls.length >= 3);
    assert.equal(lease.lost, undefined);
  }
  assert.deepEqual([...new Set(calls)], ["PUT 200", "DELETE 204"]);
  assert.equal(calls.at(-1), "DELETE 204");

  const lease = await scope.lease({ ttl_seconds: 1 });
  await scope.delete();
  await until(() => lease.lost);
  assert.ok(lease.lost instanceof paddock.ScopeDeleted);
  await lease.release();
});

test("approvals are watched and decided, and grants revoked", async (t) => {
  const scope = await newScope(t);
  const stop = new AbortController();
  const pending = client.approvals.watch({ scope_id: scope.id, signal: stop.signal });
  const command = await scope.start(`wget -qO- http://${SITE}/`);
  const approval = await next(pending);
  assert.deepEqual([approval.host, approval.command_id], [SITE, command.id]);

  const other = await scope.start("wget -qO- http://other.test/");
  const unwanted = await next(pending);
  await client.approvals.decide(unwanted.id, "deny", { reason: "unknown" });
  assert.equal((await other.wait()).refusals?.[0]?.note, "unknown");
  await assert.rejects(client.approvals.decide(unwanted.id, "allow_sandbox"), paddock.AlreadyDecided);
  const waiting = next(pending);
  stop.abort(new Error("enough"));
  await assert.rejects(waiting, /enough/);

  await client.approvals.decide(approval.id, "allow_temporary", { scope_id: scope.id });
  assert.ok(
    (await all(command.events())).some((event) => event.type === "approval" && event.approval.id === approval.id),
  );
  assert.equal((await command.wait()).stdout, GREETING);
  assert.equal((await client.approvals.get(approval.id)).decision, "allow_temporary");
  await client.approvals.revokeGrant((await next(scope.grants())).id);
  assert.deepEqual(await all(scope.grants()), []);
  assert.equal((await all(client.approvals.list({ scope_id: scope.id, state: "decided" }))).length, 2);
});

test("the feed is followed, and taken up again", async (t) => {
  const scope = await newScope(t);
  const feed = client.events({ scope_id: scope.id });
  const first = await next(feed);
  assert.equal(first.type, "scope.created");
  const coming = next(feed);
  await scope.update({ idle_seconds: 7 });
  assert.deepEqual(await next(client.events({ scope_id: scope.id, after: first.id })), await coming);
});

test("secrets, skills, keys and the tenant's settings", async (t) => {
  await client.secrets.put("model", "real", { hosts: [SITE], env: "MODEL_KEY", subject: "bob" });
  assert.equal((await client.secrets.get("model", { subject: "bob" })).env, "MODEL_KEY");
  const long = `${"é".repeat(45)}/${"n".repeat(120)}.sh`;
  await client.skills.put("review", pack({ "SKILL.md": "Cite.", [long]: "#!/bin/sh\necho ran" }), { subject: "bob" });
  const scope = await newScope(t, { subject: "bob", secrets: ["model"] });
  const { stdout } = await scope.run(`echo $MODEL_KEY; /skills/review/${long}; cat /skills/review/SKILL.md`);
  assert.equal(stdout, "paddock-stand-in-for-model\nran\nCite.");
  assert.equal((await client.skills.setEnabled("review", false, { subject: "bob" })).enabled, false);
  await client.skills.delete("review", { subject: "bob" });
  await client.secrets.delete("model", { subject: "bob" });
  assert.deepEqual([await all(client.skills.list()), await all(client.secrets.list())], [[], []]);

  const { id, key } = await client.keys.create("viewer", { subject: "bob" });
  const viewer = new Client({ key });
  assert.equal((await viewer.whoami()).subject, (await client.keys.get(id)).subject);
  assert.equal((await next(client.keys.list({ subject: "bob" }))).id, id);
  await client.keys.delete(id);
  await assert.rejects(viewer.whoami(), paddock.Unauthenticated);

  await client.updateTenant({ auto_recover_seconds: 600 });
  assert.equal((await client.tenant()).auto_recover_seconds, 600);
});

test("snapshots are forked, compared, merged and restored", async (t) => {
  const scope = await newScope(t);
  await scope.files.write("/workspace/a", "one\n");
  const snapshot = await scope.snapshot();
  assert.equal(
    (await next(client.snapshots.list({ scope_id: scope.id }))).id,
    (await client.snapshots.get(snapshot.id)).id,
  );
  assert.ok((await all(client.snapshots.entries(snapshot.id))).some((entry) => entry.path === "a"));

  const fork = await newScope(t, { from_snapshot: snapshot.id });
  await fork.run("echo two >a; touch b.log c.tmp");
  assert.deepEqual(
    (await fork.changes({ exclude: ["*.log", "*.tmp"] })).map((each) => each.path),
    ["a"],
  );
  assert.match(new TextDecoder().decode(await fork.diff({ path: "a" })), /^\+two$/m);
  await scope.files.write("/workspace/a", "three\n");
  await assert.rejects(scope.merge(fork), (error) => error instanceof paddock.MergeConflict && error.paths[0] === "a");
  await scope.restore(snapshot.id);
  assert.equal((await scope.merge(fork)).items.length, 3);
  assert.equal(await scope.files.readText("/workspace/a"), "two\n");
  await assert.rejects(client.snapshots.delete(snapshot.id), paddock.Conflict);
});

test("checkpoints, services and templates", async (t) => {
  const scope = await newScope(t);
  await scope.files.write("/workspace/index.html", "kept");
  const checkpoint = await scope.checkpoints.create();
  await scope.files.delete("/workspace/index.html");
  await scope.checkpoints.restore(checkpoint.id);
  assert.ok((await all(scope.checkpoints.list())).some((each) => each.id === checkpoint.id));
  await scope.checkpoints.delete(checkpoint.id);
  await assert.rejects(scope.checkpoints.get(checkpoint.id), paddock.NotFound);

  await scope.services.put("web", "httpd -f -p 8000", { port: 8000 });
  const template = await client.templates.create("site", scope, { env: { FROM: "template" }, private: true });
  assert.ok(template.private);
  assert.equal((await client.templates.get("site@1")).id, template.id);
  const copy = await newScope(t, { template: "site" });
  assert.equal((await copy.run("echo $FROM")).stdout, "template\n");
  assert.equal((await copy.services.get("web", { wait: 100 })).state, "ready");
  assert.equal((await copy.run("wget -Y off -qO- 127.0.0.1:8000")).stdout, "kept");
  await copy.services.delete("web");
  await client.templates.delete("site");
  assert.deepEqual([await all(copy.services.list()), await all(client.templates.list())], [[], []]);
});
