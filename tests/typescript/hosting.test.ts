// What a hosted product uses: cells of code, previews, links, webhooks and usage.

import assert from "node:assert/strict";
import http from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import * as paddock from "paddock-sandbox";

import { all, client, newScope, next, SITE, url } from "./support.js";

/** Asks until there is an answer. */
async function eventually<T>(ask: () => Promise<T | undefined>): Promise<T> {
  for (let tries = 0; tries < 1200; tries++, await setTimeout(100)) {
    const answer = await ask();
    if (answer) return answer;
  }
  throw new Error("it never came");
}

test("cells share a context, which outlasts an abort and ends at a restart", async (t) => {
  const scope = await newScope(t, { image: "analysis" });
  const seen: string[] = [];
  const first = await scope.runCode("n = 6; print('é'); n * 7", { on_event: (event) => seen.push(event.type) });
  assert.deepEqual([first.stdout, first.results[0]?.["text/plain"], first.exception], ["é\n", "42", null]);
  assert.deepEqual([...new Set(seen)].sort(), ["exit", "result", "stdout"]);

  const stop = new AbortController();
  const code = "import time; print(flush=True); time.sleep(600)";
  await assert.rejects(scope.runCode(code, { signal: stop.signal, on_event: () => stop.abort() }), {
    name: "AbortError",
  });
  const events = await all((await scope.startCode("n / 0")).events());
  assert.ok(events.some((event) => event.type === "exception" && event.exception.name === "ZeroDivisionError"));

  const { name } = await next(scope.contexts.list());
  await scope.contexts.restart(name);
  assert.equal((await scope.runCode("n")).exception?.name, "NameError");
  await scope.contexts.delete(name);
  await assert.rejects(scope.contexts.get(name), paddock.NotFound);
});

test("previews and links work with no key until they are deleted", async (t) => {
  const scope = await newScope(t);
  const inbox = await scope.links.create("/workspace/index.html", { method: "PUT" });
  assert.ok((await fetch(inbox.url, { method: "PUT", body: "hello" })).ok);
  const link = await scope.links.create("/workspace/index.html");
  assert.equal(await (await fetch(link.url)).text(), "hello");
  await scope.links.delete(link.id);
  assert.equal((await fetch(link.url)).ok, false);
  assert.equal((await scope.links.get((await next(scope.links.list())).id)).method, "PUT");

  await scope.services.put("web", "httpd -f -p 8000", { port: 8000 });
  const preview = await scope.previews.create(8000, { expires_seconds: 600 });
  // Node, unlike a browser, does not know that names under localhost are loopback.
  const { host, search } = new URL(preview.url);
  const page = await new Promise<http.IncomingMessage>((resolve) =>
    http.get(`${url}/${search}`, { headers: { host } }, resolve),
  );
  assert.equal(await text(page), "hello");
  assert.equal((await scope.previews.get(preview.id)).port, 8000);
  await scope.previews.delete(preview.id);
  assert.deepEqual(await all(scope.previews.list()), []);
});

test("a webhook's attempts are listed, and a decision says for whom it was made", async (t) => {
  const hook = await client.webhooks.create(`http://${SITE}/hook`, { types: ["approval.*"] });
  assert.match(hook.secret, /^whsec_/);
  const scope = await newScope(t);
  await scope.start(`wget -q http://${SITE}/`);
  const { id } = await next(client.approvals.watch({ scope_id: scope.id }));
  assert.equal((await client.approvals.decide(id, "deny", { on_behalf_of: "Ann" })).on_behalf_of, "Ann");

  const attempt = await eventually(async () => (await all(client.webhooks.deliveries(hook.id))).at(-1));
  assert.equal(attempt.type, "approval.created");
  await client.webhooks.update(hook.id, { enabled: false });
  assert.equal((await client.webhooks.get(hook.id)).enabled, false);
  await client.webhooks.delete(hook.id);
  assert.deepEqual(await all(client.webhooks.list()), []);
});

test("usage and samples", async (t) => {
  const scope = await newScope(t, { subject: "billed" });
  await scope.start("while :; do usleep 10000; done");
  const sample = await eventually(async () => (await scope.metrics({ limit: 1 }))[0]);
  assert.ok(sample.memory_limit_bytes > 0);
  await scope.stop();
  const used = await eventually(async () =>
    (await all(client.usage({ subject: "billed", group_by: "scope" }))).find((each) => each.cpu_seconds > 0),
  );
  assert.equal(used.scope_id, scope.id);
});
