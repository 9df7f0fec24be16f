"""E2B's own SDKs, unmodified, at a release on each side of their move to /v2. The tours are in tests/e2b."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from e2b_wire import Sandbox
from guarded_origins import Fickle
from harness import expect
from origins import Dns, make_tls

ROOT = Path(__file__).parents[3]
SDKS = ROOT / "build/e2b"


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    return make_tls(folder, "api.test", "other.test")[0], folder / "certificate.pem"


@pytest.fixture(scope="module")
def origin(tls):
    with Fickle(tls[0]) as server:
        yield server


@pytest.fixture(scope="module")
def stack(module_stack, tls, origin):
    with Dns() as dns:
        yield module_stack(
            *origin.pins("api.test", "other.test"),
            f"--worker-flag=--egress-ca-file={tls[1]}",
            env={"PADDOCK_NAMESERVERS": f"127.0.0.1:{dns.port}"},
        )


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
            argv, env=settings | env, capture_output=True, text=True, timeout=300, check=False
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


def test_the_code_interpreter_for_python(tour, analysis):
    tour(sys.executable, "-SB", ROOT / "tests/e2b/interpreter.py", PYTHONPATH=SDKS / "python-new")


def test_the_code_interpreter_for_javascript(tour, analysis):
    tour("node", ROOT / "tests/e2b/interpreter.cjs", NODE_PATH=SDKS / "node_modules")


@pytest.fixture
def feature(tour, tenant):
    """Runs one function of features.py, with a key that may also make templates and secrets."""

    def run(name, key=None):
        key = key or tenant.with_key(role="platform", subject="ada").key
        script = ROOT / "tests/e2b/features.py"
        tour(
            sys.executable,
            "-SB",
            script,
            name,
            PYTHONPATH=SDKS / "python-new",
            E2B_API_KEY=key.replace("pk_", "e2b_"),
        )

    return run


@pytest.mark.parametrize("name", ["pausing", "files", "secrets"])
def test_features(feature, name):
    feature(name)


@pytest.mark.parametrize("name", ["snapshots", "forks"])
def test_copies_leave_no_template_behind(feature, tenant, name):
    feature(name)
    assert expect(tenant.get("/v1/templates"))["items"] == []


def test_header_rules_and_network_updates(feature, tenant, origin):
    feature("network", tenant.key)
    assert [(host, fields["Authorization"], fields["X-Mode"]) for host, _, fields in origin.seen] == [
        ("api.test", "Bearer first-value", "a"),
        ("other.test", None, None),
        ("api.test", "Bearer second-value", "a"),
        ("other.test", "Bearer literal", None),
        ("other.test", None, None),
    ]


def test_the_openai_agents_sdk_with_its_default_options(tour):
    tour(sys.executable, "-SB", ROOT / "tests/e2b/openai_agents.py", PYTHONPATH=SDKS / "python-openai")


def test_an_elevated_upload_under_gvisor(new_stack):
    stack = new_stack("--runtime=runsc")
    with stack.tenant() as tenant:
        scope = tenant.scope(image=stack.debian)
        for text in "ab":
            query = {"path": "/app/a.txt", "elevate": True, "metadata": "{}"}
            file = expect(scope.put("/files", params=query, content=text))
            assert (file["owner"], scope.sh("cat /app/a.txt")) == ("user", text)


def test_the_answer_to_an_upload_of_many_files_is_bounded(tenant):
    box = Sandbox(tenant.url, tenant.key)
    path = "/workspace" + f"/{'d' * 250}" * 15
    files = [("file", (path, b""))] * 2500
    sent = box.request("POST", "/files", {"X-Metadata-a": "m" * 2900}, files=files, timeout=600)
    assert "16 MiB of paths and metadata" in expect(sent, 413)["message"]
