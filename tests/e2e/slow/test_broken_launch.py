"""A worker or a runtime that dies while a sandbox is being started."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleet import Worker
from harness import eventually
from sandboxes import folder

CONFIG = "/run/paddock/stage/config.json"


@pytest.fixture
def next_launch(tmp_path):
    """A shell script written here is run before the runtime's next launch, once."""
    return tmp_path / "next_launch"


@pytest.fixture(params=["runc", "crun", "runsc"])
def runtime(request, tmp_path_factory, next_launch):
    path, taken = tmp_path_factory.mktemp("bin") / request.param, next_launch.with_name("taken")
    path.write_text(
        f"""#!/bin/sh
        case " $* " in *" run "*) if mv {next_launch} {taken} 2>&-; then sh {taken}; fi ;; esac
        exec {request.param} "$@"
        """
    )
    path.chmod(0o755)
    return path


def cgroups(scope):
    return [path for path, _, _ in os.walk("/sys/fs/cgroup") if path.endswith(scope.id)]


def test_a_container_that_is_made_after_its_worker_died_is_removed(new_stack, runtime, next_launch, tmp_path):
    stack, waiting, died = new_stack(), tmp_path / "waiting", tmp_path / "died"
    worker = Worker(stack, "doomed")
    worker.start(f"--runtime={runtime}")
    scope = stack.tenant().scope()
    # It is slow enough that --stop-sandboxes looks first.
    next_launch.write_text(
        f"touch {waiting}; timeout 100 sh -c 'until [ -e {died} ]; do sleep 0.05; done'; sleep 1"
    )
    with ThreadPoolExecutor(1) as threads:
        threads.submit(scope.run, "true", background=True)
        eventually(waiting.exists)
        worker.process.stop(signal.SIGKILL)
        died.touch()
        worker.wipe()
    assert cgroups(scope) == []


def test_a_container_that_its_worker_never_noted_is_removed(new_stack, runtime):
    stack = new_stack()
    worker = Worker(stack, "doomed")
    worker.start(f"--runtime={runtime}")
    scope = stack.tenant().scope()
    scope.run("sleep 1000", background=True)
    scope.sh("true")
    worker.process.stop(signal.SIGKILL)
    path = worker.dir / "run" / scope.id / "record.json"
    record = json.loads(path.read_text())
    del record["pid"]
    path.write_text(json.dumps(record))
    assert cgroups(scope)
    worker.wipe()
    assert cgroups(scope) == []


def test_a_runtime_that_is_killed_half_way_leaves_no_cgroup(new_stack, runtime, next_launch, tmp_path):
    """This hook runs when the runtime has made the cgroups, and has yet to finish."""
    stack = new_stack(f"--runtime={runtime}", "--worker-flag=--pool=0")
    scope, seen = stack.tenant().scope(), tmp_path / "seen"
    script = f"find /sys/fs/cgroup -name '*{scope.id}' >{seen}; kill -KILL $PPID"
    hooks = {"prestart": [{"path": "/bin/sh", "args": ["sh", "-c", script], "env": ["PATH=/usr/bin"]}]}
    (tmp_path / "hooks").write_text(f'{{"hooks": {json.dumps(hooks)},')
    next_launch.write_text(
        f'rest=$(tail -c +2 {CONFIG}); printf %s "$rest" | cat {tmp_path}/hooks - >{CONFIG}'
    )
    assert scope.run("true")["state"] == "failed"
    assert seen.read_text()
    eventually(lambda: not folder(stack, scope).exists())
    assert cgroups(scope) == []
    assert scope.sh("echo started") == "started\n"
