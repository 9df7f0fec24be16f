"""Looks at a stack's sandboxes from the host."""

import json
from pathlib import Path


def folder(stack, scope):
    return stack.dir / "worker/run" / scope.id


def record(stack, scope):
    """What the worker keeps of a running sandbox: `pid` is its guest's."""
    return json.loads((folder(stack, scope) / "record.json").read_text())


def proc(stack, scope):
    return Path(f"/proc/{record(stack, scope)['pid']}")
