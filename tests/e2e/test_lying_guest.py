"""A guest that has been taken over harms its own sandbox, and nothing else.

The test plays the guest. It pauses the real ones and restarts the worker, which then takes whoever calls on a
sandbox's socket with its token.
"""

import contextlib
import json
import os
import signal
import socket
import struct

import pytest

import sandboxes
from harness import eventually, expect

CAP = 1000


def frame(head, data=b""):
    text = json.dumps(head).encode()
    return struct.pack(">II", len(text), len(data)) + text + data


def output(command, seq=1, data=b"x", **changes):
    return frame({"type": "output", "id": command, "seq": seq, "stream": "stdout"} | changes, data)


def ending(command, **changes):
    return frame({"type": "exit", "id": command, "seq": 1, "state": "exited", "exit_code": 0} | changes)


LIES = {
    "not JSON": lambda own, other: struct.pack(">II", 3, 0) + b"}{!",
    "a huge frame": lambda own, other: struct.pack(">II", 0xFFFFFFFF, 0xFFFFFFFF),
    "another scope's command": lambda own, other: ending(other),
    "a replayed event": lambda own, other: output(own) + output(own),
    "an unknown stream": lambda own, other: output(own, stream="stdout'; --"),
    "a state that is the worker's to give": lambda own, other: ending(own, state="lost"),
    "an exit code out of range": lambda own, other: ending(own, exit_code=1 << 40),
    "output past the cap": lambda own, other: output(own, 1, bytes(65536)) + output(own, 2, bytes(CAP + 1)),
}


class Liar:
    def __init__(self, stack, tenant):
        self.stack, self.scope = stack, tenant.scope()
        self.command = self.scope.run(["sleep", "600"], background=True, max_output_bytes=CAP)
        self.scope.sh("echo kept >file")
        self.record = sandboxes.record(stack, self.scope)
        os.kill(self.record["pid"], signal.SIGSTOP)

    def dial(self, **hello):
        """Through a descriptor, since the path may be too long for an address."""
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(60)
        folder = os.open(sandboxes.folder(self.stack, self.scope) / "socket", os.O_PATH)
        connection.connect(f"/proc/self/fd/{folder}/worker.sock")
        os.close(folder)
        connection.sendall(frame({"token": self.record["token"], "type": "control"} | hello))
        return connection

    def take_over(self, *claimed):
        ids = self.command["id"], *claimed
        return self.dial(commands=[{"id": id, "seconds_left": 600, "max_output_bytes": CAP} for id in ids])


def await_hang_up(connection):
    with connection, contextlib.suppress(ConnectionResetError):
        while connection.recv(65536):
            pass


@pytest.fixture
def honest(new_tenant):
    """Another tenant's command, which must come to no harm."""
    scope = new_tenant().scope()
    command = scope.run(["cat"], open_stdin=True, background=True)
    scope.sh("true")
    yield command["id"]
    expect(scope.client.post(f"/v1/commands/{command['id']}/stdin", content=b"ok", params={"close": True}))
    record = scope.wait(command)
    assert (record["state"], record["exit_code"], record["stdout"]) == ("exited", 0, "ok")


def test_a_lying_guest(stack, tenant, honest):
    liars = {name: Liar(stack, tenant) for name in LIES}
    subtle = Liar(stack, tenant)
    stack.kill("worker")

    await_hang_up(subtle.dial(token=liars["not JSON"].record["token"]))
    await_hang_up(subtle.dial(token=None))
    await_hang_up(subtle.dial(type="stream", call=1))
    with subtle.take_over(honest) as connection:
        connection.sendall(output(honest) + ending(honest, seq=2, exit_code=66))
        connection.sendall(ending(subtle.command["id"], state="failed", error="é" * 5000 + "\0\n"))
        record = subtle.scope.wait(subtle.command)
        assert (record["state"], record["exit_code"]) == ("failed", 125)
        assert record["error"].startswith("ééé") and len(record["error"]) < 600
        await_hang_up(subtle.take_over())

    for name, liar in liars.items():
        connection = liar.take_over()
        connection.sendall(LIES[name](liar.command["id"], honest))
        await_hang_up(connection)
        assert liar.scope.wait(liar.command)["state"] == "lost", name
    assert eventually(lambda: liar.scope.sh("cat file")) == "kept\n"
