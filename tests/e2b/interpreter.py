"""E2B's code interpreter for Python, as its manual uses it. It prints "done" if all went well."""

import asyncio
import base64

from e2b_code_interpreter import AsyncSandbox, Context, Sandbox

from e2b import NotFoundException, SandboxException, TimeoutException

BARS = """
import matplotlib.pyplot as plt
plt.bar(["a", "b"], [1, 2], label="units")
plt.ylabel("Weight (kg)")
plt.show()
"""


def fails(kind, action, *arguments, **options):
    try:
        action(*arguments, **options)
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind}")


def results(box):
    heard = []
    ran = box.run_code("x = 'é'; print(x * 100_000); x", on_stdout=heard.append, on_result=heard.append)
    assert ("".join(ran.logs.stdout), ran.text, ran.execution_count) == ("é" * 100_000 + "\n", "é", 1)
    assert heard[0].timestamp and heard[-1].is_main_result
    assert box.run_code("{'a': list(range(2000))}").results[0].json == {"a": list(range(2000))}
    assert box.run_code("'é' * 400_000").text == "é" * 400_000
    assert box.run_code("import pandas; pandas.DataFrame({'a': [1, 2]})").results[0].data == {"a": [1, 2]}
    [bars] = box.run_code(BARS).results
    assert base64.b64decode(bars.png).startswith(b"\x89PNG") and not bars.extra and not bars.is_main_result
    assert (bars.chart.type, bars.chart.y_unit) == ("bar", "kg")
    assert [(bar.label, bar.value) for bar in bars.chart.elements] == [("a", 1), ("b", 2)]
    assert box.run_code("from PIL import Image; Image.new('RGB', (2, 2)).save('dot.png')").results[0].png
    assert box.files.exists("/home/user/dot.png")
    [own] = box.run_code("display({'text/latex': 'a', 'x/y': 'b'}, raw=True)").results
    assert (own.latex, own.extra) == ("a", {"x/y": "b"})
    error = box.run_code("y").error
    assert (error.name, error.value) == ("NameError", "name 'y' is not defined") and error.traceback
    assert "install" in box.run_code("1", language="java").error.value


def variables(box):
    assert box.run_code("process.env.WHO", language="js", envs={"WHO": "bob"}).text == "bob"
    assert box.run_code("process.env.WHO", language=" JavaScript ").text == "ada"
    assert box.run_code("echo $WHO $PWD", language="bash").logs.stdout == ["ada /home/user\n"]


def contexts(box):
    context = box.create_code_context(cwd="/tmp")
    assert vars(box.list_code_contexts()[-1]) == vars(context)
    assert box.run_code("import os; os.getcwd(), 'x' in dir()", context=context).text == "('/tmp', False)"
    box.restart_code_context(context)
    assert box.run_code("os", context=context).error.name == "NameError"
    box.remove_code_context(context)
    assert context.id not in [each.id for each in box.list_code_contexts()]
    fails(NotFoundException, box.remove_code_context, context)
    fails(NotFoundException, box.run_code, "1", context=Context("No such", "python", "/"))
    assert "install" in fails(SandboxException, box.create_code_context, language="cobol")


def endings(box):
    fails(TimeoutException, box.run_code, "import time; time.sleep(900)", timeout=2)
    assert Sandbox.connect(box.sandbox_id).run_code("x").text == "é"
    assert box.run_code("import os; os._exit(1)").error.name == "ContextRestarting"
    endless = "print(1, flush=True); import time; time.sleep(900)"
    assert "killed" in fails(TimeoutException, box.run_code, endless, on_stdout=lambda _: box.kill())


async def without_blocking(sandbox_id):
    box = await AsyncSandbox.connect(sandbox_id)
    context = await box.create_code_context(language="ts")
    assert (await box.run_code("const n: number = 2; n * 21", context=context)).text == "42"


sandbox = Sandbox.create(envs={"WHO": "ada"})
assert [context.language for context in sandbox.list_code_contexts()] == ["python", "javascript"]
results(sandbox)
variables(sandbox)
contexts(sandbox)
asyncio.run(without_blocking(sandbox.sandbox_id))
endings(sandbox)
print("done")
