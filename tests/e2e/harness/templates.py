"""What is slow to make, such as a migrated cluster, is made once in a run and then copied.

tests/prove.sh gives the processes of a run one folder for these. A process that runs alone has its own. Either is
removed when the run ends, so a template always comes from the programs under test.
"""

import atexit
import fcntl
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path


@functools.cache
def _folder():
    if not (shared := os.environ.get("PADDOCK_TEMPLATES")):
        shared = tempfile.mkdtemp(prefix="paddock-templates-")
        atexit.register(shutil.rmtree, shared)
    return Path(shared)


def template(name, make):
    """The folder of that name. The first to ask for it fills it with make(folder), and the others wait."""
    done = _folder() / name
    with open(f"{done}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            draft = Path(tempfile.mkdtemp(dir=_folder()))
            make(draft)
            draft.rename(done)
    return done


def copy(source, target, *flags):
    """Copies what is in one folder into another, with owners and modes."""
    Path(target).mkdir(parents=True, exist_ok=True)
    if entries := list(Path(source).iterdir()):
        subprocess.run(["cp", "--archive", *flags, *entries, target], check=True)
