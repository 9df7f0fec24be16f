"""The API's records, and the settings that calls take. docs/openapi.yaml says what each member means."""

import base64
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, NotRequired, Self, TypedDict, TypeVar

T = TypeVar("T")
Decision = Literal["deny", "allow_once", "allow_temporary", "allow_sandbox"]
OwnerKind = Literal["primary", "subagent", "borrower"]
CommandState = Literal["running", "exited", "timed_out", "cancelled", "failed", "lost"]
ApprovalState = Literal["pending", "decided", "expired", "stale"]
ScopeState = Literal["provisioning", "active", "deleting", "deleted"]


class Limits(TypedDict, total=False):
    cpus: float
    memory_mb: int
    pids: int
    disk_mb: int


class RequestRule(TypedDict):
    host: str
    methods: NotRequired[Sequence[str]]
    path: NotRequired[str]
    effect: Literal["allow", "deny", "prompt"]


class Network(TypedDict, total=False):
    mode: Literal["none", "allowlist", "open"]
    allow: Sequence[str]
    deny: Sequence[str]
    # A rule may be given as a line, such as "allow GET example.com /docs/**".
    requests: Sequence[RequestRule | str]
    approval: Literal["prompt", "deny"]
    temporary_seconds: int
    hold_seconds: int


class HeaderRule(TypedDict, total=False):
    """A header that the proxy sets on requests to `host`: to `value`, or to `secret` in any `format`."""

    host: str
    name: str
    value: str
    secret: str
    format: str


class _Settings(TypedDict, total=False):
    image: str
    profile: Literal["standard", "strict"]
    sudo: bool
    limits: Limits
    network: Network
    secrets: Sequence[str]
    skills: Sequence[str] | None
    metadata: dict[str, Any]
    idle_seconds: int
    ttl_seconds: int | None
    on_expiry: Literal["delete", "pause", "freeze"]
    auto_resume: bool
    headers: Sequence[HeaderRule]


class ScopeSettings(_Settings, total=False):
    env: dict[str, str]
    memories: bool
    from_snapshot: str
    template: str


class ScopeChanges(_Settings, total=False):
    env: dict[str, str | None]


class CommandFilters(TypedDict, total=False):
    state: CommandState | None
    nonzero_exit: bool | None
    started_since: datetime | None
    started_before: datetime | None


class Terminal(TypedDict):
    cols: int
    rows: int


class CommandOptions(TypedDict, total=False):
    env: dict[str, str] | None
    cwd: str | None
    user: str | None
    login: bool
    shell: Literal["sh", "bash", "auto"]
    stdin: str | bytes | None
    timeout_seconds: float | None
    max_output_bytes: int | None
    open_stdin: bool
    pty: Terminal | None
    interactive: bool
    idempotency_key: str | None


@dataclass(frozen=True, kw_only=True)
class Record:
    # The document as it came, with any member that is newer than this client.
    raw: Mapping[str, Any] = field(repr=False, compare=False)

    @classmethod
    def parse(cls, document: Mapping[str, Any]) -> Self:
        members: dict[str, Any] = {each.name: document.get(each.name) for each in dataclasses.fields(cls)}
        for name, value in members.items():
            if value and name.endswith(("_at", "_until", "since")):
                members[name] = datetime.fromisoformat(value)
        if "path_base64" in document:
            members["path"] = base64.b64decode(document["path_base64"]).decode(errors="surrogateescape")
        return cls(**{**members, "raw": document})


@dataclass(frozen=True)
class Caller(Record):
    key_id: str
    name: str | None
    role: str
    tenant_id: str | None
    tenant: str | None
    subject: str | None
    scope_id: str | None
    owner_id: str | None
    actions: list[str]


@dataclass(frozen=True)
class Tenant(Record):
    id: str
    name: str
    isolation: Literal["legacy", "optional", "required"]
    image: str | None
    profile: str
    network: Network
    quotas: dict[str, float | None]
    auto_recover_seconds: int | None
    public_ports: bool

    @property
    def defaults(self) -> dict[str, Any]:
        """The `limits`, `env_names`, `idle_seconds` and `ttl_seconds` of new scopes."""
        return dict(self.raw["defaults"])

    @property
    def network_records(self) -> dict[str, Any]:
        """The `bytes` that count against `max_network_record_bytes`, and whether that quota is `full`."""
        return dict(self.raw["network_records"])


@dataclass(frozen=True)
class LastCheckpoint(Record):
    id: str
    taken_at: datetime
    # Whether the death of the scope's worker would lose nothing.
    current: bool


@dataclass(frozen=True)
class SaveError(Record):
    code: str
    detail: str
    since: datetime


@dataclass(frozen=True)
class ScopeInfo(Record):
    id: str
    thread_id: str
    subject: str | None
    shared: bool
    state: ScopeState
    revision: int
    primary_owner_id: str
    primary_thread_id: str
    image: dict[str, str]
    profile: str
    sudo: bool
    limits: Limits
    network: Network
    skills: list[str] | None
    memories: bool
    metadata: dict[str, Any]
    idle_seconds: int
    paused: bool
    on_expiry: str
    auto_resume: bool
    headers: list[dict[str, str | None]]
    from_snapshot: str | None
    # The `id`, `name` and `version` of what it started from.
    template: dict[str, Any] | None
    expires_at: datetime | None
    created_at: datetime

    @property
    def checkpoint(self) -> LastCheckpoint | None:
        """What the scope would wake from on another worker."""
        return LastCheckpoint.parse(self.raw["checkpoint"]) if self.raw.get("checkpoint") else None

    @property
    def save_error(self) -> SaveError | None:
        """Why the scope, or its memories, are not being saved."""
        return SaveError.parse(self.raw["save_error"]) if self.raw.get("save_error") else None

    @property
    def secrets(self) -> list[str]:
        """The names of the secrets that are attached to it."""
        return list(self.raw.get("secrets", ()))

    @property
    def worker_down(self) -> bool:
        return bool(self.raw.get("worker_down"))

    @property
    def sandbox_state(self) -> str:
        """`stopped`, `running` or `parked`."""
        return str(self.raw["sandbox"]["state"])

    @property
    def asleep(self) -> bool:
        """Whether the sandbox's processes are frozen. The next call wakes them."""
        return bool(self.raw["sandbox"]["asleep"])


@dataclass(frozen=True)
class Owner(Record):
    id: str
    scope_id: str
    thread_id: str
    kind: OwnerKind
    created_at: datetime


@dataclass(frozen=True)
class Refusal(Record):
    """A destination that the proxy refused a command, or still held. `note` is the decider's reason."""

    host: str
    port: int
    reason: str
    approval_id: str | None
    note: str | None
    # Set if a request was refused, and not its connection.
    method: str | None = None
    path: str | None = None


@dataclass(frozen=True)
class CommandInfo(Record):
    """A command without its output."""

    id: str
    scope_id: str
    owner_id: str
    command: str
    state: CommandState
    exit_code: int | None
    oom_killed: bool
    restarted: bool
    truncated: bool
    error: str | None
    approvals: list[str]
    timeout_seconds: float
    started_at: datetime
    finished_at: datetime | None

    @property
    def limits_hit(self) -> list[Literal["memory", "pids", "disk", "output"]]:
        """The limits that the sandbox ran into while the command ran, whatever its exit code."""
        return list(self.raw.get("limits_hit", ()))

    @property
    def notice(self) -> str | None:
        """One line for a model about refused connections, limits that were hit, and lost processes."""
        return self.raw.get("notice")

    @property
    def thread_id(self) -> str | None:
        """Its scope's thread, if it came from a list."""
        return self.raw.get("thread_id")

    @property
    def output_capped(self) -> bool:
        """Whether its output passed the cap, so that no more arrives until it ends."""
        return bool(self.raw.get("output_capped"))

    @property
    def output_pruned(self) -> bool:
        """Whether its output was removed, for its age or to keep within the tenant's quota."""
        return bool(self.raw.get("output_pruned"))

    @property
    def refusals(self) -> list[Refusal]:
        return [Refusal.parse(each) for each in self.raw.get("refusals", ())]


@dataclass(frozen=True)
class CellResult:
    """Something that a cell displayed, or with `main` the value of its last expression."""

    # Its forms, by MIME type: text, base64 for a binary type, or a value for a JSON type.
    data: Mapping[str, Any]
    main: bool

    @property
    def text(self) -> str | None:
        return self.data.get("text/plain")

    @property
    def html(self) -> str | None:
        return self.data.get("text/html")

    @property
    def png(self) -> bytes | None:
        return base64.b64decode(self.data["image/png"]) if "image/png" in self.data else None


@dataclass(frozen=True)
class CellError(Record):
    """The exception that ended a cell."""

    name: str
    value: str
    traceback: str


@dataclass(frozen=True)
class CommandResult(CommandInfo):
    """A command with its output: exact as bytes, and as UTF-8 with bad bytes replaced."""

    @property
    def stdout_bytes(self) -> bytes:
        return base64.b64decode(self.raw.get("stdout") or "")

    @property
    def stderr_bytes(self) -> bytes:
        return base64.b64decode(self.raw.get("stderr") or "")

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    @property
    def results(self) -> list[CellResult]:
        """What a cell displayed, and its value."""
        main = self.raw.get("main_result")
        return [CellResult(data, index == main) for index, data in enumerate(self.raw.get("results") or ())]

    @property
    def text(self) -> str | None:
        """The value of a cell's last expression, as text."""
        return next((result.text for result in self.results if result.main), None)

    @property
    def exception(self) -> CellError | None:
        return CellError.parse(self.raw["exception"]) if self.raw.get("exception") else None


@dataclass(frozen=True)
class Output:
    """A piece of a command's output. A character that two pieces share is in the later one's `text`."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    text: str


@dataclass(frozen=True)
class Entry(Record):
    """A name that is not UTF-8 is held as `os.fsdecode` would hold it, and calls take it so."""

    path: str
    kind: Literal["regular", "directory", "symlink", "special"]


@dataclass(frozen=True)
class FileInfo(Entry):
    symlink_target: str | None
    target_kind: str | None
    size: int
    mode: int
    modified_at: datetime
    resolved_target: str | None = None
    metadata: dict[str, str] | None = None


@dataclass(frozen=True)
class FileEvent(Record):
    """A change in a watched folder. `ready` and `gone` have the folder's own path."""

    type: Literal["ready", "create", "write", "remove", "rename", "chmod", "gone"]
    path: str
    entry: FileInfo | None = None

    @classmethod
    def parse(cls, document: Mapping[str, Any]) -> Self:
        entry = document.get("entry")
        return dataclasses.replace(super().parse(document), entry=FileInfo.parse(entry) if entry else None)


@dataclass(frozen=True)
class Lines(Record):
    content: str
    encoding: str
    total_lines: int | None
    next_offset: int | None
    truncated: bool
    # What the text was decoded from, unless that is UTF-8. "latin-1" is a guess.
    file_encoding: str | None = None
    # Whether some bytes of the file are invalid in the encoding of its mark, and show as U+FFFD.
    malformed: bool | None = None


@dataclass(frozen=True)
class Match(Record):
    path: str
    line: int
    text: str


@dataclass(frozen=True)
class Found(Generic[T]):
    """What a listing or a search gave. `truncated`: more exists. `unreadable`: paths it could not open."""

    items: list[T]
    truncated: bool
    unreadable: int


@dataclass(frozen=True)
class Secret(Record):
    """A secret without its value, which nobody can read back."""

    name: str
    subject: str | None
    hosts: list[str]
    header: str
    format: str | None
    basic_user: str | None
    env: str | None
    metadata: dict[str, str]
    version: int
    created_at: datetime
    updated_at: datetime
    last_used_at: datetime | None


@dataclass(frozen=True)
class Skill(Record):
    name: str
    subject: str | None
    enabled: bool
    digest: str
    size: int
    unpacked_size: int | None
    error: str | None
    created_at: datetime


@dataclass(frozen=True)
class Approval(Record):
    id: str
    scope_id: str
    thread_id: str
    subject: str | None
    command_id: str | None
    command: str | None
    host: str
    port: int
    state: ApprovalState
    decision: Decision | None
    decided_by: str | None
    decided_key_id: str | None
    decided_role: str | None
    # A change of rules settled it, and made no grant.
    by_rule: bool
    grant: dict[str, Any] | None
    decided_at: datetime | None
    reason: str | None
    temporary_seconds: int
    # How many commands have a connection held now. `command` is the first, and `other_commands` the next three.
    waiting: int
    other_commands: list[dict[str, str | None]]
    held_until: datetime
    created_at: datetime
    expires_at: datetime
    # Set if it is for a request, and not for the whole host. Show them to whoever decides.
    method: str | None = None
    path: str | None = None
    on_behalf_of: str | None = None

    @property
    def secrets(self) -> list[str]:
        """The names of the secrets that the request would carry."""
        return list(self.raw.get("secrets", ()))


@dataclass(frozen=True)
class Event(Record):
    """A change in the tenant. Its id is also a cursor."""

    id: str
    type: str
    scope_id: str | None
    subject: str | None
    data: dict[str, Any]
    created_at: datetime


@dataclass(frozen=True)
class Grant(Record):
    id: str
    scope_id: str
    approval_id: str
    host: str
    port: int
    created_at: datetime
    expires_at: datetime | None
    # Set if it allows only such requests. With `once`, it ends at the first.
    method: str | None = None
    path: str | None = None
    once: bool = False
