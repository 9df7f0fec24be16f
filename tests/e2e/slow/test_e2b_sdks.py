"""E2B's own SDKs, unmodified, at a release on each side of their move to /v2. The tours are in tests/e2b."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import expect

ROOT = Path(__file__).parents[3]
SDKS = ROOT / "build/e2b"


@pytest.fixture
def tour(tenant, debian):
    assert (SDKS / "installed").exists(), "E2B's SDKs are missing: run deploy/setup.sh test"
    expect(tenant.patch("/v1/tenant", json={"image": debian, "isolation": "required", "profile": "standard"}))
    settings = {
        "E2B_API_URL": tenant.url,
        "E2B_SANDBOX_URL": tenant.url,
        "E2B_DOMAIN": "localhost",
        "E2B_API_KEY": tenant.with_key(role="agent", subject="ada").key.replace("pk_", "e2b_"),
        "PATH": os.environ["PATH"],
    }

    def run(*argv, **env):
        done = subprocess.run(
            argv, env=settings | env, capture_output=True, text=True, timeout=120, check=False
        )
        assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr[-3000:]

    return run


@pytest.mark.parametrize("style", ["sync", "async"])
@pytest.mark.parametrize("age", ["old", "new"])
def test_python(tour, age, style):
    tour(sys.executable, "-SB", ROOT / "tests/e2b/tour.py", style, PYTHONPATH=SDKS / f"python-{age}")


@pytest.mark.parametrize("age", ["old", "new"])
def test_javascript(tour, age):
    tour("node", ROOT / "tests/e2b/tour.cjs", f"e2b-{age}", NODE_PATH=SDKS / "node_modules")
