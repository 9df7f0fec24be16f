"""Builds the TypeScript SDK and its tests outside the checkout, and runs Node."""

import os
import subprocess
from pathlib import Path

from harness.programs import ROOT


def run(*command: str | Path, cwd: Path, **variables: str) -> str:
    """Gives what a command printed. It must succeed."""
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-4000:]
    return done.stdout


def build(folder: Path) -> Path:
    """The folder gets the checkout's layout, and programs in it can import `paddock-sandbox`."""
    run(ROOT / "tests/typescript/build.sh", folder, cwd=ROOT)
    return folder
