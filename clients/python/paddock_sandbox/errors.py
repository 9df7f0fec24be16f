"""One exception for each `code` of the API's problem documents, and those that the client raises itself.

Errors about a path are also the matching built-in `OSError`, so code written for local files keeps working.
"""

from collections.abc import Mapping
from typing import Any


class PaddockError(Exception):
    """The base of all errors. A code that this version does not know is raised as this class."""

    code = "error"
    status: int | None = None
    retry_after: float | None = None
    problem: Mapping[str, Any] = {}

    @property
    def detail(self) -> str:
        return str(self)


class ConfigurationError(PaddockError):
    """A setting is missing or unusable; nothing was sent."""

    code = "configuration"


class ConnectionFailed(PaddockError, ConnectionError):
    """No answer came. Either the call had no effect, or repeating it does no harm."""

    code = "connection_failed"


class OutcomeUnknown(PaddockError):
    """A call that must not take effect twice was sent, and neither this client nor the server knows if it did."""

    code = "outcome_unknown"


class UnexpectedResponse(PaddockError):
    """What answered is not Paddock: a proxy's error page, say."""

    code = "unexpected_response"


class FileError(PaddockError):
    """The base of the errors that concern one path, and not the key, the scope or the service."""


class InvalidRequest(PaddockError, ValueError):
    code = "invalid_request"


class ImageNotPinned(PaddockError):
    code = "image_not_pinned"


class Unauthenticated(PaddockError):
    code = "unauthenticated"


class Forbidden(PaddockError):
    code = "forbidden"


class StaleOwner(PaddockError):
    code = "stale_owner"


class ScopeRequired(PaddockError):
    code = "scope_required"


class NotFound(PaddockError):
    code = "not_found"


class Conflict(PaddockError):
    code = "conflict"


class LockHeld(PaddockError):
    code = "lock_held"


class AlreadyDecided(PaddockError):
    code = "already_decided"


class ApprovalStale(PaddockError):
    code = "approval_stale"


class MergeConflict(PaddockError):
    code = "merge_conflict"

    @property
    def paths(self) -> list[str]:
        return list(self.problem.get("paths", []))


class StoreUnavailable(PaddockError):
    code = "store_unavailable"


class SnapshotRefused(PaddockError):
    code = "snapshot_refused"


class ScopeDeleted(PaddockError):
    code = "scope_deleted"


class ScopePaused(PaddockError):
    code = "scope_paused"


class RevisionMismatch(PaddockError):
    code = "revision_mismatch"


class TooLarge(PaddockError, OSError):
    code = "too_large"


class CutoverInProgress(PaddockError):
    code = "cutover_in_progress"


class QuotaExceeded(PaddockError):
    code = "quota_exceeded"


class RateLimited(PaddockError):
    code = "rate_limited"


class DatabaseUnavailable(PaddockError):
    code = "database_unavailable"


class DatabaseTimeout(PaddockError):
    code = "database_timeout"


class WorkerUnavailable(PaddockError):
    code = "worker_unavailable"


class NoCapacity(PaddockError):
    code = "no_capacity"


class InvalidPath(FileError, OSError):
    code = "invalid_path"


class InvalidPattern(FileError, ValueError):
    code = "invalid_pattern"


class PermissionDenied(FileError, PermissionError):
    code = "permission_denied"


class FileNotFound(FileError, FileNotFoundError):
    code = "file_not_found"


class IsDirectory(FileError, IsADirectoryError):
    code = "is_directory"


class NotADirectory(FileError, NotADirectoryError):
    code = "not_a_directory"


class StringNotFound(FileError):
    code = "string_not_found"


class MultipleOccurrences(FileError):
    code = "multiple_occurrences"


class BinaryFile(FileError):
    code = "binary_file"


class DiskFull(FileError, OSError):
    code = "disk_full"


_BY_CODE = {
    kind.code: kind
    for base in (PaddockError, FileError)
    for kind in base.__subclasses__()
    if "code" in vars(kind)
}


def from_problem(problem: Mapping[str, Any]) -> PaddockError:
    """The exception for a problem document."""
    error = _BY_CODE.get(problem["code"], PaddockError)(problem.get("detail") or problem["code"])
    error.code = problem["code"]
    error.status = problem.get("status")
    error.problem = problem
    return error
