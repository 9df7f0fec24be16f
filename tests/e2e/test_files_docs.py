"""Runs the examples of docs/files.md and docs/mcp.md. A comment `# prints TEXT` is checked against the output."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "language", "runner"),
    [("files.md", "sh", ["bash", "-euo", "pipefail", "-c"]), ("mcp.md", "python", [sys.executable, "-c"])],
)
def test_examples(stack, tenant, tmp_path, page, language, runner):
    script = "".join(re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
    env = {"PATH": os.environ["PATH"], "PADDOCK_URL": stack.url, "PADDOCK_KEY": tenant.key}
    ran = subprocess.run(
        [*runner, script], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120, check=False
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    expected = re.findall(r"# prints (.*)", script)
    assert expected and re.search(".*".join(map(re.escape, expected)), ran.stdout, re.DOTALL), ran.stdout
