"""DeerFlow's commands and file calls, in one scope."""

import errno
import posixpath
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .. import _outcome, _text, errors
from .._transport import Sync
from ..models import CommandOptions, CommandResult
from ..scope import Scope
from .settings import Host

USER_DATA = "/mnt/user-data"
SKILLS = "/mnt/skills"
MAX_FILE_BYTES = 100 * 1024 * 1024

_MAX_RESULTS = 10_000
_LINE_CHARACTERS = 200
_SKILLS_IN_TEXT = re.compile(rf"(?<![\w./-]){SKILLS}(?![\w.-])")
_LIKE_A_STATUS = re.compile(r"(Exit Code:|Command exited with code) *-?\d+\s*\Z")


class Sandbox:
    persistent_shell_sessions = False

    def __init__(
        self, scope: Scope[Sync], host: Host, command_seconds: float, on_gone: Callable[[], None]
    ) -> None:
        self.scope = scope
        # Where this thread's skills are, if not at SKILLS: see skills.py.
        self.skills_root = SKILLS
        self._host = host
        self._command_seconds = command_seconds
        self._on_gone = on_gone
        self._lock = threading.Lock()
        self._calls = 0
        self._used_at = time.monotonic()

    @property
    def id(self) -> str:
        return self.scope.id

    def note_use(self) -> None:
        self._used_at = time.monotonic()

    def unused_seconds(self) -> float:
        return 0 if self._calls else time.monotonic() - self._used_at

    def execute_command(
        self, command: str, env: dict[str, str] | None = None, timeout: float | None = None
    ) -> str:
        command = _SKILLS_IN_TEXT.sub(self.skills_root, command)
        options: CommandOptions = {
            "env": env,
            "shell": "auto",
            "login": True,
            "timeout_seconds": self._command_seconds if timeout is None else timeout,
        }
        with self._watched():
            result = self.scope.run(command, **options)
        output = _outcome.join(result.stdout, result.stderr)
        cut = "(the output was pruned)" if result.output_pruned else None
        text = _outcome.join(
            output.replace(self.skills_root, SKILLS), cut, result.notice, _outcome.remark(result)
        )
        return _with_status(text or "(no output)", result)

    def read_file(self, path: str, start_line: int | None = None, end_line: int | None = None) -> str:
        with self._watched():
            if start_line is None and end_line is None:
                # With its mark and its line ends, since DeerFlow's str_replace writes back what it read.
                content = self.scope.files.read_bytes(self._real(path), max_bytes=MAX_FILE_BYTES)
                return content.decode(_text.wide_encoding(content) or "utf-8")
            offset = max(start_line or 1, 1) - 1
            limit = (2**31 - 1 if end_line is None else min(end_line, 2**31 - 1)) - offset
            if limit <= 0:
                return ""
            lines = self.scope.files.read_lines(self._real(path), offset=offset, limit=limit)
        if lines.encoding == "base64":
            raise UnicodeDecodeError("utf-8", b"", 0, 0, "the file is binary")
        return lines.content.removesuffix("\n")

    def write_file(self, path: str, content: str, append: bool = False) -> None:
        with self._watched():
            if append or not content.startswith(_text.MARK):
                self.scope.files.write(self._real(path), content, append=append)
            else:
                self.scope.files.write(self._real(path), content.encode(self._marked_encoding(path)))

    def update_file(self, path: str, content: bytes) -> None:
        with self._watched():
            self.scope.files.write(self._real(path), content)

    def download_file(self, path: str) -> bytes:
        if not _normal(path).startswith(USER_DATA + "/"):
            raise PermissionError(f"Access denied: only files under {USER_DATA} can be downloaded")
        try:
            with self._watched():
                return self.scope.files.read_bytes(self._real(path), max_bytes=MAX_FILE_BYTES)
        except errors.PaddockError as error:
            if isinstance(error, OSError):
                raise
            raise OSError(errno.EIO, str(error), path) from error

    def list_dir(self, path: str, max_depth: int = 2) -> list[str]:
        if max_depth < 1:
            return []
        # A glob, unlike a listing, does not spend its limit on ignored folders.
        levels = ",".join("/*" * depth for depth in range(1, min(max_depth, 32) + 1))
        with self._watched():
            found = self.scope.files.glob(
                self._real(path),
                f"{{{levels},/*}}",
                include_dirs=True,
                exclude=self._host.ignored_names,
                max_results=_MAX_RESULTS,
            )
        names = sorted(
            self._shown(path, e.path) + ("/" if e.kind == "directory" else "") for e in found.items
        )
        return [*names, "... (more entries not shown)"] if found.truncated else names

    def glob(
        self, path: str, pattern: str, *, include_dirs: bool = False, max_results: int = 200
    ) -> tuple[list[str], bool]:
        with self._watched():
            found = self.scope.files.glob(
                self._real(path),
                _at_any_depth(pattern),
                include_dirs=include_dirs,
                exclude=self._host.ignored_names,
                max_results=max_results,
            )
        return [self._shown(path, entry.path) for entry in found.items], found.truncated

    def grep(
        self,
        path: str,
        pattern: str,
        *,
        glob: str | None = None,
        literal: bool = False,
        case_sensitive: bool = False,
        max_results: int = 100,
    ) -> tuple[list[Any], bool]:
        try:
            with self._watched():
                found = self.scope.files.grep(
                    self._real(path),
                    pattern,
                    glob=glob and _at_any_depth(glob),
                    literal=literal,
                    case_sensitive=case_sensitive,
                    exclude=self._host.ignored_names,
                    max_results=max_results,
                )
        except errors.InvalidPattern as error:
            raise re.error(str(error)) from error
        return [
            self._host.grep_match(self._shown(path, m.path), m.line, _cut(m.text)) for m in found.items
        ], found.truncated

    @contextmanager
    def _watched(self) -> Iterator[None]:
        with self._lock:
            self._calls += 1
        try:
            yield
        except (errors.ScopeDeleted, errors.NotFound, errors.StaleOwner):
            self._on_gone()
            raise
        finally:
            self.note_use()
            with self._lock:
                self._calls -= 1

    def _marked_encoding(self, path: str) -> str:
        """What a file's byte-order mark says; UTF-8 if there is no such file or mark."""
        try:
            encoding = self.scope.files.read_lines(self._real(path), limit=1).file_encoding
        except (errors.FileError, errors.TooLarge):
            return "utf-8"
        return encoding if encoding in _text.WIDE_ENCODINGS else "utf-8"

    def _real(self, path: str) -> str:
        return _SKILLS_IN_TEXT.sub(self.skills_root, _normal(path))

    def _shown(self, root: str, found: str) -> str:
        """A result under the root as DeerFlow named it, in text that can be sent to a model."""
        shown = _normal(root) + found.removeprefix(self._real(root))
        return shown.encode(errors="surrogateescape").decode(errors="replace")


def _with_status(text: str, result: CommandResult) -> str:
    """DeerFlow reads the status from the last line, so output that ends like one must not have the last word."""
    if result.exit_code == 0 and not _LIKE_A_STATUS.search(text.rstrip()[-100:]):
        return text
    return _outcome.join(text, f"Exit Code: {-1 if result.exit_code is None else result.exit_code}")


def _normal(path: str) -> str:
    path = path.replace("\\", "/")
    if ".." in path.split("/"):
        raise PermissionError(f"Access denied: path traversal in {path!r}")
    return "/" + posixpath.normpath(posixpath.join(USER_DATA, "workspace", path)).lstrip("/")


def _at_any_depth(pattern: str) -> str:
    """DeerFlow matches a relative pattern against the end of a path."""
    return pattern if pattern.startswith(("/", "**/")) else "**/" + pattern.removeprefix("./")


def _cut(line: str) -> str:
    return line if len(line) <= _LINE_CHARACTERS else line[: _LINE_CHARACTERS - 3] + "..."
