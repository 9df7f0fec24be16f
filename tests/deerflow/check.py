"""Runs the provider inside DeerFlow: its config loader, middleware and tools, under a scripted model.

It is not part of `make test`, since DeerFlow is on no package index. With the Python of an environment that
has DeerFlow's harness and the SDK, and with PADDOCK_URL and PADDOCK_KEY set:

    python tests/deerflow/check.py
"""

import asyncio
import json
import os
import sys
import tempfile
import uuid
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

NOTE = "/mnt/user-data/workspace/note.txt"
SKILL = "/mnt/skills/public/greet/SKILL.md"


def configure(home):
    skill = home / "skills/public/greet/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: greet\ndescription: Says hello\n---\nWave first.\n")
    sandbox = {"use": "paddock_sandbox.deerflow:PaddockSandboxProvider", "environment": {"WHO": "deer"}}
    config = {"models": [], "sandbox": sandbox, "skills": {"path": str(home / "skills")}}
    (home / "config.yaml").write_text(json.dumps(config))
    os.environ.update(DEER_FLOW_HOME=str(home), DEER_FLOW_CONFIG_PATH=str(home / "config.yaml"))


def build_agent():
    from deerflow.agents.thread_state import ThreadState
    from deerflow.sandbox import tools
    from deerflow.sandbox.middleware import SandboxMiddleware
    from langchain.agents import create_agent

    from sdk_model import ScriptedModel

    names = ("bash", "ls", "glob", "grep", "read_file", "write_file", "str_replace")
    stock = [getattr(tools, f"{name}_tool") for name in names]
    return create_agent(ScriptedModel(), stock, middleware=[SandboxMiddleware()], state_schema=ThreadState)


def turn(invoke, thread, *steps):
    """Each step is a tool, its arguments, and text that its result must hold."""
    script = json.dumps([(name, {"description": name, **arguments}) for name, arguments, _ in steps])
    state = invoke({"messages": [("user", script)]}, context={"thread_id": thread, "user_id": "ann"})
    for (name, _, expected), result in zip(steps, json.loads(state["messages"][-1].text), strict=True):
        assert expected in result, f"{name}: {expected!r} is not in {result!r}"
        print("ok", name, repr(result[:70]))


def check():
    from deerflow.config.paths import get_paths
    from deerflow.sandbox.sandbox_provider import shutdown_sandbox_provider

    agent, thread = build_agent(), str(uuid.uuid4())
    turn(
        agent.invoke,
        thread,
        ("write_file", {"path": NOTE, "content": "one\ntwo\n"}, "OK"),
        ("str_replace", {"path": NOTE, "old_str": "two", "new_str": "three"}, "OK"),
        ("bash", {"command": "cp note.txt ../outputs/; echo $WHO $PWD"}, "deer /mnt/user-data/workspace"),
        ("bash", {"command": "echo 5 passed; exit 2"}, "5 passed\nExit Code: 2"),
        ("read_file", {"path": SKILL}, "Wave first."),
        ("write_file", {"path": SKILL, "content": ""}, "Permission denied"),
    )
    assert (get_paths().sandbox_outputs_dir(thread, user_id="ann") / "note.txt").read_text() == "one\nthree\n"
    turn(
        lambda *state, **options: asyncio.run(agent.ainvoke(*state, **options)),
        thread,
        ("read_file", {"path": NOTE, "start_line": 2, "end_line": 2}, "three"),
        ("ls", {"path": "/mnt/user-data"}, NOTE),
        ("glob", {"path": "/mnt/user-data", "pattern": "**/*.txt"}, NOTE),
        ("grep", {"path": "/mnt/user-data", "pattern": "THREE"}, f"{NOTE}:2: three"),
        ("grep", {"path": "/mnt/user-data", "pattern": "("}, "Invalid regex"),
    )
    turn(agent.invoke, str(uuid.uuid4()), ("read_file", {"path": NOTE}, "File not found"))
    shutdown_sandbox_provider()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        configure(Path(folder))
        check()
