// The tools, under a scripted model, in both releases of the AI SDK.

import assert from "node:assert/strict";
import { test } from "node:test";

import * as ai6 from "ai";
import * as ai7 from "ai-7";
import { paddockTools, type PaddockTools } from "paddock-sandbox/ai";

import { scripted, type Step } from "./model.js";
import { all, client, newScope, SITE } from "./support.js";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

/** Makes the calls in turn, and gives what the model was sent for each. */
async function converse(
  ai: typeof ai6,
  tools: PaddockTools,
  steps: Step[],
  abortSignal?: AbortSignal,
): Promise<string[]> {
  const model = scripted(steps);
  await ai.generateText({ model, tools, prompt: "Go.", stopWhen: ai.stepCountIs(steps.length + 1), abortSignal });
  const results = model.doGenerateCalls
    .at(-1)
    ?.prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
  return (results ?? []).map((result) => JSON.stringify("output" in result && result.output));
}

for (const [release, ai] of [
  ["6", ai6],
  ["7", ai7 as unknown as typeof ai6],
] as const) {
  test(`release ${release}: a model works with files and commands, and is told its mistakes`, async (t) => {
    let opened = 0;
    const tools = paddockTools(() => (opened++, newScope(t)));
    const script: [...Step, RegExp][] = [
      ["write_file", { path: "src/a.sh", content: "echo draft; exit 2\n" }, /\/workspace\/src\/a.sh has 19 bytes/],
      ["edit_file", { path: "./src/a.sh", old: "draft", new: "final" }, /changed: 1/],
      ["run_command", { command: "sh a.sh", cwd: "src" }, /"exit_code":2,"stdout":"final\\n"/],
      ["list_files", { path: "." }, /"\/workspace\/src\/"/],
      ["glob", { pattern: "*.sh" }, /"\/workspace\/src\/a.sh"/],
      ["grep", { pattern: "fin.l" }, /a.sh:1:echo final/],
      ["read_file", { path: "missing" }, /"error-text".*missing/],
      ["read_file", { offset: 1 }, /"error-text".*path/],
      ["run_command", { command: "sleep 600", timeout_seconds: 0.1 }, /timed out after 0.1 seconds/],
      ["run_command", { command: `echo ${PNG} | base64 -d >a.png; head -c 300000 /dev/zero >a.bin` }, /"exit_code":0/],
      ["read_file", { path: "a.png" }, /^\{"type":"content".*"image\/png"/],
      ["read_file", { path: "a.bin" }, /^.{0,50}binary file.{0,100}$/],
    ];
    const results = await converse(
      ai,
      tools,
      script.map(([tool, input]) => [tool, input]),
    );
    script.forEach(([, , expected], i) => assert.match(results[i] ?? "", expected));
    assert.equal(opened, 1);
  });
}

test("results are sized for a model", async (t) => {
  const tools = paddockTools(await newScope(t));
  const results = await converse(ai6, tools, [
    ["run_command", { command: "seq 1000000; echo failed >&2; seq 100000 199999 >n; seq 99999 | tr -d '\\n' >long" }],
    ["read_file", { path: "n", offset: 10, limit: 100000 }],
    ["read_file", { path: "long" }],
    ["grep", { pattern: "1" }],
  ]);
  assert.ok(results.every((result) => result.length < 45_000));
  assert.match(results[0] ?? "", /"1\\n2\\n.*left out.*1000000\\n","stderr":"failed/);
  const page = JSON.parse((JSON.parse(results[1] ?? "") as { value: string }).value) as {
    content: string;
    next_offset: number;
  };
  assert.ok(page.content.startsWith("100010\n") && page.content.endsWith(`\n${100000 + page.next_offset - 1}\n`));
  assert.match(results[2] ?? "", /left out/);
  assert.match(results[3] ?? "", /There are more/);
});

test("an approval is seen while the tool waits, and the model is told the reason for a no", async (t) => {
  const tools = paddockTools(await newScope(t), {
    async on_event(event) {
      if (event.type !== "approval" || event.approval.state !== "pending") return;
      await client.approvals.decide(event.approval.id, "deny", { reason: "Use the cache" });
    },
  });
  const [result] = await converse(ai6, tools, [["run_command", { command: `wget -qO- http://${SITE}/` }]]);
  assert.match(result ?? "", /"notice":".*mirror.test.*Use the cache/);
});

test("aborting the model's run cancels its command", async (t) => {
  const scope = await newScope(t);
  const stop = new AbortController();
  const tools = paddockTools(scope, { on_event: () => stop.abort() });
  await converse(ai6, tools, [["run_command", { command: "echo; sleep 600" }]], stop.signal).catch(() => {});
  const [command] = await all(scope.commands());
  assert.equal((await scope.command(command?.id ?? "").wait()).state, "cancelled");
});

test("code keeps its state, and the model sees a chart as a picture", async (t) => {
  const tools = paddockTools(await newScope(t, { image: "analysis" }));
  const [chart, value, failure] = await converse(ai6, tools, [
    ["run_code", { code: "import matplotlib.pyplot as plt\nn = 6\nplt.plot([1, n]);" }],
    ["run_code", { code: "n * 7" }],
    ["run_code", { code: "n / 0" }],
  ]);
  const parts = (JSON.parse(chart ?? "") as { value: { text?: string; mediaType?: string }[] }).value;
  assert.deepEqual(
    parts.map((part) => part.mediaType),
    [undefined, "image/png"],
  );
  assert.ok((parts[0]?.text ?? "").length < 1000);
  assert.match(value ?? "", /results\\":\\"42/);
  assert.match(failure ?? "", /ZeroDivisionError/);
});
