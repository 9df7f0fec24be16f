"""Runs the built programs, and waits for things."""

import contextlib
import fnmatch
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("PADDOCK_BUILD", "build")
PROTOCOL = int(
    re.search(r"PROTOCOL_VERSION (\d+)", (ROOT / "include/paddock/protocol/version.h").read_text())[1]
)
SANITIZER_REPORT = re.compile(r"==ERROR: \w+Sanitizer|\.[ch]:\d+:\d+: runtime error:")
_PORT_CLAIMS = []


def find(folder, pattern):
    """As rglob, which fails if a folder is removed meanwhile."""
    return [
        Path(parent, name)
        for parent, folders, files in os.walk(folder)
        for name in fnmatch.filter(folders + files, pattern)
    ]


def eventually(check, seconds=60):
    """Calls `check` until it gives something true without failing an assertion, and returns that."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while True:
        late = time.monotonic() > deadline
        try:
            value = check()
            assert value, f"still {value!r} after {seconds} s"
            return value
        except AssertionError:
            if late:
                raise
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)


def free_port():
    """A port that no other job gets while this one lasts, even when nothing listens on it.

    It is below the ports that the kernel hands out. Jobs claim one by binding an abstract socket of its name."""
    lowest = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    for port in range(lowest - 1, 1023, -1):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as claim, socket.socket() as probe:
            claim.bind(f"\0paddock-test-port-{port}")
            probe.bind(("127.0.0.1", port))
            _PORT_CLAIMS.append(claim.dup())
            return port
    raise AssertionError(f"no port below {lowest} is free: raise the start of net.ipv4.ip_local_port_range")


def environment(extra=None):
    """Ours, without settings that could lead a program to someone's real stack. None in `extra` unsets."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("PADDOCK_", "PG"))}
    return {name: str(value) for name, value in (clean | (extra or {})).items() if value is not None}


def read_env(path):
    return dict(line.split("=", 1) for line in Path(path).read_text().splitlines())


def assert_sanitizers_quiet(text):
    found = SANITIZER_REPORT.search(text)
    assert not found, text[found.start() :][:6000]


def run(program, *args, env=None, text=True, timeout=120, **options):
    """Runs one of our programs to its end, and gives the CompletedProcess."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.PIPE)
    argv = [BUILD / program, *map(str, args)]
    done = subprocess.run(
        argv, env=environment(env), capture_output=True, text=text, timeout=timeout, **options
    )
    assert_sanitizers_quiet(done.stderr if text else done.stderr.decode(errors="replace"))
    return done


class Daemon(subprocess.Popen):
    """One of our programs in the background, with its output in a file. A `with` block stops it."""

    def __init__(self, program, *args, log, env=None):
        self.log = Path(log)
        with self.log.open("ab") as output:
            argv = ["setpriv", "--pdeathsig=TERM", BUILD / program, *map(str, args)]
            super().__init__(argv, env=environment(env), stdin=subprocess.PIPE, stdout=output, stderr=output)
        self.stdin.close()

    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until(self, check, seconds=180):
        """As `eventually`, but gives up as soon as the program has ended."""
        value = eventually(lambda: self.poll() is not None or check(), seconds)
        assert self.returncode is None, f"it ended with {self.returncode}:\n{self.output()[-3000:]}"
        return value

    def wait_for_port(self, port):
        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.wait_until(listening)

    def stop(self, how=signal.SIGTERM):
        """It must exit with 0, unless it had ended already or `how` is SIGKILL."""
        was_running = self.poll() is None
        self.send_signal(how)
        self.wait(180)
        assert_sanitizers_quiet(self.output())
        if was_running and how != signal.SIGKILL:
            assert self.returncode == 0, self.output()[-3000:]

    def __exit__(self, *_):
        self.stop()
