"""The releases of releases.txt, where build_releases.sh keeps them."""

from pathlib import Path
from typing import NamedTuple

from harness import ROOT


class Release(NamedTuple):
    version: str
    commit: str

    @property
    def tree(self):
        """Its sources, with its manual, its SDK and its tests."""
        return ROOT / "build/releases" / self.commit

    @property
    def programs(self):
        return self.tree / "build"


_LINES = Path(__file__).with_name("releases.txt").read_text().splitlines()
RELEASES = [Release(*line.split()) for line in _LINES if line and not line.startswith("#")]
