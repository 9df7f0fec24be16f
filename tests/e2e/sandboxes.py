"""Looks at a stack's sandboxes from the host."""

import json
from pathlib import Path


def folder(stack, scope):
    return stack.dir / "worker/run" / scope.id


def record(stack, scope):
    """What the worker keeps of a running sandbox: `pid` is its guest's."""
    return json.loads((folder(stack, scope) / "record.json").read_text())


def blanks(stack):
    """The pids of the guests that are started and belong to no scope."""
    found = set()
    for path in stack.dir.glob("worker/run/*-*-b*-*-*/record.json"):
        try:
            found.add(json.loads(path.read_text()).get("pid"))
        except FileNotFoundError:
            continue
    return found - {None}


def proc(stack, scope):
    return Path(f"/proc/{record(stack, scope)['pid']}")


def freezer(stack, scope):
    cgroups = dict(line.split(":")[1:] for line in (proc(stack, scope) / "cgroup").read_text().split())
    v1 = "freezer" in cgroups
    name = f"freezer{cgroups['freezer']}/freezer.state" if v1 else f"{cgroups['']}/cgroup.freeze"
    return Path("/sys/fs/cgroup", name.lstrip("/"))


def is_frozen(stack, scope):
    return freezer(stack, scope).read_text().strip() not in ("THAWED", "0")
