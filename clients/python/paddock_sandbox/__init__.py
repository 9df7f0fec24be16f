"""The Python client for Paddock. Start with `Client` or `AsyncClient`; docs/integrations.md is the manual."""

from . import errors
from ._transport import Async, Sync
from .checkpoints import Checkpoint, Recovery
from .client import AsyncClient, Client
from .commands import Command
from .contexts import Context
from .errors import PaddockError
from .files import Files
from .lease import Lease
from .models import (
    Approval,
    CellError,
    CellResult,
    CommandInfo,
    CommandResult,
    Entry,
    Event,
    FileEvent,
    FileInfo,
    Found,
    Grant,
    Lines,
    Match,
    Output,
    Owner,
    Refusal,
    ScopeInfo,
    Secret,
    Skill,
)
from .scope import Scope
from .services import Service
from .shares import Link, Preview
from .snapshots import Change, Snapshot, SnapshotEntry
from .templates import Template
from .usage import Sample, Usage
from .webhooks import Delivery, Webhook

__all__ = [
    "Approval",
    "Async",
    "AsyncClient",
    "Change",
    "Checkpoint",
    "Client",
    "Command",
    "CommandInfo",
    "CommandResult",
    "Delivery",
    "Entry",
    "Event",
    "FileEvent",
    "FileInfo",
    "Files",
    "Found",
    "Grant",
    "Lease",
    "Lines",
    "Match",
    "Output",
    "Owner",
    "PaddockError",
    "Recovery",
    "Refusal",
    "Sample",
    "Scope",
    "ScopeInfo",
    "Secret",
    "CellError",
    "CellResult",
    "Context",
    "Service",
    "Link",
    "Preview",
    "Skill",
    "Snapshot",
    "SnapshotEntry",
    "Sync",
    "Template",
    "Usage",
    "Webhook",
    "errors",
]
