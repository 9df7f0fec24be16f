"""Follows docs/tutorial.md as its reader does: types each block at a terminal, and decides what is asked."""

import re
import subprocess
from pathlib import Path

from command_line import Cli
from harness import BUILD, ROOT, eventually, expect
from harness.client import Client
from harness.programs import free_port

PAGE = (ROOT / "docs/tutorial.md").read_text()
START, *STEPS = re.findall(r"^```sh\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
[QUESTION] = re.findall(r"^```text\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
AS_ROOT = 'sudo() { "$@"; }\n'  # the tests are root already, on a host that may have no sudo
STRICTLY = ["-euo", "pipefail", "-c"]


class Shell(Cli):
    program = "bash"


def flags_of_make_run(checkout: Path) -> list[str]:
    """Runs the first block, but for `make run`, whose folder and port a developer's own stack may have."""
    make = 'make() { [ "$1" = run ] && echo "${2#ARGS=}"; }\n'
    return subprocess.check_output(["bash", *STRICTLY, make + START], cwd=checkout, text=True).split()


def decide(console: Client, host: str, decision: str) -> None:
    [approval] = eventually(lambda: expect(console.get("/v1/approvals?state=pending"))["items"])
    assert (approval["thread_id"], approval["host"]) == ("trip", host)
    expect(console.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": decision}))


def test_the_tutorial(new_stack, tmp_path):
    stack = new_stack(*flags_of_make_run(tmp_path))
    (tmp_path / "build/paddock").symlink_to(BUILD / "paddock")
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    script = AS_ROOT + "".join(f"{step}echo end of block\n" for step in STEPS)
    script = script.replace("8443", str(free_port())).replace("/var/lib/paddock-dev", str(stack.dir))
    console = stack.client(stack.key)

    with Shell("", "").terminal(*STRICTLY, script, cwd=tmp_path) as screen:
        for step in STEPS:
            if "curl -sSk" in step:
                for line in QUESTION.splitlines():
                    screen.expect(re.escape(line))
                screen.type("s\n")
            elif "tee forecast.txt" in step:
                decide(console, "weather.example", "allow_temporary")
            elif "https://tracker.example" in step:
                decide(console, "tracker.example", "deny")
            # One block unpacks an image. Unanchored, the search would be quadratic in its progress bar's length.
            printed = screen.expect(r"(?s)\A(.*?)end of block", seconds=300)
            promised = re.findall(r"# prints (.*)", step)
            assert re.search(".*".join(map(re.escape, promised)), printed, re.DOTALL), printed
        assert screen.process.wait(60) == 0

    assert expect(console.get("/v1/secrets"))["items"] == []
    assert expect(stack.operator.get("/v1/pins"))["items"] == []
