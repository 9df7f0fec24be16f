// docs/openapi.yaml gives working types under openapi-typescript's default options. Compiling this is half of the test.

import assert from "node:assert/strict";
import { test } from "node:test";

import createClient from "openapi-fetch";
import type { paths } from "paddock-sandbox/openapi";

import { key, url } from "./support.js";

test("a client that has only the generated types runs a command", async () => {
  const api = createClient<paths>({ baseUrl: url, headers: { Authorization: `Bearer ${key}` } });
  const made = await api.POST("/v1/scopes", { body: { thread_id: "generated", metadata: { user: { id: 1 } } } });
  const params = { path: { scope: made.data?.id ?? "" } };
  const ran = await api.POST("/v1/scopes/{scope}/commands", { params, body: { command: "echo hi >a; cat a" } });
  assert.deepEqual([ran.data?.exit_code?.toFixed(), ran.data?.stdout?.trim()], ["0", "hi"]);

  const listed = await api.GET("/v1/scopes/{scope}/commands", { params });
  assert.equal(listed.data?.items[0]?.state, "exited");
  const found = await api.POST("/v1/scopes/{scope}/files/grep", {
    params,
    body: { path: "/workspace", pattern: "hi" },
  });
  assert.equal(found.data?.items[0]?.line, 1);
  const snapshot = await api.POST("/v1/scopes/{scope}/snapshots", { params, body: {} });
  assert.equal(snapshot.data?.root, "/workspace");

  // @ts-expect-error The types refuse what the server refuses.
  const refused = await api.POST("/v1/scopes/{scope}/commands", { params, body: { command: 1 } });
  assert.equal(refused.error?.code, "invalid_request");
});
