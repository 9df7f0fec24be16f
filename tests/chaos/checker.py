"""Compares what the clients were told with what the fleet holds. Each check yields what is wrong."""

import collections
import contextlib
import hashlib
import io
import os
import tarfile
from pathlib import Path

from harness import eventually, expect

from .clients import RULED, UNMARKED, Caller
from .fleet import POOL


def _settled(find, seconds):
    """What `find` still gives after the fleet has had time to finish."""
    with contextlib.suppress(AssertionError):
        eventually(lambda: not find(), seconds)
    return find()


class Checker(Caller):
    def __init__(self, fleet, ledger, patience=120):
        super().__init__(fleet, ledger, 0)
        self.patience, self.outcomes = patience, collections.Counter()

    def check(self):
        """Everything but leaks, which can be judged only once the scopes are gone."""
        found = [*self.stuck(), *(f"surprise: {text}" for text in self.ledger.surprises)]
        self.workspaces = {scope: self._workspace(scope) for scope in self.ledger.scopes}
        return [
            *found,
            *self.commands(),
            *self.files(),
            *self.snapshots(),
            *self.decisions(),
            *self.connections(),
        ]

    def _workspace(self, scope):
        response = self.call("GET", f"/v1/scopes/{scope}/archive", params={"path": "/workspace"})
        expect(response, 200)
        with tarfile.open(fileobj=io.BytesIO(response.content)) as archive:
            files = (member for member in archive if member.isfile())
            return {str(Path("/workspace", file.name)): archive.extractfile(file).read() for file in files}

    def stuck(self):
        running = _settled(lambda: self.get("/v1/commands", state="running")["items"], self.patience)
        return [f"stuck: command {command['id']}" for command in running]

    def commands(self):
        marks = b"\n".join(files.get("/workspace/runs", b"") for files in self.workspaces.values())
        runs = collections.Counter(marks.decode().split())
        yield from (f"ran twice: {marker}" for marker, count in runs.items() if count > 1)
        for command in self.ledger.commands:
            response = self.call("GET", f"/v1/commands/{command.id}")
            if response.status_code == 404:
                yield f"missing command: {command.id}"
            else:
                yield from self._command(command, expect(response, 200), runs[command.marker])

    def _command(self, command, record, runs):
        summary = f"{command.id} is {record['state']} ({record['exit_code']}) {record.get('error') or ''}"
        self.outcomes["ran" if runs else f"never ran, and is {record['state']}"] += 1
        if runs and any(record[field] != value for field, value in command.outcome.items()):
            yield f"wrong outcome: {summary}, with {len(record['stdout'])} bytes of output"
        if not runs and record["state"] not in ("failed", "lost") and record["exit_code"] != UNMARKED:
            yield f"missing marker: {summary}"
        if command.answered and any(record[field] != command.answered[field] for field in command.outcome):
            yield f"changed answer: {summary}"
        if command.streamed not in (None, record["stdout"].encode()):
            yield f"wrong stream: {summary}"

    def files(self):
        for (scope, path), content in self.ledger.files.items():
            if self.workspaces[scope].get(path) != content:
                yield f"missing file: {path} in {scope}"

    def snapshots(self):
        """Each is read back through a fork."""
        for snapshot, (name, content) in self.ledger.snapshots.items():
            if self.call("GET", f"/v1/snapshots/{snapshot}").status_code != 200:
                yield f"missing snapshot: {snapshot}"
                continue
            fork = self.new_scope(from_snapshot=snapshot)
            if [data for path, data in self._workspace(fork).items() if path.endswith(name)] != [content]:
                yield f"wrong snapshot: {snapshot}"
            expect(self.call("DELETE", f"/v1/scopes/{fork}"), 204)

    def decisions(self):
        granted = {
            (scope, grant["host"])
            for scope in self.ledger.scopes
            for grant in self.get(f"/v1/scopes/{scope}/grants", limit=1000)["items"]
        }
        for approval, told in self.ledger.decisions.items():
            if self.call("GET", f"/v1/approvals/{approval}").json().get("decision") != told["decision"]:
                yield f"missing decision: {approval}"
            if ((told["scope_id"], told["host"]) in granted) != (told["decision"] != "deny"):
                yield f"wrong grant: {approval} was answered with {told['decision']}"

    def connections(self):
        for scope, name, when in self.fleet.origin.visits:
            if name != RULED and when < self.ledger.allowed_at.get((scope, name), float("inf")):
                yield f"connected without leave: {scope} to {name}"

    def leaks(self):
        """Deletes every scope. Its workers, still running, must then hold nothing of any."""
        for scope in self.ledger.scopes:
            expect(self.call("DELETE", f"/v1/scopes/{scope}"), 204, 410)
        return [f"leaked: {thing}" for thing in _settled(self._held, self.patience)]

    def _held(self):
        scopes = self.fleet.sql("select id from paddock.scopes where state <> 'deleted'")
        held = [f"scope {scope['id']}" for scope in scopes]
        for worker in self.fleet.workers:
            held += _beyond_the_pool(worker.state)
        return held


def _beyond_the_pool(state):
    """What a worker holds but for its blank sandboxes, whose ids have a b where a UUID has its version."""
    blanks = [path.name for path in state.glob("run/????????-????-b*")][:POOL]
    things = {f"file {path}": path.name for folder in ("run", "disks") for path in state.glob(f"{folder}/*")}
    for device in Path("/sys/block").glob("loop*"):
        with contextlib.suppress(OSError):
            if (backing := (device / "loop/backing_file").read_text()).startswith(f"{state}/"):
                things[f"loop device {device.name}"] = backing
    things |= {
        f"mount {line}": line for line in Path("/proc/mounts").read_text().splitlines() if f"{state}/" in line
    }
    # A container's processes are in its cgroups, and its own mounts end with the last of them.
    prefix = f"/paddock-{hashlib.sha256(bytes(state)).hexdigest()[:8]}-"
    things |= {f"cgroup {path}": path for path, _, _ in os.walk("/sys/fs/cgroup") if prefix in path}
    return [thing for thing, name in things.items() if not any(blank in name for blank in blanks)]
