"""Deep Agents moves large results and old history to three folders at `/`, which a sandbox's user cannot make.

They are kept in the home folder, which is writable and lasts in every profile, and is no part of a snapshot.
A template leaves out `.paddock-private`, so one conversation does not reach the scopes of others.
"""

from . import errors
from ._transport import Sync
from .scope import Scope

RESULTS = "/large_tool_results"
HISTORY = "/conversation_history"
_FOLDERS = (RESULTS, HISTORY, "/blobs")
_IN_HOME = "/.paddock-private/deepagents"


def folder_of(path: str) -> str | None:
    """Which of the three folders holds the path, if any."""
    return next((folder for folder in _FOLDERS if f"{path}/".startswith(f"{folder}/")), None)


def real(scope: Scope[Sync], path: str) -> str:
    """Where the path is kept. A sandbox that has such a folder of its own keeps it."""
    if folder := folder_of(path):
        try:
            scope.files.stat(folder)
        except errors.FileNotFound:
            return f"~{_IN_HOME}{path}"
    return path


def shown(root: str, found: str) -> str:
    """A path that was found under `root`, as the caller would name it."""
    folder = folder_of(root)
    if not folder or folder_of(found) == folder:
        return found
    return folder + found.partition(_IN_HOME + folder)[2]
