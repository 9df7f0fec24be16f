"""The DeerFlow provider's behaviour against a real stack.

DeerFlow is on no package index, so these tests stand in for its host services. tests/deerflow/ has the
check that runs inside DeerFlow itself.
"""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from harness import eventually
from paddock_sandbox import Client, errors
from paddock_sandbox._deerflow.provider import Provider
from paddock_sandbox._deerflow.sandbox import MAX_FILE_BYTES
from paddock_sandbox._deerflow.settings import Host, Settings
from paddock_sandbox._deerflow.skills import CATEGORIES
from sdk_support import GREETING, SITE, site

WORK = "/mnt/user-data/workspace"


@pytest.fixture(scope="module")
def pinned(module_stack):
    with site() as port:
        yield module_stack("--pin", f"{SITE}=127.0.0.1:{port}")


def projection(folder, *skills):
    for skill in skills:
        (folder / skill).mkdir(parents=True)
        (folder / skill / "SKILL.md").write_text(f"about {skill}")
    return SimpleNamespace(**{name: folder / name for name in CATEGORIES})


@pytest.fixture
def start(stack, tenant, tmp_path):
    """Makes a provider, as a DeerFlow process does when it starts."""
    host = Host(
        ignored_names=["node_modules", "*.log"],
        grep_match=lambda *match: match,
        current_user=lambda: "default",
        skills=lambda user: projection(tmp_path / "skills" / user),
        outputs_folder=lambda thread, user: tmp_path / "outputs" / user / thread,
    )
    platform_key = tenant.with_key(role="platform").key
    providers = []

    def start(url=stack.url, key=platform_key, **own):
        section = {"environment": {"GREETING": "hi"}, "paddock": {"url": url, "key": key, **own}}
        providers.append(Provider(Settings.parse(section), host))
        return providers[-1]

    yield start
    for provider in providers:
        provider.shutdown()


def take(provider, thread="thread", user="ann"):
    return provider.get(provider.acquire(thread, user_id=user))


def test_a_sandbox_belongs_to_one_user_and_thread(start, stack, tenant):
    provider = start()
    with ThreadPoolExecutor(4) as pool:
        [box] = set(pool.map(lambda _: take(provider), range(4)))
    box.write_file(f"{WORK}/note", "ann's")
    for other in (take(provider, user="bob"), take(provider, thread="other")):
        assert other.list_dir(WORK) == []
    assert provider.get_scoped(box.id, thread_id="thread", user_id="ann") is box
    assert provider.get_scoped(box.id, thread_id="thread", user_id="bob") is None
    assert provider.get("local") is None

    with Client(stack.url, tenant.key) as client:
        assert client.scope(box.id).info().sandbox_state == "running"
        provider.release(box.id)
        provider.release(box.id)
        assert provider.get(box.id) is None
        eventually(lambda: client.scope(box.id).info().sandbox_state == "parked")
        assert take(start()).read_file(f"{WORK}/note") == "ann's"

        threadless = provider.acquire()
        provider.release(threadless)
        assert threadless not in [each.id for each in client.scopes(state="active")]


def test_an_unused_lease_lapses_and_loses_nothing(start, stack, tmp_path):
    def leases():
        return stack.sql("select holder from paddock.leases where scope_id = %s", box.id)

    provider = start()
    box = take(provider)
    with ThreadPoolExecutor() as pool:
        pool.submit(box.execute_command, "until [ -e /workspace/go ]; do sleep 0.02; done")
        eventually(lambda: box.unused_seconds() == 0)  # a long command is use
        box.scope.files.write("/workspace/go", "")
    provider.release(box.id)
    box.write_file("/mnt/user-data/outputs/report", "late")

    provider.lapse_seconds = 0.1
    provider.acquire("thread", user_id="ann")
    eventually(lambda: not leases())
    assert (tmp_path / "outputs/ann/thread/report").read_text() == "late"
    assert provider.get(box.id) is None
    provider.lapse_seconds = 600
    assert take(provider).id == box.id and leases()


def test_new_network_settings_narrow_an_old_thread_and_never_break_it(start, tenant):
    default = {"allow": ["a.test", "b.test", "c.test"], "temporary_seconds": 60}
    tenant.patch("/v1/tenant", json={"network": default}).raise_for_status()
    take(start(network={"allow": ["a.test", "b.test"], "deny": ["x.test"], "approval": "deny"}))
    box = take(start(network={"allow": ["b.test", "c.test"], "deny": ["y.test"], "approval": "prompt"}))
    narrowest = {"allow": ["b.test"], "deny": ["x.test", "y.test"], "approval": "deny", "hold_seconds": 0}
    assert narrowest.items() <= box.scope.info().network.items()


def test_a_sandbox_that_is_gone_is_replaced(start):
    provider = start()
    box = take(provider)
    box.scope.delete()
    with pytest.raises(errors.ScopeDeleted):
        box.execute_command("true")
    assert provider.get(box.id) is None
    assert take(provider).execute_command("echo new") == "new\n"


def test_commands(start):
    box = take(start())
    assert (
        box.execute_command(f"cd {WORK}; echo $GREETING $X; pwd >&2", {"X": "there"}) == f"hi there\n{WORK}\n"
    )
    assert box.execute_command('printf "$X"') == "(no output)"
    assert box.execute_command("exit 3") == "(no output)\nExit Code: 3"
    assert box.execute_command('echo "5 passed"; exit 2') == "5 passed\nExit Code: 2"
    assert box.execute_command("echo Exit Code: 5") == "Exit Code: 5\nExit Code: 0"
    assert (
        box.execute_command("sleep 60", timeout=0.1) == "Command timed out after 0.1 seconds\nExit Code: 124"
    )
    with pytest.raises(ValueError):
        box.execute_command("true", {"not a name": "x"})
    assert box.execute_command("echo 'echo login' >~/.profile") == "(no output)"
    assert box.execute_command("true") == "login\n"


def test_commands_run_in_bash_if_the_image_has_it(start, debian):
    assert take(start(image=debian)).execute_command("shopt -q login_shell && echo {a,b}") == "a b\n"


def test_a_file_that_is_read_and_written_back_keeps_its_encoding(start):
    box, path = take(start()), f"{WORK}/wide.txt"
    for encoding in "utf-8", "utf-16le", "utf-32be":
        box.update_file(path, "\ufeffn = 3\r\n".encode(encoding))
        box.write_file(path, box.read_file(path).replace("3", "10"))
        box.write_file(path, "é", append=True)
        assert box.download_file(path) == "\ufeffn = 10\r\né".encode(encoding)
        assert box.read_file(path, 1, 1) == "n = 10"


def test_files(start):
    box = take(start())
    box.write_file(f"{WORK}/src/a.py", "one\r\nNeedle\r\n")
    box.write_file(f"{WORK}\\src\\a.py", "x" * 300 + "needle", append=True)
    for name in ("node_modules/b.py", "run.log", "deep/src/c.py"):
        box.update_file(f"{WORK}/{name}", b"needle\xff")
    assert box.read_file(f"{WORK}/src/a.py").startswith("one\r\nNeedle\r\nxx")
    assert [box.read_file(f"{WORK}/src/a.py", *lines) for lines in ((2, 2), (None, 1), (9, None))] == [
        "Needle",
        "one",
        "",
    ]
    assert box.download_file(f"{WORK}/run.log") == b"needle\xff"
    assert box.list_dir(WORK + "/") == [
        f"{WORK}/{name}" for name in ("deep/", "deep/src/", "src/", "src/a.py")
    ]
    assert box.list_dir("/mnt/user-data", 1) == [
        f"/mnt/user-data/{name}/" for name in ("outputs", "uploads", "workspace")
    ]
    assert box.glob("/mnt/user-data", "src/*.py") == ([f"{WORK}/deep/src/c.py", f"{WORK}/src/a.py"], False)
    assert box.glob(WORK, "src", include_dirs=True, max_results=1) == ([f"{WORK}/deep/src"], True)
    assert box.grep(WORK, "needle", glob="a.*") == (
        [(f"{WORK}/src/a.py", 2, "Needle"), (f"{WORK}/src/a.py", 3, "x" * 197 + "...")],
        False,
    )

    box.execute_command(f"truncate -s {MAX_FILE_BYTES + 1} {WORK}/huge")
    for kind, call in [
        (PermissionError, lambda: box.read_file(f"{WORK}/..\\x")),
        (PermissionError, lambda: box.download_file("/etc/passwd")),
        (PermissionError, lambda: box.download_file("/mnt/user-data-2/x")),
        (FileNotFoundError, lambda: box.list_dir(f"{WORK}/missing")),
        (IsADirectoryError, lambda: box.read_file(WORK)),
        (UnicodeDecodeError, lambda: box.read_file(f"{WORK}/run.log")),
        (re.error, lambda: box.grep(WORK, "(")),
        (errors.TooLarge, lambda: box.download_file(f"{WORK}/huge")),
    ]:
        with pytest.raises(kind):
            call()


def test_outputs_reach_the_host_at_release(start, tmp_path):
    provider, folder = start(), tmp_path / "outputs/ann/thread"
    for text in ("first", "later"):
        box = take(provider)
        box.execute_command(
            f"cd /mnt/user-data/outputs; mkdir -p sub; printf {text} >sub/report; "
            f"ln -sf /etc/passwd link; truncate -s {MAX_FILE_BYTES + 1} huge"
        )
        provider.release(box.id)
        assert sorted(folder.rglob("*")) == [folder / "sub", folder / "sub/report"]
        assert (folder / "sub/report").read_text() == text


def test_skills_are_the_users_or_one_threads_narrower_view(start, tmp_path):
    projection(tmp_path / "skills/ann", "public/pdf", "public/web", "custom/mine")
    provider = start()
    wide, narrow = take(provider, "wide"), take(provider, "narrow")
    assert take(provider, user="bob").list_dir("/mnt/skills") == []
    assert narrow.execute_command("cat /mnt/skills/custom/mine/SKILL.md") == "about custom/mine"
    with pytest.raises(PermissionError):
        wide.write_file("/mnt/skills/public/pdf/SKILL.md", "changed")

    view = projection(tmp_path / "view", "public/pdf")
    with pytest.raises(errors.NotFound):
        provider.sync_agent_skills(narrow.id, thread_id="wide", user_id="ann", projection=view)
    provider.sync_agent_skills(narrow.id, thread_id="narrow", user_id="ann", projection=view)
    for box in (narrow, take(start(), "narrow")):
        assert box.glob("/mnt/skills", "*.md") == (["/mnt/skills/public/pdf/SKILL.md"], False)
        assert box.execute_command("ls /mnt/skills/*/*/*") == "/mnt/skills/public/pdf/SKILL.md\n"
        assert box.execute_command("grep -rh about /skills/") == "about public/pdf\n"
    assert len(wide.glob("/mnt/skills", "*.md")[0]) == 3

    (tmp_path / "skills/ann/custom").rename(tmp_path / "disabled")
    provider.release(wide.id)
    assert take(provider, "wide").list_dir("/mnt/skills", 1) == ["/mnt/skills/public/"]


def test_the_approval_card(start, pinned):
    key = pinned.client(pinned.key).post("/v1/keys", json={"role": "platform"}).json()["key"]
    provider = start(pinned.url, key, network={"temporary_seconds": 120})
    box, other = take(provider), take(provider, "other")
    assert provider.sandbox_network_mode() == "allowlist"
    assert "403" in box.execute_command(f"wget -qO- http://{SITE}/; wget -qO- http://unwanted.test/")
    assert provider.consume_network_policy_events(other.id) == []
    [event] = provider.consume_network_policy_events(box.id)
    assert (event["host"], event["port"]) == (SITE, 80)
    assert provider.sandbox_network_temporary_grant_ttl() == 120
    assert provider.deny_pending_network_policy_events(box.id)
    assert provider.consume_network_policy_events(box.id) == []
    with Client(pinned.url, key) as client:
        assert [(each.host, each.decision) for each in client.approvals.list(state="decided")] == [
            ("unwanted.test", "deny")
        ]

    # The answer comes in the next turn, perhaps to another process.
    provider.release(box.id)
    decide = start(pinned.url, key).decide_network_policy_request
    assert not decide(other.id, event["request_id"], "allow_sandbox")
    assert not decide(box.id, str(uuid.uuid4()), "allow_sandbox")
    assert decide(box.id, event["request_id"], "allow_temporary")
    assert not decide(box.id, event["request_id"], "deny")
    assert take(provider).execute_command(f"wget -qO- http://{SITE}/") == GREETING


def test_settings_that_cannot_work_are_named(start, tenant):
    for section, words in [
        ({"paddock": {"imagee": "x"}}, "imagee"),
        ({"mounts": [{}]}, "mounts"),
        ({"network": {"mode": "isolated"}}, "paddock.network"),
    ]:
        with pytest.raises(errors.ConfigurationError, match=words):
            Settings.parse(section)
    tenant.patch("/v1/tenant", json={"isolation": "legacy"}).raise_for_status()
    with pytest.raises(errors.ConfigurationError, match="isolation"):
        take(start())
