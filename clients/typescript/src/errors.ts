// One class for each `code` of the API's problem documents, and for the errors that the client raises itself.

import type { Problem } from "./types.js";

/** The base of all errors. A code that this version does not know is thrown as this class. */
export class PaddockError extends Error {
  override name = this.constructor.name;
  code: string = "error";
  /** The HTTP status, if there was an answer. */
  status?: number;
  /** The seconds that the server asked the client to wait. */
  retry_after?: number;
  problem?: Problem;
}

/** A setting is missing or unusable; nothing was sent. */
export class ConfigurationError extends PaddockError {
  override code = "configuration" as const;
}

/** No answer came. Either the call had no effect, or repeating it does no harm. */
export class ConnectionFailed extends PaddockError {
  override code = "connection_failed" as const;
}

/** A call that must not take effect twice was sent, and neither this client nor the server knows if it did. */
export class OutcomeUnknown extends PaddockError {
  override code = "outcome_unknown" as const;
}

/** What answered is not Paddock: a proxy's error page, say. */
export class UnexpectedResponse extends PaddockError {
  override code = "unexpected_response" as const;
}

/** The base of the errors that concern one path, and not the key, the scope or the service. */
export class FileError extends PaddockError {
  // Without a member of its own, TypeScript would take every PaddockError for one of these.
  declare private readonly concernsOnePath: never;
}

export class InvalidRequest extends PaddockError {
  override code = "invalid_request" as const;
}

export class ImageNotPinned extends PaddockError {
  override code = "image_not_pinned" as const;
}

export class Unauthenticated extends PaddockError {
  override code = "unauthenticated" as const;
}

export class Forbidden extends PaddockError {
  override code = "forbidden" as const;
}

export class StaleOwner extends PaddockError {
  override code = "stale_owner" as const;
}

export class ScopeRequired extends PaddockError {
  override code = "scope_required" as const;
}

export class NotFound extends PaddockError {
  override code = "not_found" as const;
}

export class Conflict extends PaddockError {
  override code = "conflict" as const;
}

export class LockHeld extends PaddockError {
  override code = "lock_held" as const;
}

export class AlreadyDecided extends PaddockError {
  override code = "already_decided" as const;
}

export class ApprovalStale extends PaddockError {
  override code = "approval_stale" as const;
}

export class MergeConflict extends PaddockError {
  override code = "merge_conflict" as const;

  /** The first 1,000 paths that conflict. */
  get paths(): string[] {
    return this.problem?.paths ?? [];
  }
}

export class StoreUnavailable extends PaddockError {
  override code = "store_unavailable" as const;
}

export class SnapshotRefused extends PaddockError {
  override code = "snapshot_refused" as const;
}

export class ScopeDeleted extends PaddockError {
  override code = "scope_deleted" as const;
}

export class ScopePaused extends PaddockError {
  override code = "scope_paused" as const;
}

export class RevisionMismatch extends PaddockError {
  override code = "revision_mismatch" as const;
}

export class TooLarge extends PaddockError {
  override code = "too_large" as const;
}

export class CutoverInProgress extends PaddockError {
  override code = "cutover_in_progress" as const;
}

export class QuotaExceeded extends PaddockError {
  override code = "quota_exceeded" as const;
}

export class RateLimited extends PaddockError {
  override code = "rate_limited" as const;
}

export class DatabaseUnavailable extends PaddockError {
  override code = "database_unavailable" as const;
}

export class DatabaseTimeout extends PaddockError {
  override code = "database_timeout" as const;
}

export class WorkerUnavailable extends PaddockError {
  override code = "worker_unavailable" as const;
}

export class NoCapacity extends PaddockError {
  override code = "no_capacity" as const;
}

export class InvalidPath extends FileError {
  override code = "invalid_path" as const;
}

export class InvalidPattern extends FileError {
  override code = "invalid_pattern" as const;
}

export class PermissionDenied extends FileError {
  override code = "permission_denied" as const;
}

export class FileNotFound extends FileError {
  override code = "file_not_found" as const;
}

export class IsDirectory extends FileError {
  override code = "is_directory" as const;
}

export class NotADirectory extends FileError {
  override code = "not_a_directory" as const;
}

export class StringNotFound extends FileError {
  override code = "string_not_found" as const;
}

export class MultipleOccurrences extends FileError {
  override code = "multiple_occurrences" as const;
}

export class BinaryFile extends FileError {
  override code = "binary_file" as const;
}

export class DiskFull extends FileError {
  override code = "disk_full" as const;
}
