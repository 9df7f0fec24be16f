"""Plays a sandbox's guest.

It pauses the real one. A worker that restarts then takes whoever calls on the sandbox's socket with its token.
"""

import contextlib
import json
import os
import re
import signal
import socket
import struct

import sandboxes
from harness.programs import ROOT

VERSION = int(re.search(r"GUEST_VERSION (\d+)", (ROOT / "include/paddock/protocol/guest.h").read_text())[1])
CAP = 1000


def frame(head, data=b""):
    text = json.dumps(head).encode()
    return struct.pack(">II", len(text), len(data)) + text + data


def output(command, seq=1, data=b"x", **changes):
    return frame({"type": "output", "id": command, "seq": seq, "stream": "stdout"} | changes, data)


def ending(command, **changes):
    return frame({"type": "exit", "id": command, "seq": 1, "state": "exited", "exit_code": 0} | changes)


def receive(connection):
    """The head of the worker's next frame."""
    head, data = struct.unpack(">II", connection.recv(8, socket.MSG_WAITALL))
    return json.loads(connection.recv(head + data, socket.MSG_WAITALL)[:head])


class FakeGuest:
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
        connection.sendall(
            frame({"token": self.record["token"], "type": "control", "version": VERSION} | hello)
        )
        return connection

    def take_over(self, *claimed, **hello):
        ids = self.command["id"], *claimed
        return self.dial(
            commands=[{"id": id, "seconds_left": 600, "max_output_bytes": CAP} for id in ids], **hello
        )


def await_hang_up(connection):
    with connection, contextlib.suppress(ConnectionResetError):
        while connection.recv(65536):
            pass
