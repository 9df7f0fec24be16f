"""A worker or a runtime that dies while a sandbox is being started."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import eventually
from sandboxes import folder

CONFIG = "/run/paddock/stage/config.json"


@pytest.fixture
def next_launch(tmp_path):
    """A shell script written here is run before the runtime's next launch, once."""
    return tmp_path / "next_launch"


@pytest.fixture
def stack(new_stack, tmp_path, next_launch):
    runtime, taken = tmp_path / "runc", tmp_path / "taken"
    runtime.write_text(
        f"""#!/bin/sh
        case " $* " in *" run "*) if mv {next_launch} {taken} 2>&-; then sh {taken}; fi ;; esac
        exec runc "$@"
        """
    )
    runtime.chmod(0o755)
    return new_stack(f"--runtime={runtime}", "--worker-flag=--pool=0")


def cgroups(scope):
    return [path for path, _, _ in os.walk("/sys/fs/cgroup") if path.endswith(scope.id)]


def test_a_container_that_is_made_after_its_worker_died_is_removed(stack, next_launch, tmp_path):
    scope, gate, waiting = stack.tenant().scope(), tmp_path / "gate", tmp_path / "waiting"
    os.mkfifo(gate)
    next_launch.write_text(f"touch {waiting}; timeout 100 cat {gate}")
    with ThreadPoolExecutor(1) as threads:
        threads.submit(scope.run, "true")
        eventually(waiting.exists)
        stack.kill("worker")
        gate.write_text("")
    assert scope.sh("echo started") == "started\n"
    assert "stop a sandbox" not in stack.log("worker")


def test_a_runtime_that_is_killed_half_way_leaves_no_cgroup(stack, next_launch, tmp_path):
    """This hook runs when the runtime has made the cgroups, and has yet to note them."""
    scope, seen = stack.tenant().scope(), tmp_path / "seen"
    script = f"find /sys/fs/cgroup -name '*{scope.id}' >{seen}; kill -KILL $PPID"
    hooks = {"createRuntime": [{"path": "/bin/sh", "args": ["sh", "-c", script], "env": ["PATH=/usr/bin"]}]}
    (tmp_path / "hooks").write_text(f'{{"hooks": {json.dumps(hooks)},')
    next_launch.write_text(
        f'rest=$(tail -c +2 {CONFIG}); printf %s "$rest" | cat {tmp_path}/hooks - >{CONFIG}'
    )
    assert scope.run("true")["state"] == "failed"
    assert seen.read_text()
    eventually(lambda: not folder(stack, scope).exists())
    assert cgroups(scope) == []
    assert scope.sh("echo started") == "started\n"
