"""Programs that were written for a release go on working: its manual's examples, its SDK and its CLI."""

import re
import shutil
import subprocess
import sys
import uuid

import pytest

from harness import BUILD, run, sql
from harness.programs import environment
from releases import RELEASES

RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-B", "-c"]}
# The examples of Deep Agents leave the chat model to the reader.
MODEL = """
from sdk_model import ScriptedModel
model = ScriptedModel(script=[("execute", {"command": "echo hello >hello.txt"})])
"""
READER = """
from paddock_sandbox import Client
client = Client()
scope = client.create_scope("stopped")
print(scope.files.read_text("/etc/greeting").strip(), scope.info().metadata)
print(repr(client.scope(%r).command(%r).wait().stdout))
"""


def blocks(release, page, language):
    text = (release.tree / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def examples():
    """For each page and language, the blocks as one script, if its comments say what it prints."""
    for release in RELEASES:
        for page in sorted(path.name for path in (release.tree / "docs").glob("*.md")):
            for language in RUNNERS:
                if "# prints" in (script := "".join(blocks(release, page, language))):
                    yield pytest.param(release, language, script, id=f"{release.version}-{page}-{language}")


def run_script(host, tenant, language, script, folder):
    """With the release's SDK and the upgraded host's CLI. Gives the standard output."""
    env = environment({"PADDOCK_URL": host.url, "PADDOCK_KEY": tenant.key})
    env["PATH"] = f"{host.programs}:{env['PATH']}"
    env["PYTHONPATH"] = f"{host.release.tree}/clients/python:{host.release.tree}/tests/e2e"
    ran = subprocess.run(
        [*RUNNERS[language], script],
        input="",
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.mark.parametrize(
    ("release", "language", "script"), list(examples()), indirect=["release"], scope="session"
)
def test_the_manuals_examples_print_what_they_say(stored, tmp_path, language, script):
    """After `# prints: ` stands a whole line, and after `# prints ` a part of the output."""
    tenant = stored.host.tenant(f"reader-{uuid.uuid4().hex[:12]}")
    printed = run_script(stored.host, tenant, language, MODEL * ("model=model" in script) + script, tmp_path)
    if lines := re.findall(r"# prints: (.*)", script):
        assert printed.splitlines() == lines
    parts = re.findall(r"# prints:? (.*)", script)
    assert re.search(".*".join(map(re.escape, parts)), printed, re.DOTALL), printed


def test_the_manuals_dashboard_queries_answer(stored, release):
    queries = blocks(release, "dashboards.md", "sql")
    assert queries
    for query in queries:
        assert sql(stored.acme_login, query), query


def test_the_releases_sdk_reads_what_was_stored(stored, tmp_path):
    script = READER % (stored.talker.id, stored.commands["text"]["id"])
    printed = run_script(stored.host, stored.acme, "python", script, tmp_path)
    assert printed == "hello from the package {'left': 'stopped'}\n'café\\n'\n"


def test_the_releases_cli_runs_a_command(stored, release):
    env = {"PADDOCK_URL": stored.host.url, "PADDOCK_KEY": stored.acme.key}
    ran = run(
        release.programs / "paddock", "run", "--thread=warm", "greet; cat; exit 5", input="hi\n", env=env
    )
    assert (ran.returncode, ran.stdout) == (5, "hello from the package\nhi\n"), ran.stderr


def test_the_releases_sdk_passes_its_own_tests_against_todays_programs(release, tmp_path):
    """They start stacks of their own. The test of the SDK's types uses no program."""
    tree = shutil.copytree(
        release.tree, tmp_path / "release", symlinks=True, ignore=shutil.ignore_patterns("build")
    )
    # They check each answer against the release's document, which closed two objects: see the changelog.
    document = tree / "docs/openapi.yaml"
    closed = r"(    (?:Quotas|Network):\n      type: object\n)      additionalProperties: false\n"
    document.write_text(re.sub(closed, r"\1", document.read_text()))
    command = [sys.executable, "-B", "-m", "pytest", "-q", "tests/e2e/test_sdk.py", "-k", "not type_checker"]
    env = environment({"PADDOCK_BUILD": BUILD, "PYTHONPATH": None})
    ran = subprocess.run(command, cwd=tree, env=env, capture_output=True, text=True, timeout=900)
    assert ran.returncode == 0 and "skipped" not in ran.stdout, ran.stdout[-6000:] + ran.stderr
