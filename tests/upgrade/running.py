"""Commands that run through an upgrade. The API is away at times, so the host cues them through a FIFO."""

import contextlib
import errno
import os
import uuid

import sandboxes
from harness import events, eventually

LINES = 200
SCRIPT = """
echo started >>starts
mkfifo cues && exec 3<>cues
while read -r cue <&3 && [ "$cue" != end ]; do
    seq %d | sed "s/^/$cue: out /"
    echo "$cue: err" >&2
    echo "$cue" >printed
done
touch ending
"""


class Narrator:
    """A command in a new scope that prints at each cue. After `end` it runs `last`, and exits with 3."""

    def __init__(self, host, tenant, last, **fields):
        self.scope, self.cues = tenant.scope(), []
        self.request = {
            "command": f"{SCRIPT % LINES}{last}; exit 3",
            "headers": {"Idempotency-Key": uuid.uuid4().hex},
            "background": True,
            "timeout_seconds": 3600,
            **fields,
        }
        self.scope.sh("true")
        self.command = self.scope.run(**self.request)
        self.path = f"/v1/commands/{self.command['id']}"
        self.workspace = sandboxes.proc(host, self.scope) / "root/workspace"

    def _offer(self, text):
        """Writes to the FIFO, and says whether the command had it open."""
        try:
            fifo = os.open(self.workspace / "cues", os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENXIO):
                return False
            raise
        with open(fifo, "w") as file:
            file.write(text)
        return True

    def cue(self, cue):
        """Returns when the command has printed its lines."""
        eventually(lambda: self._offer(f"{cue}\n"))
        self.cues.append(cue)
        printed = self.workspace / "printed"
        eventually(lambda: printed.exists() and printed.read_text() == f"{cue}\n")

    def end(self):
        """Returns when the command has come to `last`."""
        eventually(lambda: self._offer("end\n"))
        eventually((self.workspace / "ending").exists)

    def await_exit(self):
        eventually(lambda: not self._offer(""))

    @property
    def stdout(self):
        """What the cues so far have made it print."""
        return "".join(f"{cue}: out {line}\n" for cue in self.cues for line in range(1, LINES + 1))

    @property
    def stderr(self):
        return "".join(f"{cue}: err\n" for cue in self.cues)

    def follow(self, after=None):
        """Yields its events, from the start or after the one with this id."""
        headers = {"Last-Event-ID": after} if after else {}
        with self.scope.client.stream("GET", f"{self.path}/events", headers=headers) as response:
            yield from events(response)

    def read_so_far(self):
        """Follows it until all that it has printed has come. Gives the standard output, and the last event's id."""
        read = {"stdout": b"", "stderr": b""}
        with contextlib.closing(self.follow()) as stream:
            for event in stream:
                if event.event in read:
                    read[event.event] += event.bytes
                if len(read["stdout"]) >= len(self.stdout) and len(read["stderr"]) >= len(self.stderr):
                    return read["stdout"], event.id
        raise AssertionError(f"the stream ended early, after {read}")
