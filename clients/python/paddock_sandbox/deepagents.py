"""A sandbox backend for LangChain Deep Agents: `create_deep_agent(backend=PaddockSandbox())`.

File calls use Paddock's own routes, so the image needs no Python. What a model can put right (a missing file,
a bad pattern) comes back in the result; a refused key, a false claim or an outage is raised.
"""

import asyncio
import base64
import contextvars
import posixpath
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar, Unpack

from deepagents.backends import protocol, utils
from deepagents.backends.sandbox import MAX_BINARY_BYTES, MAX_OUTPUT_BYTES, TRUNCATION_MSG
from langgraph.config import get_config, get_stream_writer

from . import _offload, _outcome, errors
from ._transport import Sync
from .client import Client
from .commands import Command, already_started
from .files import Files
from .models import Approval, CommandResult, FileInfo, Lines, ScopeSettings
from .scope import Scope
from .threads import Resolver, ScopeClaimError, Subject, claim, thread_metadata

__all__ = ["PaddockSandbox", "ScopeClaimError", "thread_metadata"]

T = TypeVar("T")

_WORKSPACE = "/workspace"
_MAX_RESULTS = 10_000
_QUICK_SECONDS = 0.5
_MAX_DOWNLOAD_BYTES = 1024**3
_RECOVERABLE = (errors.FileError, errors.InvalidRequest, errors.TooLarge)
_TRANSFER_WORDS = {"file_not_found", "permission_denied", "is_directory", "invalid_path"}
_EDIT_WORDS = {
    "string_not_found": "String not found",
    "multiple_occurrences": "String appears multiple times",
}
_LATIN1_NOTE = "\n\n[Not part of the file: some of these lines are not UTF-8, and are shown as Latin-1.]"

# Commands are waited for here: a few long ones would fill the event loop's own small pool.
_COMMAND_THREADS = ThreadPoolExecutor(1024, "paddock-execute")


class PaddockSandbox(protocol.SandboxBackendProtocol):
    """Works in `scope`, or else in the scope of each run's thread. Making one does no I/O.

    `client` defaults to one made from PADDOCK_URL and PADDOCK_KEY. `subject` (a name, or a function of the
    run's `configurable`) and `settings` are those of the scopes that it makes. `timeout` is a command's
    default limit.
    """

    def __init__(
        self,
        scope: Scope[Sync] | None = None,
        *,
        client: Client | None = None,
        subject: Subject = None,
        timeout: int = 300,
        grep_exclude_dirs: tuple[str, ...] = (".git",),
        **settings: Unpack[ScopeSettings],
    ) -> None:
        if scope and (client or subject or settings):
            raise ValueError("a given scope has its own client, subject and settings; leave them out")
        if scope and not isinstance(scope._session.transport, Sync):
            raise TypeError("pass a scope of a Client, not an AsyncClient; it serves async runs too")
        self.grep_exclude_dirs = grep_exclude_dirs
        self._scope = scope
        self._timeout = timeout
        self._new_resolver: Callable[[], Resolver] = lambda: Resolver(client or Client(), subject, settings)
        self._resolver: Resolver | None = None
        self._lock = threading.Lock()

    @property
    def id(self) -> str:
        if self._scope:
            return self._scope.id
        configurable = _configurable()
        return (
            claim(configurable, "workspace_scope_id") or f"paddock:{claim(configurable, 'thread_id') or ''}"
        )

    def execute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        return self._execute(command, timeout, Future())

    async def aexecute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        started: Future[Command[Sync]] = Future()
        work = _COMMAND_THREADS.submit(
            contextvars.copy_context().run, self._execute, command, timeout, started
        )
        try:
            return await asyncio.wrap_future(work)
        except asyncio.CancelledError:
            started.add_done_callback(lambda _: _COMMAND_THREADS.submit(started.result().cancel))
            raise

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def ls(self, path: str) -> protocol.LsResult:
        try:
            found = self._at(path, lambda files, real: files.list(real))
        except _RECOVERABLE as error:
            return protocol.LsResult(error=_explain(error))
        if found.truncated:
            return protocol.LsResult(error=f"Path '{path}' has too many entries to list; narrow it with glob")
        return protocol.LsResult(entries=[_file_info(path, entry) for entry in found.items])

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        offset, limit = utils.normalize_read_bounds(offset, limit)
        try:
            # The middleware goes by the name, and takes an image, say, as base64 even if its bytes are text.
            if utils._get_backend_read_file_type(file_path) != "text":
                return self._read_binary(file_path)
            if limit <= 0:
                return protocol.ReadResult(
                    file_data={"content": "", "encoding": "utf-8"}, no_lines_requested=True
                )
            lines = self._at(
                file_path, lambda files, real: files.read_lines(real, offset=offset, limit=limit)
            )
        except _RECOVERABLE as error:
            return protocol.ReadResult(error=_explain(error))
        if lines.encoding == "base64":
            return _binary(file_path, base64.b64decode(lines.content))
        return _page(file_path, lines, offset)

    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        try:
            written = self._at(file_path, lambda files, real: files.write(real, content))
        except _RECOVERABLE as error:
            if isinstance(error, errors.DiskFull) and _offload.folder_of(file_path) == _offload.RESULTS:
                # After an error the model would get the whole result. This way it gets a preview, and the reason.
                return protocol.WriteResult(path="(none: the sandbox's disk is full, so it was NOT saved)")
            return protocol.WriteResult(error=_explain(error))
        # The model is told this path, so it must work in a command too.
        return protocol.WriteResult(path=written.path if _offload.folder_of(file_path) else file_path)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> protocol.EditResult:
        if not old_string:
            return protocol.EditResult(error=utils.EMPTY_OLD_STRING_ERROR)
        try:
            if _offload.folder_of(file_path) == _offload.HISTORY and self._at(
                file_path, lambda files, real: _extend(files, real, old_string, new_string)
            ):
                return protocol.EditResult(path=file_path, occurrences=1)
            count = self._at(
                file_path,
                lambda files, real: files.edit(real, old_string, new_string, replace_all=replace_all),
            )
        except _RECOVERABLE as error:
            return protocol.EditResult(error=f"Error: {_EDIT_WORDS.get(error.code, error.code)}: {error}")
        return protocol.EditResult(path=file_path, occurrences=count)

    def delete(self, file_path: str) -> protocol.DeleteResult:
        try:
            self._at(file_path, lambda files, real: files.delete(real, recursive=True))
        except _RECOVERABLE as error:
            return protocol.DeleteResult(error=_explain(error))
        return protocol.DeleteResult(path=file_path)

    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        root = posixpath.join("/", path or _WORKSPACE)
        try:
            # Paddock's `*` also matches dot names, so Deep Agents' own matcher has the last word.
            wanted = utils.compile_grep_include_glob(pattern)
            found = self._at(
                root, lambda files, real: files.glob(real, pattern, exclude=[], max_results=_MAX_RESULTS)
            )
        except utils.InvalidGlobPatternError as error:
            return protocol.GlobResult(error=str(error))
        except _RECOVERABLE as error:
            return protocol.GlobResult(error=_explain(error))
        named = (_offload.shown(root, entry.path) for entry in found.items if entry.kind != "special")
        paths = sorted(each for each in named if wanted(posixpath.relpath(each, root)))
        return protocol.GlobResult(
            matches=[{"path": _printable(each), "is_dir": False} for each in paths],
            truncated=found.truncated or found.unreadable > 0,
            truncation_reason="budget" if found.truncated else "unreadable" if found.unreadable else None,
        )

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> protocol.GrepResult:
        root = posixpath.join(_WORKSPACE, path or "")
        most = _MAX_RESULTS if max_count is None else max(0, min(max_count, _MAX_RESULTS))
        exclude = [f"{name}/" for name in self.grep_exclude_dirs]
        try:
            found = self._at(
                root,
                lambda files, real: files.grep(
                    real, pattern, glob=glob, literal=True, exclude=exclude, max_results=most or 1
                ),
            )
        except _RECOVERABLE as error:
            return protocol.GrepResult(error=_explain(error))
        return protocol.GrepResult(
            matches=[
                {"path": _printable(_offload.shown(root, m.path)), "line": m.line, "text": m.text}
                for m in found.items[:most]
            ],
            truncated=found.truncated or len(found.items) > most,
        )

    def _use(self, action: Callable[[Scope[Sync]], T]) -> T:
        if self._scope:
            return action(self._scope)
        with self._lock:
            resolver = self._resolver = self._resolver or self._new_resolver()
        scope = resolver.resolve(_configurable())
        try:
            return action(scope)
        except (errors.ScopeDeleted, errors.NotFound):
            # It was refused before anything was done, and a deleted scope frees its thread.
            if not resolver.forget(scope):
                raise
        return action(resolver.resolve(_configurable()))

    def _at(self, path: str, action: Callable[[Files[Sync], str], T]) -> T:
        return self._use(lambda scope: action(scope.files, _offload.real(scope, path)))

    def _execute(
        self, command: str, timeout: int | None, started: Future[Command[Sync]]
    ) -> protocol.ExecuteResponse:
        seconds = self._timeout if timeout is None else timeout
        if seconds < 0:
            raise ValueError(f"timeout must not be negative, but is {seconds}")
        running = self._use(lambda scope: scope.start(command, shell="auto", timeout_seconds=seconds))
        started.set_result(running)
        try:
            with already_started(running.id):
                result = _wait(running)
        except KeyboardInterrupt:
            running.cancel()
            raise
        output = _outcome.join(result.stdout, result.stderr, result.notice, _outcome.remark(result))
        return protocol.ExecuteResponse(output, result.exit_code, result.truncated or result.output_pruned)

    def _upload(self, path: str, content: bytes) -> protocol.FileUploadResponse:
        try:
            self._at(path, lambda files, real: files.write(real, content))
        except _RECOVERABLE as error:
            return protocol.FileUploadResponse(path, _transfer_word(error))
        return protocol.FileUploadResponse(path)

    def _download(self, path: str) -> protocol.FileDownloadResponse:
        try:
            return protocol.FileDownloadResponse(
                path,
                self._at(path, lambda files, real: files.read_bytes(real, max_bytes=_MAX_DOWNLOAD_BYTES)),
            )
        except _RECOVERABLE as error:
            return protocol.FileDownloadResponse(path, error=_transfer_word(error))

    def _read_binary(self, path: str) -> protocol.ReadResult:
        try:
            return _binary(
                path, self._at(path, lambda files, real: files.read_bytes(real, max_bytes=MAX_BINARY_BYTES))
            )
        except errors.TooLarge:
            return _binary(path, None)


def _configurable() -> Mapping[str, Any]:
    try:
        return get_config().get("configurable") or {}
    except RuntimeError:  # outside a run
        return {}


def _wait(command: Command[Sync]) -> CommandResult:
    """Waits for the end. Meanwhile each change of the command's approvals goes to the run's `custom` stream."""
    try:
        write = get_stream_writer()
    except (RuntimeError, KeyError):  # outside a graph's run
        return command.wait()
    result = command.wait(_QUICK_SECONDS)  # most commands end by then, and need no stream
    if result.state == "running" or result.approvals:
        told = set()
        for event in command.events():
            if isinstance(event, Approval) and (event.id, event.state) not in told:
                told.add((event.id, event.state))
                write({"type": "paddock.approval", "approval": dict(event.raw)})
    return command.wait() if result.state == "running" else result


def _extend(files: Files[Sync], path: str, old: str, new: str) -> bool:
    """History grows by an edit of its whole text, which a long file or a NUL would defeat. This appends instead."""
    if not new.startswith(old) or files.stat(path).size != len(old.encode()):
        return False
    files.write(path, new.removeprefix(old).encode(), append=True)
    return True


def _explain(error: errors.PaddockError) -> str:
    return f"{error.code}: {error}"


def _transfer_word(error: errors.PaddockError) -> str:
    if isinstance(error, errors.NotADirectory):
        return "invalid_path"
    return error.code if error.code in _TRANSFER_WORDS else _explain(error)


def _printable(path: str) -> str:
    """A name that is not UTF-8 would make the message that holds it impossible to send to a model."""
    return path.encode(errors="surrogateescape").decode(errors="replace")


def _file_info(root: str, entry: FileInfo) -> protocol.FileInfo:
    return {
        "path": _printable(_offload.shown(root, entry.path)),
        "is_dir": "directory" in (entry.kind, entry.target_kind),
        "size": entry.size,
        "modified_at": entry.modified_at.isoformat(),
    }


def _binary(path: str, data: bytes | None) -> protocol.ReadResult:
    if data is None or len(data) > MAX_BINARY_BYTES:
        return protocol.ReadResult(
            error=f"File '{path}': Binary file exceeds maximum preview size of {MAX_BINARY_BYTES} bytes"
        )
    return protocol.ReadResult(file_data={"content": base64.b64encode(data).decode(), "encoding": "base64"})


def _page(path: str, lines: Lines, offset: int) -> protocol.ReadResult:
    """At most MAX_OUTPUT_BYTES, in whole lines unless the first alone is longer."""
    if not lines.content:
        if lines.total_lines:
            return protocol.ReadResult(
                error=f"File '{path}': Line offset {offset} exceeds file length ({lines.total_lines} lines)"
            )
        return protocol.ReadResult(file_data={"content": "", "encoding": "utf-8"})
    text = lines.content.removesuffix("\n").encode()
    cut = len(text) > MAX_OUTPUT_BYTES
    if cut:
        text = text[: MAX_OUTPUT_BYTES - len(TRUNCATION_MSG)].rsplit(b"\n", 1)[0]
    end = offset + text.count(b"\n") + 1
    notes = (TRUNCATION_MSG if cut else "") + (_LATIN1_NOTE if lines.file_encoding == "latin-1" else "")
    return protocol.ReadResult(
        file_data={"content": text.decode(errors="ignore") + notes, "encoding": "utf-8"},
        total_lines=lines.total_lines,
        start_line=offset + 1,
        end_line=end,
        next_offset=None if end == lines.total_lines else end,
    )
