"""Copies a thread's outputs to DeerFlow's host, which serves artifacts from its own disk.

Names, sizes and bytes come from the sandbox, so none is trusted.
"""

import os
import tempfile
from contextlib import closing
from pathlib import Path, PurePosixPath

from .. import errors
from .._session import log
from .._transport import Sync
from ..models import FileInfo
from ..scope import Scope
from .sandbox import MAX_FILE_BYTES, USER_DATA

OUTPUTS = f"{USER_DATA}/outputs"
_MAX_FILES = 2000
_MAX_TOTAL_BYTES = 1024**3


def copy_to_host(scope: Scope[Sync], folder: Path) -> None:
    found = scope.files.list(OUTPUTS, depth=32)
    files = [entry for entry in found.items if entry.kind == "regular"]
    if found.truncated or len(files) > _MAX_FILES:
        log.warning("scope %s has too many outputs; copying only the first", scope.id)
    room = _MAX_TOTAL_BYTES
    for entry in files[:_MAX_FILES]:
        try:
            if not 0 <= entry.size <= min(room, MAX_FILE_BYTES):
                raise errors.TooLarge("it is over the limit for one output, or for all together")
            room -= entry.size
            _copy(scope, entry, _target(folder, entry.path))
        except (OSError, ValueError, errors.FileError) as error:
            log.warning("did not copy output %r of scope %s: %s", entry.path, scope.id, error)


def _target(folder: Path, path: str) -> Path:
    target = (folder / PurePosixPath(path).relative_to(OUTPUTS)).resolve()
    if folder.resolve() not in target.parents:
        raise ValueError("it leads out of the outputs folder")
    return target


def _copy(scope: Scope[Sync], entry: FileInfo, target: Path) -> None:
    modified = entry.modified_at.timestamp()
    if target.is_file() and (target.stat().st_size, target.stat().st_mtime) == (entry.size, modified):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".paddock-") as drafts:
        draft = Path(drafts, "draft")
        with draft.open("wb") as file, closing(scope.files.download(entry.path)) as chunks:
            for chunk in chunks:
                if file.tell() + len(chunk) > entry.size:
                    raise errors.TooLarge("it grew while it was copied")
                file.write(chunk)
        os.utime(draft, (modified, modified))
        draft.replace(target)
