"""Without a release's history, build_releases.sh says how to get it."""

import shutil
import subprocess
from pathlib import Path

import pytest


def git(*args):
    subprocess.run(["git", "-c", "user.name=test", "-c", "user.email=test@example.test", *args], check=True)


@pytest.mark.parametrize(("copy", "cure"), [("tarball", "git clone"), ("shallow", "git fetch --unshallow")])
def test_a_tree_without_the_history_is_told_the_cure(tmp_path, copy, cure):
    tree = tmp_path / "tree"
    (tree / "tests/upgrade").mkdir(parents=True)
    for name in "build_releases.sh", "releases.txt":
        shutil.copy(Path(__file__).with_name(name), tree / "tests/upgrade")
    if copy == "shallow":
        for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]:
            git("-C", tree, *step)
        git("clone", "-q", "--depth=1", tree.as_uri(), tree := tmp_path / "clone")
    built = subprocess.run([tree / "tests/upgrade/build_releases.sh"], capture_output=True, text=True)
    assert built.returncode == 1 and f"'{cure}'" in built.stderr, built.stderr
    assert not (tree / "build").exists()
