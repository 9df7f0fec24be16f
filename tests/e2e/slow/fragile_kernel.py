"""A Jupyter kernel that always has two weaknesses which ipykernel has now and then. It runs in a sandbox.

It greets a subscriber while it still needs its connection file, and it dies of an interrupt that comes just
after it has said that it is busy.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

import zmq
from jupyter_client.session import Session

FRAGILE_SECONDS = 0.15

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
connection_file = Path(sys.argv[1])
settings = json.loads(connection_file.read_text())
session = Session(key=settings["key"].encode())
context = zmq.Context()
shell, control, iopub = (context.socket(kind) for kind in (zmq.ROUTER, zmq.ROUTER, zmq.XPUB))


def start() -> None:
    for name, socket in ("shell", shell), ("control", control), ("iopub", iopub):
        socket.bind(f"tcp://{settings['ip']}:{settings[f'{name}_port']}")
    iopub.recv()  # the subscription
    shell.poll()
    session.send(iopub, "iopub_welcome", {"subscription": ""})
    time.sleep(0.3)
    connection_file.read_text()


def say(state: str, request: dict[str, Any]) -> None:
    session.send(iopub, "status", {"execution_state": state}, request)


def stall(request: dict[str, Any]) -> None:
    """Holds its parent still until the cell's time is up, so that the timeout comes right behind "busy"."""
    os.kill(os.getppid(), signal.SIGSTOP)
    say("busy", request)
    time.sleep(0.7)
    released = time.monotonic()
    os.kill(os.getppid(), signal.SIGCONT)
    signal.sigwait([signal.SIGINT])
    if time.monotonic() - released < FRAGILE_SECONDS:
        sys.exit("interrupted too early")


start()
while True:
    route, request = session.recv(shell, mode=0)
    if request["content"].get("code") == "stall":
        stall(request)
    else:
        say("busy", request)
    session.send(shell, request["msg_type"].replace("request", "reply"), {"status": "ok"}, request, route)
    say("idle", request)
