"""Commands, through the public API: results, output, input, signals, deadlines and restarts."""

import base64
import random
import signal
import socket
import struct
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import events, eventually, expect, problem

TAIL = 65536


@pytest.fixture(scope="module")
def scope(stack):
    """One sandbox for the file: no command may break the next."""
    with stack.tenant() as tenant:
        yield tenant.scope()
        expect(stack.operator.delete(f"/v1/tenants/{tenant.id}"))


def outcome(record):
    return record["state"], record["exit_code"]


def control(scope, command, action, **options):
    return scope.client.post(f"/v1/commands/{command['id']}/{action}", **options)


def read_events(scope, command, **headers):
    with scope.client.stream("GET", f"/v1/commands/{command['id']}/events", headers=headers) as response:
        yield from events(response)


def await_output(scope, command, text):
    seen = b""
    for event in read_events(scope, command):
        seen += event.bytes if event.event == "stdout" else b""
        if text.encode() in seen:
            return
    pytest.fail(f"it ended with {seen!r}")


def running(scope, pattern):
    return [line for line in scope.sh(["ps", "-o", "args"]).splitlines() if line.startswith(pattern)]


def test_streams_and_exit_code(scope):
    record = scope.run("echo out; echo err >/dev/stderr; echo more >>/dev/stdout; exit 3")
    assert outcome(record) == ("exited", 3)
    assert (record["stdout"], record["stderr"]) == ("out\nmore\n", "err\n")
    assert not record["truncated"] and not record["oom_killed"] and record["finished_at"]


@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        (["no-such-program"], 127, "no-such-program: not found"),
        (["/no/such/file"], 127, "not found"),
        (["/etc/passwd"], 126, "Permission denied"),
        (["/workspace"], 126, "Permission denied"),
        ("kill -TERM $$", 143, ""),
        ("kill -KILL $$", 137, ""),
    ],
)
def test_exit_codes_are_a_shells(scope, command, code, said):
    record = scope.run(command)
    assert outcome(record) == ("exited", code)
    assert said in record["stderr"] and not record["oom_killed"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [({"cwd": "/no/such"}, "/no/such"), ({"cwd": "/root"}, "denied"), ({"user": "eve"}, "eve")],
)
def test_a_command_that_never_started_has_failed(scope, fields, named):
    record = scope.run("true", **fields)
    assert outcome(record) == ("failed", 125)
    assert named in record["error"]


def test_argv_meets_no_shell_and_uses_its_own_path(scope):
    assert scope.sh(["printf", "%s|", "a b", "$HOME", "*", ""]) == "a b|$HOME|*||"
    scope.sh("mkdir -p tools; echo 'echo mine $1' >tools/greet; chmod +x tools/greet")
    assert scope.sh(["greet", "too"], env={"PATH": "/nowhere:/workspace/tools"}) == "mine too\n"


def test_user_and_folder(scope):
    assert scope.sh("id -un; pwd; echo $HOME $USER; umask") == "user\n/workspace\n/home/user user\n0022\n"
    assert scope.sh("id -u; pwd; echo $HOME", user="root", cwd="/tmp") == "0\n/tmp\n/root\n"
    assert scope.sh("id -u", user="4321") == "4321\n"


def test_environment_is_layered_and_lasts_one_command(tenant):
    scope = tenant.scope(env={"KEPT": "scope", "BOTH": "scope"})
    assert scope.sh("echo $KEPT $BOTH $ONCE", env={"BOTH": "call", "ONCE": "é'$x"}) == "scope call é'$x\n"
    env = dict(line.split("=", 1) for line in scope.sh(["env"]).splitlines())
    assert env["BOTH"] == "scope"
    names = {name for name in env if "proxy" not in name.lower() and "TIMEOUT" not in name}
    assert names == {
        "PATH",
        "HOME",
        "USER",
        "KEPT",
        "BOTH",
        "OMP_NUM_THREADS",
        "GOMAXPROCS",
        "PYTHON_CPU_COUNT",
    }


def test_a_change_through_another_server_reaches_the_next_command(stack, tenant):
    scope = tenant.scope(env={"WORD": "old"})
    assert [scope.sh("echo $WORD") for _ in range(2)] == ["old\n"] * 2
    with stack.second_server() as other:
        expect(tenant.patch(other.url + scope.path, json={"env": {"WORD": "new"}}))
    assert [scope.sh("echo $WORD") for _ in range(2)] == ["new\n"] * 2


def test_bytes_are_exact_in_base64_and_mended_in_text(scope):
    data = base64.b64encode(bytes(range(256)) + random.Random(1).randbytes(1 << 20)).decode()
    assert scope.run(["cat"], stdin=data, encoding="base64")["stdout"] == data
    assert scope.sh(r"printf 'a\377b\000c'") == "a\ufffdb\0c"


def test_input_ends_unless_kept_open(scope):
    assert scope.sh(["cat"]) == ""
    assert scope.sh(["head", "-c1"], stdin="x" * (1 << 20)) == "x"
    command = scope.run(["cat"], stdin="one ", open_stdin=True, background=True)
    expect(control(scope, command, "stdin", content=b"two "), 204)
    await_output(scope, command, "one two ")
    expect(control(scope, command, "stdin", content=b"three", params={"close": True}), 204)
    assert scope.wait(command)["stdout"] == "one two three"
    problem(control(scope, command, "stdin", content=b"late"), 409, "conflict")


def test_unread_input_is_bounded(scope):
    command = scope.run(["sleep", "600"], open_stdin=True, background=True)
    for _ in range(2):
        expect(control(scope, command, "stdin", content=bytes(5 << 20)), 204)
    problem(control(scope, command, "stdin", content=b"x"), 429, "rate_limited")
    expect(control(scope, command, "cancel"))


def test_terminal(scope):
    script = "stty size; read line; stty size; test -t 2 && echo got $line; exec sleep 600"
    command = scope.run(script, pty={"cols": 100, "rows": 30}, open_stdin=True, background=True)
    await_output(scope, command, "30 100\r\n")
    expect(control(scope, command, "resize", json={"cols": 50, "rows": 10}), 204)
    expect(control(scope, command, "stdin", content=b"hello\r"), 204)
    await_output(scope, command, "10 50\r\ngot hello\r\n")
    eventually(lambda: running(scope, "sleep 600"))
    expect(control(scope, command, "stdin", content=b"\x03"), 204)
    assert outcome(scope.wait(command)) == ("exited", 130)


def test_terminal_gives_all_output_and_end_of_input(scope):
    size = {"cols": 80, "rows": 24}
    assert scope.sh("seq 20000", pty=size).split() == [str(n) for n in range(1, 20001)]
    assert scope.sh("cat >/dev/null; echo; echo done", pty=size, stdin="no newline").endswith("done\r\n")


def test_signal(scope):
    command = scope.run("trap 'echo caught; exit 7' TERM; sleep 600 & echo ready; wait", background=True)
    await_output(scope, command, "ready")
    problem(control(scope, command, "resize", json={"cols": 1, "rows": 1}), 409, "conflict")
    expect(control(scope, command, "signal", json={"signal": "SIGTERM"}), 204)
    record = scope.wait(command)
    assert (outcome(record), record["stdout"]) == (("exited", 7), "ready\ncaught\n")
    scope.run("killall sleep")


@pytest.mark.parametrize("ending", ["timed_out", "cancelled"])
def test_every_descendant_is_killed_and_nothing_else(scope, ending):
    scope.sh("setsid sleep 701 >/dev/null &")
    script = "trap '' TERM; (setsid env -i sleep 702 &); sleep 702 & echo so far; sleep 702"
    command = scope.run(script, background=True, timeout_seconds=3 if ending == "timed_out" else 600)
    if ending == "cancelled":
        eventually(lambda: len(running(scope, "sleep 702")) == 3)
        expect(control(scope, command, "cancel"))
    record = scope.wait(command)
    assert outcome(record) == (ending, 124 if ending == "timed_out" else 137)
    assert record["stdout"] == "so far\n"
    assert running(scope, "sleep 70") == ["sleep 701"]
    scope.sh("killall sleep")


def test_background_children_live_on_and_orphans_are_reaped(scope):
    child = "(read line <gate; head -c 1000000 /dev/zero && touch survived) &"
    assert scope.sh(f"mkfifo gate; {child} for i in 1 2 3; do (true &); done; echo started") == "started\n"
    scope.sh("echo >gate")
    eventually(lambda: scope.run("test -f survived")["exit_code"] == 0)
    eventually(lambda: "Z" not in scope.sh(["ps", "-o", "stat"]))


@pytest.mark.parametrize(("cap", "beyond"), [(1000, 0), (1000, TAIL), (1000, TAIL + 1), (0, 500_000)])
def test_output_cap_keeps_the_start_and_the_end(scope, cap, beyond):
    whole = "".join(f"{n}\n" for n in range(1, 100_000))[: cap + beyond]
    record = scope.run(f"seq 99999 | head -c {len(whole)}", max_output_bytes=cap)
    assert record["stdout"] == whole[:cap] + whole[cap:][-TAIL:]
    assert record["truncated"] == (beyond > TAIL)


def test_output_cap_is_shared_by_both_streams(scope):
    record = scope.run("yes | head -c 300000 >&2; yes | head -c 300000", max_output_bytes=100)
    assert record["truncated"] and len(record["stdout"]) + len(record["stderr"]) == 100 + TAIL


def test_events_can_be_resumed_from_any_id(scope):
    seen = list(scope.stream("seq 40000; echo err >&2; exit 5"))
    assert (seen[0].event, seen[-1].event, seen[-1].data["exit_code"]) == ("start", "exit", 5)

    def output(some):
        return b"".join(event.bytes for event in some if event.event in ("stdout", "stderr"))

    assert len(output(seen)) == 228894 + 4
    assert output(read_events(scope, seen[0].data)) == output(seen)
    for cut in 1, len(seen) // 2, len(seen) - 2:
        rest = list(read_events(scope, seen[0].data, **{"Last-Event-ID": seen[cut].id}))
        assert output(seen[: cut + 1]) + output(rest) == output(seen)
        assert rest[-1].event == "exit"


def test_a_stalled_reader_holds_up_nobody(stack, scope):
    command = scope.run("read go; head -c 12000000 /dev/zero", open_stdin=True, background=True)
    host, port = stack.listen.rsplit(":", 1)
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect((host, int(port)))
        head = f"Host: paddock\r\nAuthorization: Bearer {scope.client.key}"
        stalled.sendall(f"GET /v1/commands/{command['id']}/events HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert stalled.recv(12) == b"HTTP/1.1 200"
        expect(control(scope, command, "stdin", content=b"\n"), 204)
        seen = list(read_events(scope, command))
    assert sum(len(event.bytes) for event in seen if event.event == "stdout") == 12_000_000
    assert outcome(seen[-1].data) == ("exited", 0)


def test_a_client_that_leaves_does_not_end_the_command(scope):
    stream = scope.stream(["cat"], open_stdin=True)
    command = next(stream).data
    stream.close()
    expect(control(scope, command, "stdin", content=b"still here", params={"close": True}), 204)
    assert scope.wait(command)["stdout"] == "still here"


def test_a_client_that_resets_is_noticed_without_a_heartbeat(stack, scope):
    """A waiting answer writes nothing, so only watching the socket can tell."""
    command = scope.run(["cat"], open_stdin=True, background=True)
    host, port = stack.listen.rsplit(":", 1)
    with socket.create_connection((host, int(port))) as client:
        head = f"Host: paddock\r\nAuthorization: Bearer {scope.client.key}"
        client.sendall(f"GET /v1/commands/{command['id']}?wait=60 HTTP/1.1\r\n{head}\r\n\r\n".encode())
        scope.sh("true")
        peer = f":{client.getsockname()[1]:04X}"
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        (inode,) = (row[9] for row in rows if row[1].endswith(f":{int(port):04X}") and row[2].endswith(peer))
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def is_open():
        listing = subprocess.run(
            ["ls", "-l", f"/proc/{stack.pid('server')}/fd"], capture_output=True, text=True
        )
        return f"socket:[{inode}]" in listing.stdout

    eventually(lambda: not is_open(), 30)
    expect(control(scope, command, "cancel"))


def test_an_idempotency_key_runs_it_once(scope):
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    with ThreadPoolExecutor(8) as pool:
        records = list(pool.map(lambda _: scope.run("echo x >>once; cat once", headers=headers), range(8)))
    assert {(record["id"], record["stdout"]) for record in records} == {(records[0]["id"], "x\n")}
    problem(scope.post("/commands", json={"command": "true"}, headers=headers), 409, "conflict")
    assert scope.sh("cat once") == "x\n"


def test_parallel_commands_keep_their_own_output(scope):
    with ThreadPoolExecutor(12) as pool:
        outputs = list(pool.map(lambda n: scope.sh(f"yes {n % 10} | head -c 200000"), range(24)))
    assert outputs == [f"{n % 10}\n" * 100_000 for n in range(24)]


@pytest.mark.parametrize(
    "mischief",
    [
        "kill -9 1; kill -STOP 1; kill -TERM 1; kill -9 -1",
        "chmod 000 /workspace /tmp",
        "rm -rf /workspace /tmp /dev/ptmx /.paddock; mv /.paddock /gone",
        "exec >&- 2>&- <&-; sleep 600 &",
        "cd /etc; rm passwd group; mkfifo passwd; mkdir group",
        "head -c 100000 /dev/zero | tr '\\0' x >/etc/passwd",
        "rm -r /etc /mnt; ln -s /proc /etc; ln -s / /mnt; ln -s /etc /memories",
    ],
)
def test_nothing_breaks_the_next_command_or_the_next_start(tenant, mischief):
    scope = tenant.scope(subject="ann", memories=True)
    assert scope.run(mischief, user="root")["state"] == "exited"
    assert scope.sh(["echo", "warm"], pty={"cols": 80, "rows": 24}) == "warm\r\n"
    expect(scope.post("/stop"))
    assert scope.sh(["echo", "cold"]) == "cold\n"


@pytest.mark.parametrize(
    ("child", "how"), [("worker", signal.SIGKILL), ("worker", signal.SIGTERM), ("server", signal.SIGKILL)]
)
def test_a_command_survives_a_restart(stack, scope, child, how):
    """It is writing when the child dies, and needs the successor to end."""
    script = "i=0; until [ -f $0 ]; do echo $((i += 1)); sleep 0.01; done; read word; echo $word $i; exit 9"
    flag = uuid.uuid4().hex
    command = scope.run(["sh", "-c", script, flag], open_stdin=True, background=True)
    await_output(scope, command, "2\n")
    stack.kill(child, how)
    eventually(lambda: expect(control(scope, command, "stdin", content=b"last\n"), 204) or True)
    scope.sh(["touch", flag])
    record = scope.wait(command)
    *numbers, word, count = record["stdout"].split()
    assert (outcome(record), word) == (("exited", 9), "last")
    assert numbers == [str(n + 1) for n in range(int(count))]


def test_a_trickle_is_gathered_into_few_events_and_its_end_is_not_kept_back(scope):
    began = time.monotonic()
    script = "for i in $(seq 300); do echo $i; usleep 500; done; cat"
    command = scope.run(script, background=True, open_stdin=True)
    await_output(scope, command, "300\n")
    seconds = time.monotonic() - began
    expect(control(scope, command, "cancel"))
    pieces = [event.bytes for event in read_events(scope, command) if event.event == "stdout"]
    assert b"".join(pieces).split() == [b"%d" % line for line in range(1, 301)]
    assert len(pieces) <= 2 + seconds / 0.015


def test_a_burst_is_stored_in_events_that_a_stream_can_resume_from(scope):
    command = scope.run("seq 400000 >lines; cat lines")
    pieces = [event for event in read_events(scope, command) if event.event == "stdout"]
    assert command["stdout"] == "".join(f"{line}\n" for line in range(1, 400001))
    assert max(len(piece.bytes) for piece in pieces) <= 65536
    rest = read_events(scope, command, **{"Last-Event-ID": pieces[6].id})
    resumed = pieces[:7] + [event for event in rest if event.event == "stdout"]
    assert b"".join(piece.bytes for piece in resumed).decode() == command["stdout"]
