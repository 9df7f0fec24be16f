"""Compares what the clients were told with what the fleet holds. Each check yields what is wrong."""

import bisect
import collections
import contextlib
import io
import json
import os
import re
import tarfile
import traceback
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path

from harness import eventually, expect

from .clients import RULED, UNMARKED, Caller, Command, Write
from .deck import DESTRUCTIONS
from .durability import EVENTS, judge_missing, setbacks
from .fleet import POOL, POOL_BURST
from .nodes import IN_TOUCH


def _settled(find, seconds):
    """What `find` still gives after the fleet has had time to finish."""
    with contextlib.suppress(AssertionError):
        eventually(lambda: not find(), seconds)
    return find()


def _overlaps(periods, began, ended):
    return any(start <= ended and began <= end for start, end in periods)


def _times_of(sign: str, log: list[str]) -> list[float]:
    """A program that was killed while it logged leaves half a line in front of its successor's first."""
    whole = (line[line.rindex('{"time":') :] for line in log if sign in line)
    return [datetime.fromisoformat(json.loads(line)["time"]).timestamp() for line in whole]


def _first_after(times: list[float], moment: float) -> float:
    index = bisect.bisect_left(times, moment)
    return times[index] if index < len(times) else float("inf")


def _guarded(check: Callable[..., Iterable[str]], *arguments: object) -> list[str]:
    """A check that cannot be finished is a violation too, and the others still run."""
    found = []
    try:
        for violation in check(*arguments):
            found.append(violation)
    except Exception:
        found.append(f"could not check: {check.__name__}: {traceback.format_exc(limit=-2)}")
    return found


class Checker(Caller):
    def __init__(self, fleet, ledger, patience=120):
        super().__init__(fleet, ledger, 0)
        self.patience, self.outcomes, self.files_found = (
            patience,
            collections.Counter(),
            collections.Counter(),
        )
        self.workspaces, self.setbacks, self.damages, self.failures = {}, [], [], {}

    def check(self):
        """Everything but leaks, which can be judged only once the scopes are gone."""
        checks = [
            self.stuck,
            self._gather,
            self.damage,
            self.commands,
            self.cut_short,
            self.lost,
            self.refusals,
            self.explanations,
            self.files,
            self.recoveries,
            self.snapshots,
            self.decisions,
            self.connections,
        ]
        surprises = [f"surprise: {text}" for text in self.ledger.surprises]
        return surprises + [violation for check in checks for violation in _guarded(check)]

    def _gather(self) -> Iterator[str]:
        self.setbacks = setbacks(self.fleet)
        reasons = (
            "select left(error, 60) as why, count(*) from paddock.commands where state = 'failed' group by 1"
        )
        self.failures = {str(row["why"]): row["count"] for row in self.fleet.sql(reasons)}
        fills = [began for worker in self.fleet.workers for began, _ in self._periods(("fill",), worker.name)]
        # For each time that a scope was told of lost writes: the last filling of a worker, and when it was told.
        self.damages = [
            (
                each["scope_id"],
                max((began for began in fills if began < each["told"]), default=None),
                each["told"],
            )
            for each in self.fleet.sql(EVENTS, ["scope.writes_lost"])
        ]
        for scope in self.ledger.scopes:
            yield from _guarded(self._fetch, scope)

    def _fetch(self, scope: str) -> list[str]:
        self.workspaces[scope] = self._workspace(scope)
        return []

    def _workspace(self, scope):
        response = self.call("GET", f"/v1/scopes/{scope}/archive", params={"path": "/workspace"})
        expect(response, 200)
        with tarfile.open(fileobj=io.BytesIO(response.content)) as archive:
            files = (member for member in archive if member.isfile())
            return {str(Path("/workspace", file.name)): archive.extractfile(file).read() for file in files}

    def stuck(self):
        running = _settled(lambda: self.get("/v1/commands", state="running")["items"], self.patience)
        return [f"stuck: command {command['id']}" for command in running]

    def _damaged_periods(self, scope: str | None = None) -> list[tuple[float, float]]:
        return [(filled, told) for whose, filled, told in self.damages if filled and scope in (None, whose)]

    def _was_damaged(self, scope, began, ended):
        return _overlaps(self._damaged_periods(scope), began, ended)

    def damage(self):
        """Only another program that fills a worker can cause it. The news may have to wait out later faults."""
        for _, filled, told in self.damages:
            if not filled or told - filled > 60:
                yield f"writes lost without cause: at {told}"

    def commands(self):
        marks = b"\n".join(files.get("/workspace/runs", b"") for files in self.workspaces.values())
        # A write that was lost may leave zeros, or half a line. So each marker begins with a space.
        runs = collections.Counter(marks.replace(b"\0", b" ").decode().split())
        yield from (f"ran twice: {marker}" for marker, count in runs.items() if count > 1)
        for command in self.ledger.commands:
            response = self.call("GET", f"/v1/commands/{command.id}")
            if response.status_code == 404:
                yield f"missing command: {command.id}"
            else:
                yield from _guarded(self._command, command, expect(response, 200), runs[command.marker])

    def _command(self, command, record, runs):
        summary = f"{command.id} is {record['state']} ({record['exit_code']}) {record.get('error') or ''}"
        began, ended = (
            datetime.fromisoformat(record[at]).timestamp() for at in ("started_at", "finished_at")
        )
        # Its marker is not synced, and may wait for half a minute to be written.
        if self._was_damaged(command.scope, began, ended + 40) and (not runs or record["state"] == "lost"):
            self.outcomes["on a disk that said it lost writes"] += 1
            return
        if record["state"] == "lost" or not runs and record["state"] != "failed":
            marker = Write(command.scope, b"", began, ended, synced=False)
            if not judge_missing(self.ledger, self.setbacks, marker):
                if record["state"] != "exited" or record["exit_code"] == UNMARKED:
                    self.outcomes["cut off by a host's destruction"] += 1
                    return
                self.outcomes["ran, and a recovery took its marker"] += 1
                yield from self._results(command, record, summary, ran=True)
                return
        self.outcomes["ran" if runs else f"never ran, and is {record['state']}"] += 1
        if not runs and record["state"] not in ("failed", "lost") and record["exit_code"] != UNMARKED:
            yield f"missing marker: {summary}"
        yield from self._results(command, record, summary, ran=bool(runs))

    def _results(self, command: Command, record: dict, summary: str, ran: bool) -> Iterator[str]:
        if ran and any(record[field] != value for field, value in command.outcome.items()):
            yield f"wrong outcome: {summary}, with {len(record['stdout'])} bytes of output"
        if command.answered and any(record[field] != command.answered[field] for field in command.outcome):
            yield f"changed answer: {summary}"
        if command.streamed not in (None, record["stdout"].encode()):
            yield f"wrong stream: {summary}"

    def cut_short(self):
        for command, state in self.ledger.cut_short.items():
            record = self.get(f"/v1/commands/{command}")
            self.outcomes[f"{state} beside a snapshot" if record["state"] == state else "other"] += 1
            if record["state"] not in (state, "failed", "lost"):
                yield f"wrong end: {command} is {record['state']}, not {state}"

    def _periods(self, kinds, target=None):
        return [
            (began, ended)
            for fault, began, ended in self.ledger.faults
            if fault.kind in kinds and target in (None, fault.targets[0])
        ]

    def _absences(self, worker):
        """From each end of its process until the next was in touch with a server."""
        lines = worker.output().splitlines()
        starts, back = (_times_of(sign, lines) for sign in ('"listening on', IN_TOUCH))
        return [
            (began, _first_after(back, _first_after(starts, began)))
            for began, _ in self._periods(("kill", "restart"), worker.name)
        ] + self._periods(DESTRUCTIONS, worker.name)

    def _was_damaged_and_deleted(self, worker, command):
        """A scope that is deleted before its worker can report a loss gets no event. The log still has it."""
        scope, fills = command["scope_id"], self._periods(("fill",), worker.name)
        deleted = "select id from paddock.scopes where id = %s and deleted_at <= to_timestamp(%s + 10)"
        if not self.fleet.sql(deleted, scope, command["ended"]):
            return False
        lines = [line for line in worker.output().splitlines() if scope in line]
        return any(
            command["began"] <= noticed <= command["ended"] and _overlaps(fills, noticed - 60, noticed)
            for noticed in _times_of("a disk has lost writes", lines)
        )

    def _commands_that(self, condition):
        return self.fleet.sql(
            f"""select m.id, m.scope_id, m.error, w.name as worker, t.name as tenant,
                       extract(epoch from m.started_at)::float8 as began,
                       extract(epoch from m.finished_at)::float8 as ended
                from paddock.commands m join paddock.workers w on w.id = m.worker_id
                    join paddock.tenants t on t.id = m.tenant_id where {condition}"""
        )

    def lost(self):
        """Of any tenant. Only the end of its worker's process, or a failure of its disk, excuses one."""
        absences = {worker.name: self._absences(worker) for worker in self.fleet.workers}
        workers = {worker.name: worker for worker in self.fleet.workers}
        for command in self._commands_that("m.state = 'lost'"):
            span = command["began"], command["ended"]
            if not (
                _overlaps(absences[command["worker"]], *span)
                or self._was_damaged(command["scope_id"], *span)
                or self._was_damaged_and_deleted(workers[command["worker"]], command)
            ):
                yield f"lost without cause: {command}"

    def refusals(self):
        """Only a file system that was filled from outside excuses one. The greedy tenant does not."""
        failed = self._commands_that(
            "m.state = 'failed' and t.name <> 'greedy' and m.error ~* 'room|space|share|full'"
        )
        unmarked = self._commands_that(f"m.exit_code = {UNMARKED}")
        commands = [(each, each["began"], each["ended"]) for each in failed + unmarked]
        excuses = self._periods(("fill",)) + self._damaged_periods()
        for what, began, ended in self.ledger.refusals + commands:
            # A worker looks at its room every second.
            if not _overlaps(excuses, began - 2, ended):
                yield f"refused: at {ended}, {what}"

    def explanations(self):
        """A command that failed says why, in words. Memory that was freed or never set does not."""
        for command in self._commands_that("m.state = 'failed'"):
            if not re.fullmatch(r"[A-Za-z]+ [ -~\n]{8,}", command["error"] or ""):
                yield f"unexplained: {command}"

    def _read(self, scope, path):
        if scope in self.workspaces:
            return self.workspaces[scope].get(path)
        response = self.call("GET", f"/v1/scopes/{scope}/files", params={"path": path})
        return None if response.status_code == 404 else response.raise_for_status().content

    def files(self):
        for (scope, path), write in self.ledger.files.items():
            found = self._read(scope, path)
            if found == write.content:
                outlived = self.ledger.destroyed.get(scope, 0) > write.acked
                self.files_found["there, after its disk was destroyed" if outlived else "there"] += 1
            elif not write.synced and self._was_damaged(scope, write.asked, write.acked + 40):
                self.files_found["on a disk that said it lost writes"] += 1
            elif violation := judge_missing(self.ledger, self.setbacks, write):
                yield f"{violation}: {path} in {scope}, acknowledged at {write.acked}"
            else:
                self.files_found["unsaved, and announced as lost"] += 1

    def recoveries(self):
        """Only a host's destruction excuses one, and that lasts until its scopes are recovered."""
        destructions = self._periods(DESTRUCTIONS)
        for setback in self.setbacks:
            if not _overlaps(destructions, setback.told, setback.told):
                yield f"set back without cause: {setback}"

    def snapshots(self):
        """Each is read back through a fork."""
        for snapshot, (name, content) in self.ledger.snapshots.items():
            yield from _guarded(self._snapshot, snapshot, name, content)

    def _snapshot(self, snapshot: str, name: str, content: bytes) -> Iterator[str]:
        if self.call("GET", f"/v1/snapshots/{snapshot}").status_code != 200:
            yield f"missing snapshot: {snapshot}"
            return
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
        return _guarded(self._leaks)

    def _leaks(self) -> list[str]:
        for scope in self.ledger.scopes + self.ledger.quiet_scopes:
            expect(self.call("DELETE", f"/v1/scopes/{scope}"), 204, 410)
        return [f"leaked: {thing}" for thing in _settled(self._held, self.patience)]

    def _held(self):
        scopes = self.fleet.sql("select id from paddock.scopes where state <> 'deleted'")
        held = [f"scope {scope['id']}" for scope in scopes]
        checkpoints = self.fleet.sql("select id from reporting.checkpoints where scope_id is not null")
        held += [f"checkpoint {checkpoint['id']}" for checkpoint in checkpoints]
        for worker in self.fleet.workers:
            held += _beyond_the_pool(worker.state, worker.cgroup_prefix)
        return held


def _beyond_the_pool(state, prefix):
    """What a worker holds but for its blank sandboxes, whose ids have a b where a UUID has its version."""
    blanks = [path.name for path in state.glob("run/????????-????-b*")][: 4 * POOL + POOL_BURST]
    things = {f"file {path}": path.name for folder in ("run", "disks") for path in state.glob(f"{folder}/*")}
    for device in Path("/sys/block").glob("loop*"):
        with contextlib.suppress(OSError):
            if (backing := (device / "loop/backing_file").read_text()).startswith(f"{state}/"):
                things[f"loop device {device.name}"] = backing
    things |= {
        f"mount {line}": line for line in Path("/proc/mounts").read_text().splitlines() if f"{state}/" in line
    }
    # A container's processes are in its cgroups, and its own mounts end with the last of them.
    things |= {f"cgroup {path}": path for path, _, _ in os.walk("/sys/fs/cgroup") if prefix in path}
    return [thing for thing, name in things.items() if not any(blank in name for blank in blanks)]
