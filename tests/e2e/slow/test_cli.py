"""The `paddock` program: commands, terminals, files, ports, approvals and the resource verbs."""

import http.server
import json
import os
import random
import re
import select
import signal
import socket
import socketserver
import subprocess
import termios
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from command_line import Cli, Screen, relay
from harness import ROOT, Daemon, eventually, free_port

NOISE = random.Random(1).randbytes(3 << 20)
FETCH = "wget -qO- http://origin.test/"


@pytest.fixture
def cli(stack, tenant):
    return Cli(stack.url, tenant.key, stack.operator_key)


def last_command(tenant):
    return tenant.get("/v1/commands").json()["items"][0]


def test_run_gives_exact_bytes_and_the_exit_code(cli):
    done = cli.run("run", "--", r"cat; printf '\377\0' >&2; exit 7", input=NOISE, code=7)
    assert (done.stdout == NOISE, done.stderr) == (True, b"\xff\0")
    assert cli.text("run", "--", "printf", "%s|", "a b", "$HOME", " --help") == "a b|$HOME| --help|"
    assert cli.text("run", "--", "cat") == ""
    assert cli.run("run", "--", "head", "-c", "2", input=NOISE).stdout == NOISE[:2]
    assert cli.run("run", "--no-stdin", "--", "cat", input=b"unread").stdout == b""
    assert cli.json("run", "echo hi")["stdout"] == "hi\n"
    cli.env["SECRET"] = "from here"
    assert (
        cli.text(
            "run",
            "--env",
            "SECRET",
            "--env",
            "A= b=c",
            "--cwd",
            "/tmp",
            "--user",
            "root",
            'echo "$SECRET|$A|$PWD|$(id -u)"',
        )
        == "from here| b=c|/tmp|0\n"
    )


def test_run_says_why_a_command_ended(cli):
    assert "--timeout" in cli.refusal("run", "--timeout", "0.1", "--", "sleep", "60", code=124)
    assert "--max-output" in cli.refusal("run", "--max-output", "100000", "seq 100000", code=0)
    assert "after --" in cli.refusal("run", "ls", "-l", code=125)


def test_run_resumes_a_dropped_stream(stack, tenant, scope):
    scope.put("/files?path=/workspace/noise", content=NOISE[: 1 << 20])
    requests = []
    with relay(stack.url, requests.append, cut_after=600_000) as url:
        assert Cli(url, tenant.key).run("run", "--scope", scope.id, "cat noise").stdout == NOISE[: 1 << 20]
    assert any(b"Last-Event-ID" in request for request in requests)


def test_ctrl_c_and_a_closed_pipe_cancel(cli, tenant):
    with cli.terminal("run", "echo started; sleep 600") as screen:
        screen.expect("started")
        screen.type("\x03")
        assert screen.process.wait(60) == 137
    assert last_command(tenant)["state"] == "cancelled"
    with cli.start("run", "while :; do echo more; sleep 0.05; done") as process:
        process.stdout.close()
        assert process.wait(60) == 128 + signal.SIGPIPE
    eventually(lambda: last_command(tenant)["state"] == "cancelled")


def test_shell_on_a_terminal(cli):
    with cli.terminal("shell") as screen:
        screen.expect(r"\$ ")
        screen.type("stty size; tty\r")
        screen.expect(r"30 100\r\n/dev/pts/")
        screen.resize(41, 123)
        screen.type("stty size\r")
        screen.expect("41 123")
        screen.type("sh -c 'echo $((6*7))!; exec sleep 600'\r")
        screen.expect("42!")
        screen.type("\x03")
        screen.expect(r"\$ ")
        screen.type("exit 5\r")
        assert screen.process.wait(60) == 5
        assert termios.tcgetattr(screen.fd) == screen.settings
    assert "needs a terminal" in cli.refusal("shell", code=125)


def test_grep_finds_text_in_utf16(cli):
    cli.run("run", "cat >wide", input="one\r\ncafé\r\n".encode("utf-16"))
    assert cli.text("grep", "é$") == "/workspace/wide:2:café\n"


def test_snapshots_under_required_isolation(cli):
    cli.run("tenant", "set", "--isolation", "required")
    cli.run("run", "echo old >note")
    snapshot = cli.json("snapshot", "create")["id"]
    cli.run("fork", snapshot, "branch")
    cli.run("run", "--thread", "branch", "echo new >note")
    assert "+new" in cli.text("diff", "branch")
    cli.run("merge", "default", "branch")
    assert cli.text("cat", "note") == "new\n"
    cli.run("restore", "default", snapshot)
    assert cli.text("cat", "note") == "old\n"
    assert "not lost" in cli.refusal("scope", "recover", "default")
    checkpoint = cli.json("checkpoint", "create")["id"]
    cli.run("run", "echo later >note")
    cli.run("checkpoint", "restore", "default", checkpoint)
    assert cli.text("cat", "note") == "old\n"
    assert checkpoint in cli.text("checkpoint")
    cli.run("checkpoint", "delete", checkpoint)
    assert "checkpoint" in cli.refusal("checkpoint", "get", checkpoint)


def test_background_commands_under_required_isolation(cli):
    cli.run("tenant", "set", "--isolation", "required")
    first, second = (cli.text("run", "--background", "echo begun; exec sleep 600").strip() for _ in range(2))
    for command, verb, code in (first, ["signal", first, "TERM"], 143), (second, ["cancel", second], 137):
        with cli.start("command", "logs", command) as logs:
            Screen(logs.stdout).expect("begun")
            cli.run("command", *verb)
            assert logs.wait(60) == code
    assert cli.json("command", "get", second)["state"] == "cancelled"
    assert [item["id"] for item in cli.json("command", "history", "default")["items"]] == [second, first]
    cli.run("owner", "add", "default", "primary", "successor")
    assert cli.run("run", "tee note", input=b"hello").stdout == cli.run("cat", "note").stdout == b"hello"
    helper = cli.json("owner", "add", "--thread", "default", "subagent", "helper")["id"]
    assert cli.json("lease", "take", "default", "--owner", helper, "--holder", "a b")["owner_id"] == helper
    cli.run("lease", "release", "default", "--owner", helper, "--holder", "a b")
    bound = cli.json("key", "create", "--role", "agent", "--owner", helper)["key"]
    assert Cli(cli.env["PADDOCK_URL"], bound).text("run", "cat note") == "hello"
    cli.run("owner", "delete", "default", helper)
    assert helper not in cli.text("owner", "list", "default")


def test_scope_verbs(cli):
    thread = "a/b ?é"
    made = cli.json(
        "scope",
        "create",
        "--thread",
        thread,
        "--memory-mb",
        "256",
        "--cpus",
        "0.5",
        "--env",
        "A=1",
        "--env",
        "B=2",
        "--allow",
        "a.test, b.test",
    )
    assert (made["limits"]["memory_mb"], made["limits"]["cpus"], made["network"]["allow"]) == (
        256,
        0.5,
        ["a.test", "b.test"],
    )
    cli.run("scope", "update", made["id"].upper(), "--unset-env", "A", "--env", "C=3")
    assert cli.text("run", "--thread", thread, "echo $A$B$C") == "23\n"
    assert cli.json("scope", "stop", "--thread", thread)["sandbox"]["state"] == "stopped"
    assert re.search(r"limits.memory_mb +256\n", cli.text("scope", "get", thread))
    heading, row = cli.text("scope", "list").splitlines()
    assert heading.split()[4:8] == ["SANDBOX", "ASLEEP", "PAUSED", "IMAGE"]
    assert row.index(thread) == heading.index("THREAD_ID")
    cli.run("scope", "create", "--thread", "hers", "--subject", "alice")
    assert "--subject" in cli.refusal("scope", "delete", "hers")
    assert "name a scope" in cli.refusal("scope", "delete")
    cli.run("scope", "delete", "hers", "--subject", "alice")
    assert "has no scope" in cli.refusal("scope", "get", "hers", "--subject", "alice")


def test_only_a_verb_that_discards_work_needs_its_scope_named(cli):
    cli.run("run", "echo kept >note")
    snapshot = cli.json("snapshot", "create")["id"]
    cli.text("run", "--", "sh", "-c", "sleep 900 >/dev/null 2>&1 &")
    paused = cli.json("scope", "pause", "--keep-processes")
    assert paused["paused"] and paused["sandbox"]["asleep"]
    assert "paused" in cli.refusal("run", "true", code=125)
    assert not cli.json("scope", "resume")["paused"]
    for words in (
        ["scope", "delete"],
        ["scope", "recover"],
        ["restore", snapshot],
        ["checkpoint", "restore", snapshot],
    ):
        assert "name a scope" in cli.refusal(*words)
    assert cli.text("cat", "note") == "kept\n"


def test_an_unset_variable_names_no_scope_and_unbinds_no_key(cli):
    cli.run("scope", "create", "--thread", "kept")
    for words in (
        ["scope", "delete", ""],
        ["scope", "delete", "--thread", " "],
        ["scope", "delete", "--scope", ""],
        ["scope", "delete", "kept", "--subject", ""],
        ["key", "create", "--role", "agent", "--subject", ""],
        ["key", "create", "--role", "agent", "--scope", ""],
    ):
        assert "is empty" in cli.refusal(*words)
    assert cli.json("scope", "get", "kept")["state"] == "active"
    assert len(cli.json("key", "list")["items"]) == 1


def test_an_approver_lists_grants(cli, stack, scope):
    approver = Cli(stack.url, cli.json("key", "create", "--role", "approver")["key"])
    assert approver.json("grants", "--scope", scope.id)["items"] == []


def test_a_setting_is_taken_back(cli):
    cli.run("subject", "set", "ann", "--role", "viewer")
    assert cli.json("subject", "set", "ann", "--role", "")["role"] is None
    cli.run("tenant", "set", "--profile", "strict", "--image", "busybox")
    assert cli.json("tenant", "set", "--profile", "", "--image", "")["profile"] == "standard"
    cli.run("scope", "create", "--thread", "t", "--ttl", "600")
    assert cli.json("scope", "update", "t", "--ttl", "NULL")["expires_at"] is None


def test_lists_follow_their_pages(cli, stack, tenant):
    stack.sql("insert into paddock.subjects (tenant_id, name) select %s, generate_series(1, 1005)", tenant.id)
    assert len({item["name"] for item in cli.json("subject", "list")["items"]}) == 1005
    done = cli.run("subject", "list", "--limit", "2")
    assert (len(done.stdout.splitlines()), b"there is more" in done.stderr) == (3, True)


def test_operator_and_admin_verbs(cli, stack):
    name = uuid.uuid4().hex
    admin = Cli(
        stack.url + "/", cli.json("tenant", "create", name, "--quota", "max_scopes=3")["key"] + "\r\n"
    )
    assert cli.json("tenant", "update", name, "--quota", "max_scopes=4")["quotas"]["max_scopes"] == 4
    assert cli.json("tenant", "key", name)["role"] == "admin"
    assert name in cli.text("tenant", "list")
    assert cli.json("worker", "list")["items"][0]["state"] == "up"
    admin.run("role", "set", "maker", "--allow", "scope:*", "--deny", "sandbox:execute")
    assert "maker" in admin.text("role", "list")
    assert admin.json("subject", "set", "bob@example.test", "--role", "maker")["role"] == "maker"
    key = admin.json("key", "create", "--role", "maker")
    maker = Cli(stack.url, key["key"])
    assert "sandbox:execute" in maker.refusal("run", "true", code=125)
    assert re.search("maker .* sandbox:execute .* deny", admin.text("audit", "--decision", "deny"))
    admin.run("key", "delete", key["id"])
    assert "key" in maker.refusal("key", "whoami")
    admin.run("lock", "take", "deploy", "--operation", "one", "--ttl", "60")
    admin.refusal("lock", "take", "deploy", "--operation", "two", "--ttl", "60")
    admin.run("lock", "release", "deploy", "--operation", "one")
    assert admin.json("lock", "list")["items"] == []
    cli.run("tenant", "delete", name)
    assert "nothing is called" in cli.refusal("tenant", "get", name)


def test_events(cli, tenant):
    first = tenant.scope()
    with cli.start("events", "--follow", "--json") as follower:
        screen = Screen(follower.stdout)
        assert json.loads(screen.expect(f".*{first.id}.*\n"))["scope_id"] == first.id
        screen.expect(tenant.scope().id)
    assert first.id in cli.text("events")


def test_a_tenants_text_cannot_drive_the_terminal(cli, scope):
    scope.sh("printf 'x\033]0;title\007\u009b' >'evil\033[2J\nname'")
    where = ["--scope", scope.id]
    for args in ["ls", *where], ["grep", "x", *where], ["command", "list"], ["command", "list", "--json"]:
        assert not re.search("[\033\007\u009b]", cli.text(*args))
    assert r"evil\x1b[2J\nname" in cli.text("ls", *where)


def test_every_command_and_verb_has_help():
    cli = Cli("", "")
    assert re.fullmatch(r"paddock \d+\.\d+\.\d+\n", cli.text("--version"))
    assert cli.text("help", "scope", "pause") == cli.text("scope", "pause", "--help")
    for noun in re.findall(r"^  ([a-z-]+) ", cli.text("--help"), re.MULTILINE):
        text = cli.text(noun, "--help")
        assert f"paddock {noun}" in text
        for verb in re.findall(r"^  ([a-z]+) ", text, re.MULTILINE) if " VERB " in text else []:
            assert cli.text(noun, verb, "--help").startswith(f"usage: paddock {noun} {verb}")


def test_the_manual_lists_every_command_and_verb():
    cli = Cli("", "")
    rows = re.findall(r"^\| (`.*?) \|(.*?)\|", (ROOT / "docs/cli.md").read_text(), re.MULTILINE)
    listed = {
        noun: re.findall(r"`(\w+)`", verbs) for nouns, verbs in rows for noun in re.findall(r"`(\S+)`", nouns)
    }
    for noun in re.findall(r"^  ([a-z-]+) ", cli.text("--help"), re.MULTILINE):
        assert noun in listed
        if " VERB " in (text := cli.text(noun, "--help")):
            assert listed[noun] == re.findall(r"^  ([a-z]+) ", text, re.MULTILINE)


def test_mistakes_name_their_cure(cli, stack):
    assert "set PADDOCK_KEY" in Cli(stack.url, "").refusal("scope", "list")
    assert "set PADDOCK_OPERATOR_KEY" in Cli(stack.url, "").refusal("tenant", "list")
    assert "must start with" in Cli("127.0.0.1:1", "key").refusal("scope", "list")
    assert "--thread" in cli.refusal("scope", "create")
    assert "--pids" in cli.refusal("scope", "create", "--thread", "t", "--pids", "0")
    assert "no verb" in cli.refusal("scope", "remove")
    assert "--memory-mb" in cli.refusal("scope", "create", "--thread", "t", "--memory-mb", "1G")
    assert "usage: paddock key delete ID" in cli.refusal("key", "delete")
    assert "colon" in cli.refusal("cp", "a", "b")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "cannot reach" in Cli(f"http://127.0.0.1:{closed.getsockname()[1]}", "key").refusal(
            "scope", "list"
        )


def test_cp_files(cli, tmp_path):
    (tmp_path / "a b").write_bytes(NOISE)
    (tmp_path / "a b").chmod(0o755)
    with cli.terminal("cp", tmp_path / "a b", "work:") as screen:
        screen.expect(r"100%  3.0 of 3.0 MiB")
        assert screen.process.wait(60) == 0
    assert cli.run("cat", "--thread", "work", "./a b").stdout == NOISE
    cli.run("cp", "work:/workspace/a b", "back", cwd=tmp_path)
    assert (tmp_path / "back").read_bytes() == NOISE
    assert os.access(tmp_path / "back", os.X_OK)
    assert "absent" in cli.refusal("cp", "work:absent", tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["a b", "back"]


def test_a_tilde_is_the_sandboxs_home(cli, tmp_path):
    (tmp_path / "note").write_text("hello")
    cli.run("cp", "note", ":~", cwd=tmp_path)
    assert cli.text("cat", "/home/user/note", "~/note") == "hellohello"
    cli.run("cp", ":~", tmp_path)
    assert (tmp_path / "user/note").read_text() == "hello"


def test_cp_folders_ls_and_grep(cli, tmp_path):
    tree = tmp_path / "tree"
    (tree / "deep/empty").mkdir(parents=True)
    (tree / "deep" / ("é" * 90 + ".txt")).write_text("one\nTwo\n")
    (tree / os.fsdecode(b"caf\xe9")).write_bytes(NOISE[:100_001])
    (tree / "link").symlink_to("/absent")
    cli.run("cp", f"{tree}/", ":")
    cli.run("cp", ":tree", tmp_path / "back")
    subprocess.run(["diff", "-r", "--no-dereference", tree, tmp_path / "back"], check=True)
    cli.run("cp", f"{tree}/deep/.", ":flat")
    assert re.search(r"directory .* /workspace/flat/empty\n", cli.text("ls", "flat"))
    assert re.search(r"regular +0644 +100001 ", cli.text("ls", os.fsdecode(b"tree/caf\xe9")))
    assert cli.text("grep", "--ignore-case", "two", "flat") == f"/workspace/flat/{'é' * 90}.txt:2:Two\n"
    cli.run("grep", "two", "flat", code=1)
    assert "absent" in cli.refusal("grep", "two", "absent", code=2)


def test_a_downloaded_link_does_not_lead_the_next_download_outside(cli, tmp_path):
    outside, target = tmp_path / "outside", tmp_path / "target"
    outside.mkdir()
    cli.run("run", f"mkdir out && ln -s {outside} out/sub")
    cli.run("cp", ":out", target)
    cli.run("run", "rm out/sub && mkdir out/sub && touch out/sub/file")
    cli.refusal("cp", ":out/sub", target)
    cli.run("cp", ":out/.", target)
    assert (os.listdir(outside), os.listdir(target / "sub")) == ([], ["file"])


def test_skills(cli, tmp_path):
    (tmp_path / "SKILL.md").write_text("how to")
    cli.run("skill", "put", "writing", tmp_path)
    assert cli.text("run", "cat /skills/writing/SKILL.md") == "how to"
    cli.run("skill", "update", "writing", "--enabled", "false")
    assert re.search("writing +- +no", cli.text("skill", "list"))
    cli.run("skill", "delete", "writing")
    assert cli.json("skill", "list")["items"] == []


def test_forward(cli):
    cli.run("run", "cat >noise", input=NOISE)
    with cli.start("forward", "0:8000") as forward:
        url = "http://" + Screen(forward.stdout).expect(r"(127\S+) to") + "/noise"
        with pytest.raises(httpx.TransportError):
            httpx.get(url, trust_env=False)
        Screen(forward.stderr).expect("8000")
        cli.run("run", "httpd -p 127.0.0.1:8000")
        with ThreadPoolExecutor(4) as pool:
            assert all(
                pool.map(lambda _: httpx.get(url, trust_env=False, timeout=60).content == NOISE, range(4))
            )
        forward.send_signal(signal.SIGINT)
        assert forward.wait(60) == 0


def test_forward_through_the_users_proxy(cli, stack):
    port = httpx.URL(stack.url).port
    url = f"http://paddock.localhost:{port}"  # loopback to libcurl, but another host to the CLI
    methods = []

    class Proxy(socketserver.BaseRequestHandler):
        def handle(self):
            data = self.request.recv(65536)
            methods.append(data.split()[0])
            if data.startswith(b"CONNECT "):
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                data = self.request.recv(65536)
            with socket.create_connection(("127.0.0.1", port)) as server:
                source = self.request
                while data:
                    if source is server:
                        self.request.sendall(data)
                    else:
                        server.sendall(data.replace(url.encode(), b""))
                    source = select.select([self.request, server], [], [])[0][0]
                    data = source.recv(65536)

    cli.run("run", "cat >noise; httpd -p 127.0.0.1:8000", input=NOISE)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        cli.env |= {
            "PADDOCK_URL": url,
            "PADDOCK_ALLOW_PLAINTEXT": "1",
            "http_proxy": f"http://127.0.0.1:{proxy.server_address[1]}",
            "no_proxy": "",
            "NO_PROXY": "",
        }
        with cli.start("forward", "0:8000") as forward:
            address = Screen(forward.stdout).expect(r"(127\S+) to")
            assert httpx.get(f"http://{address}/noise", trust_env=False, timeout=60).content == NOISE
        proxy.shutdown()
    assert methods == [b"GET", b"CONNECT"]


def test_tls(stack, tenant, tmp_path):
    certificate, key, port = tmp_path / "certificate.pem", tmp_path / "key.pem", free_port()
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    flags = [
        f"--listen=127.0.0.1:{port}",
        "--user=nobody",
        "--tls-certificate",
        certificate,
        "--tls-key",
        key,
    ]
    secure = Cli(f"https://127.0.0.1:{port}", tenant.key)
    with Daemon("paddock-server", *flags, log=tmp_path / "log", env=stack.server_env()) as server:
        server.wait_for_port(port)
        assert "PADDOCK_CA_FILE" in secure.refusal("scope", "list")
        secure.env["PADDOCK_CA_FILE"] = str(certificate)
        eventually(lambda: secure.text("scope", "list"))
        secure.run("run", "cat >noise; httpd -p 127.0.0.1:8000", input=NOISE)
        with secure.start("forward", "0:8000") as forward:
            address = Screen(forward.stdout).expect(r"(127\S+) to")
            assert httpx.get(f"http://{address}/noise", trust_env=False, timeout=60).content == NOISE


class Origin(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 7\r\n\r\nreached")


@pytest.fixture(scope="module")
def pinned(module_stack):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Origin) as origin:
        threading.Thread(target=origin.serve_forever, args=(0.02,), daemon=True).start()
        stack = module_stack("--pin", f"origin.test=127.0.0.1:{origin.server_port}")
        yield Cli(stack.url, stack.key)
        origin.shutdown()


def test_approvals_are_watched_and_decided_elsewhere(pinned):
    with pinned.start("approvals", "watch") as watch, pinned.start("run", "--thread", "piped", FETCH) as run:
        approval = Screen(run.stderr).expect(
            r"origin.test:80 needs approval: paddock approvals decide (\S+) "
        )
        Screen(watch.stdout).expect(f"{approval}  origin.test:80  piped  wget")
        assert approval in pinned.text("approvals", "list", "--state", "pending")
        pinned.run("approvals", "decide", approval, "allow_sandbox")
        assert (run.wait(60), run.stdout.read()) == (0, b"reached")
    [grant] = pinned.json("grants", "--thread", "piped")["items"]
    pinned.run("grants", "revoke", grant["id"])
    assert pinned.json("grants", "list", "piped")["items"] == []


@pytest.mark.parametrize(("answer", "outcome", "code"), [("T", "reached", 0), ("deny", "403", 1)])
def test_run_on_a_terminal_asks_inline(pinned, answer, outcome, code):
    with pinned.terminal("run", "--thread", answer, FETCH) as screen:
        screen.type("s\r")  # typed before the question, so no answer to it
        screen.expect(r"(?s)wants to reach origin.test:80.*\? ")
        screen.type("maybe\r")
        screen.expect(r"\[d\]eny\? ")
        screen.type(answer + "\r")
        screen.expect(outcome)
        assert screen.process.wait(60) == code
