// E2B's code interpreter for JavaScript, as its manual uses it. It prints "done" if all went well.
const assert = require("node:assert/strict");
const { Sandbox, TimeoutError } = require("@e2b/code-interpreter");

async function main() {
  const box = await Sandbox.create();
  const heard = [];
  const ran = await box.runCode("x = '😀' * 100_000; print(x); x", { onStdout: ({ line }) => heard.push(line) });
  assert.equal(heard.join(""), `${ran.text}\n`);
  assert.equal(ran.text, "😀".repeat(100_000));

  const drawn = await box.runCode("import matplotlib.pyplot as plt; plt.pie([1, 3], labels=['a', 'b']); plt.show()");
  const { png, chart } = drawn.results[0];
  assert.ok(png);
  assert.deepEqual(chart.elements.map(({ label, angle }) => [label, angle]), [["a", 90], ["b", 270]]);

  const context = await box.createCodeContext({ language: "javascript" });
  assert.deepEqual((await box.listCodeContexts()).at(-1), context);
  const imported = await box.runCode("import { sep } from 'path'; console.log(sep)", { context });
  assert.deepEqual(imported.logs.stdout, ["/\n"]);
  await box.restartCodeContext(context);
  assert.equal((await box.runCode("sep", { context })).error.name, "ReferenceError");
  await box.removeCodeContext(context);

  await assert.rejects(box.runCode("while True: pass", { timeoutMs: 1000 }), TimeoutError);
  assert.equal((await box.runCode("len(x)")).text, "100000");
  await box.kill();
  console.log("done");
}

main();
