"""Runs the manual's examples. A comment `# prints TEXT` is checked against the output."""

import os
import re
import subprocess
import sys

import pytest

from harness import BUILD, ROOT

DOCS = ROOT / "docs"
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-B", "-c"]}


@pytest.mark.parametrize(
    ("page", "language"),
    [
        ("code.md", "sh"),
        ("code.md", "python"),
        ("commands.md", "sh"),
        ("files.md", "sh"),
        ("mcp.md", "python"),
        ("previews.md", "sh"),
        ("previews.md", "python"),
        ("services.md", "sh"),
        ("snapshots.md", "sh"),
        ("snapshots.md", "python"),
    ],
)
def test_examples(stack, tenant, tmp_path, page, language):
    script = "".join(re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
    if "analysis" in script:
        assert stack.analysis
    if "debian" in script:
        assert stack.debian
    env = {
        "PATH": f"{BUILD}:{os.environ['PATH']}",
        "PYTHONPATH": ROOT / "clients/python",
        "PADDOCK_URL": stack.url,
        "PADDOCK_KEY": tenant.key,
    }
    ran = subprocess.run(
        [*RUNNERS[language], script],
        input="",
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    expected = re.findall(r"# prints (.*)", script)
    assert expected and re.search(".*".join(map(re.escape, expected)), ran.stdout, re.DOTALL), ran.stdout
