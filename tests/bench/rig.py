"""What the benchmarks stand on: a scratch folder, private stacks, and the load generator."""

import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
sys.path.append(str(Path(__file__).resolve().parents[1] / "upgrade"))
from harness import BUILD, Scope, Stack, bulk, eventually, expect, free_port
from harness.programs import environment
from releases import RELEASES

__all__ = [
    "BUILD",
    "Rig",
    "Scope",
    "Stack",
    "Turn",
    "bulk",
    "eventually",
    "expect",
    "free_port",
    "load",
    "load_argv",
    "output",
    "warm_scopes",
]


Turn = Callable[[], dict]


class UncheckedStack(Stack):
    """Its clients do not check answers against the OpenAPI document, which takes time and is only today's."""

    def client(self, key=None):
        client = super().client(key)
        client.event_hooks = {}
        return client

    def tenant(self, **fields):
        tenant = super().tenant(**fields)
        tenant.event_hooks = {}
        return tenant


class Rig(contextlib.ExitStack):
    """Leaving its `with` block ends and removes all that it started."""

    def __init__(self, scale):
        super().__init__()
        self.scale = scale
        # /tmp may be in memory, where a commit costs nothing.
        self.folder = Path(
            self.enter_context(tempfile.TemporaryDirectory(prefix="paddock-bench-", dir="/var/tmp"))
        )

    def scaled(self, count):
        return max(1, round(count * self.scale))

    def start_stack(self, name, *flags, release=False):
        stack = UncheckedStack(self.folder / name, *flags)
        if release:
            stack.program = RELEASES[-1].programs / "paddock"
        self.callback(stack.stop)
        return stack.start()

    @staticmethod
    @contextlib.contextmanager
    def background(argv, env=None):
        """A program that must last as long as the block."""
        argv = ["setpriv", "--pdeathsig=TERM", *argv]
        with subprocess.Popen(argv, env=environment(env), stdin=subprocess.PIPE) as process:
            try:
                yield
                assert process.poll() is None, f"{argv[2]} ended early"
            finally:
                process.terminate()


def output(*argv, env=None):
    """Standard input is a pipe, since a container runtime changes its owner."""
    done = subprocess.run(
        list(map(str, argv)), env=environment(env), input="", capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{argv[0]} failed: {done.stderr}")
    return done.stdout


def load_argv(tenant, *arguments):
    return [BUILD / "bench/load", f"--port={tenant.base_url.port}", *arguments]


def load(tenant, *arguments):
    """Runs the load generator as this tenant. Gives `ms`, the time of each turn, and `per_second`."""
    return json.loads(output(*load_argv(tenant, *arguments), env={"PADDOCK_KEY": tenant.key}))


def warm_scopes(tenant, count):
    scopes = [tenant.scope() for _ in range(count)]
    for scope in scopes:
        scope.sh("true")
    return [scope.id for scope in scopes]
