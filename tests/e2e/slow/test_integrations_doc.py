"""Runs the Python examples of docs/integrations.md in order, and checks what they say that they print."""

import re
from pathlib import Path

import yaml

from paddock_sandbox._deerflow.settings import Settings
from sdk_model import ScriptedModel
from sdk_support import site

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/integrations.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


def test_the_python_examples(module_stack, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"model": ScriptedModel(script=[("execute", {"command": "echo hello >hello.txt"})])}
    with site() as port:
        stack = module_stack("--pin", f"packages.example=127.0.0.1:{port}")
        monkeypatch.setenv("PADDOCK_URL", stack.url)
        monkeypatch.setenv("PADDOCK_KEY", stack.key)
        assert len(blocks("python")) >= 8
        for example in blocks("python"):
            exec(example, names)
            assert capsys.readouterr().out.splitlines() == re.findall(r"# prints: (.*)", example), example


def test_the_deerflow_settings():
    [section] = [config["sandbox"] for config in map(yaml.safe_load, blocks("yaml")) if "sandbox" in config]
    assert Settings.parse(section).scope["image"] == "debian"


def test_no_page_installs_by_bare_name():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        assert not re.search(
            r"(install|add) [\"']?paddock[-_]sandbox(\[\w+\])?(?![\[\w]| @)", page.read_text()
        ), page
