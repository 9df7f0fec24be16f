"""What the proxy does with the requests that it reads: secrets, masks, request rules, and its own confinement."""

import base64
import contextlib
import hashlib
import os
import re
import ssl
import subprocess
from pathlib import Path

import pytest

from guarded_origins import Fickle, GitHost
from harness import eventually, expect
from origins import Dns, Echo, make_tls
from proxy_client import dial, echoes, get, read_head, read_response, read_rest, rows, tunnel

TOKEN = "s3cr3t/Token+" + os.urandom(12).hex()
SAID, MASKED = f"Bearer {TOKEN}", "Bearer " + "*" * len(TOKEN)
LOGIN = f"agent:{TOKEN}"


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    return *make_tls(folder, "api.test", "other.test", "git.test"), folder / "certificate.pem"


@pytest.fixture(scope="module")
def fickle(tls):
    with Fickle(tls[0]) as server:
        yield server


@pytest.fixture
def origin(fickle):
    fickle.seen.clear()
    return fickle


@pytest.fixture(scope="module")
def git(tls, tmp_path_factory):
    with GitHost(tls[0], tmp_path_factory.mktemp("git"), LOGIN) as server:
        yield server


@pytest.fixture(scope="module")
def impostor(tmp_path_factory):
    with Fickle(make_tls(tmp_path_factory.mktemp("impostor"), "forged.test")[0]) as server:
        yield server


@pytest.fixture(scope="module")
def stack(module_stack, tls, fickle, git, impostor):
    with Dns() as dns, Echo() as echo:
        yield module_stack(
            *fickle.pins("api.test", "other.test", "misnamed.test"),
            *git.pins("git.test"),
            *impostor.pins("forged.test"),
            *echo.pins("echo.test"),
            f"--worker-flag=--egress-ca-file={tls[2]}",
            env={"PADDOCK_NAMESERVERS": f"127.0.0.1:{dns.port}"},
        )


def put_secret(tenant, name="api", value=TOKEN, hosts=("api.test",), **fields):
    expect(tenant.put(f"/v1/secrets/{name}", json={"value": value, "hosts": hosts} | fields), 200)


def guarded(tenant, *requests, hold_seconds=60, **fields):
    network = {"allow": ["*.test", "echo.test:7"], "requests": requests, "hold_seconds": hold_seconds}
    return tenant.scope(network=network, **fields)


@pytest.fixture
def scope(tenant):
    put_secret(tenant, hosts=["api.test", "forged.test", "misnamed.test"], env="API_TOKEN")
    return guarded(tenant, secrets=["api"])


@pytest.fixture
def connect(stack):
    """A TLS connection from the sandbox that trusts the worker's authority alone."""

    def connect(scope, host="api.test", protocols=("h2", "http/1.1")):
        certificate = (stack.dir / "worker/authority.pem").read_text().split("-----END PRIVATE KEY-----")[1]
        context = ssl.create_default_context(cadata=certificate)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.set_alpn_protocols(protocols)
        return cleanup.enter_context(context.wrap_socket(tunnel(scope, f"{host}:443"), server_hostname=host))

    with contextlib.ExitStack() as cleanup:
        yield connect


def begin(channel, line, *fields, host=None):
    head = [f"{line} HTTP/1.1", f"Host: {host or channel.server_hostname}", *fields]
    channel.sendall(("\r\n".join(head) + "\r\n\r\n").encode())
    return channel


def ask(*request, **options):
    return read_response(begin(*request, **options))


def read_until(channel, end):
    text = b""
    while not text.endswith(end):
        assert (data := channel.recv(1)), text
        text += data
    return text


def requests(stack, scope, count):
    query = "select * from reporting.requests where scope_id = %s order by started_at"
    return eventually(lambda: len(found := stack.sql(query, scope.id)) == count and found)


def pending(tenant):
    [approval] = expect(tenant.get("/v1/approvals?state=pending&wait=60"))["items"]
    return approval


def decide(tenant, approval, decision):
    expect(tenant.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": decision}))


def test_the_proxy_has_no_privileges_no_files_and_no_key(stack):
    process = Path(f"/proc/{stack.proxy_pid()}")
    status = dict(line.split(":\t", 1) for line in (process / "status").read_text().splitlines())
    assert "0" not in status["Uid"].split() + status["Gid"].split()
    assert int(status["CapPrm"], 16) == 0 and (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert list((process / "root").iterdir()) == [] and (process / "environ").read_text() == ""


def test_a_crash_of_the_proxy_costs_only_open_connections(stack, scope, connect):
    command = scope.run("while [ ! -e done ]; do sleep 0.05; done; echo fine", background=True)
    worker = stack.pid("worker")
    with tunnel(scope, "echo.test:7") as channel:
        assert echoes(channel)
        stack.harm_proxy()
        assert read_rest(channel) == b""
    assert [row["reason"] for row in rows(stack, scope, 1)] == ["worker_lost"]
    assert ask(connect(scope), "GET /echo").text == f"<{MASKED}>"
    scope.sh("touch done")
    assert (scope.wait(command)["stdout"], stack.pid("worker")) == ("fine\n", worker)


def test_the_secret_goes_only_in_its_header_to_its_host_over_verified_tls(
    stack, scope, connect, origin, impostor, tls
):
    channel = connect(scope)
    assert channel.selected_alpn_protocol() == "http/1.1"
    stand_in = scope.sh("echo -n $API_TOKEN")
    ask(
        channel,
        f"GET /?key={stand_in}",
        "authorization: mine",
        "Authorization: too",
        f"User-Agent: {stand_in}",
    )
    assert origin.last("Authorization") == [SAID] and str(origin.seen[-1][2]).count(TOKEN) == 1
    assert origin.requests() == [f"GET /?key={stand_in}"] and stand_in
    [row] = requests(stack, scope, 1)
    assert (row["method"], row["path"], row["status"], row["secret"]) == ("GET", "/", 200, "api")

    assert get(scope, "api.test", "/echo").text == "<nothing>"
    assert ask(channel, "GET /echo", host="other.test").refusal == "host_mismatch"
    assert ask(connect(scope), "GET https://other.test/echo").refusal == "bad_request"
    assert ask(connect(scope), "TRACE /").refusal == "trace_refused"
    for host in "forged.test", "misnamed.test":
        assert ask(connect(scope, host), "GET /").refusal == "origin_certificate"
    assert len(origin.seen) == 2 and not impostor.seen

    # Another host's TLS is left alone.
    direct = ssl.create_default_context(cadata=tls[1])
    with direct.wrap_socket(tunnel(scope, "other.test:443"), server_hostname="other.test") as channel:
        assert ask(channel, "GET /echo").text == "<nothing>"


def test_every_echo_is_masked(scope, connect, origin):
    channel = connect(scope)
    response = ask(channel, "GET /echo", "Accept-Encoding: gzip, br")
    assert (response.text, response.getheader("X-Echo")) == (f"<{MASKED}>", MASKED)
    assert origin.last("Accept-Encoding") == ["identity"]
    assert ask(channel, "GET /drip").text == ask(channel, "GET /gzip").text == f"<{MASKED}>"
    assert re.fullmatch(r'Bearer%20\*+ "Bearer \*+"', ask(channel, "GET /forms").text)
    assert TOKEN[-24:] not in ask(channel, "GET /odd").text
    assert ask(channel, "GET /twice").text == "ok"
    for path in "status", "brotli", "short", "junk":
        whole = read_rest(begin(connect(scope), f"GET /{path}", "Connection: close"))
        assert whole.startswith(b"HTTP/1.1 ") and TOKEN[:6].encode() not in whole, whole


def test_what_is_held_back_tells_nothing_of_the_secret(scope, connect, origin):
    channel = begin(connect(scope), "GET /told")
    read_head(channel)
    for guess in TOKEN[:8], "wrong-guess":
        origin.script.put(f"<{guess}".encode())
        assert read_until(channel, b"<\r\n") == b"1\r\n<\r\n"
        origin.script.put(b">")
        assert read_until(channel, b">\r\n").endswith(f"\r\n{guess}>\r\n".encode())
    origin.script.put(None)


def test_a_host_without_the_secret_cannot_try_guesses_against_its_mask(tenant, connect, origin):
    put_secret(tenant)
    scope = guarded(tenant, {"host": "other.test", "effect": "allow"}, secrets=["api"])
    origin.script.put(TOKEN.encode())
    origin.script.put(None)
    assert ask(connect(scope, "other.test"), "GET /told").text == TOKEN


def test_streams_pass_in_both_directions(scope, connect, origin):
    channel = begin(connect(scope), "GET /told")
    for number in range(3):
        origin.script.put(event := b"data: %d\n\n" % number)
        read_until(channel, event)
    origin.script.put(None)
    read_until(channel, b"0\r\n\r\n")

    begin(channel, "POST /duplex", "Transfer-Encoding: chunked")
    for line in b"one\n", b"two\n":
        channel.sendall(b"4\r\n%s\r\n" % line)
        read_until(channel, line)
    channel.sendall(b"0\r\n\r\n")
    read_until(channel, b"0\r\n\r\n")

    body = os.urandom(5 << 20)
    begin(channel, "PUT /", f"Content-Length: {len(body)}", "Expect: 100-continue")
    assert read_head(channel).startswith("HTTP/1.1 100")
    channel.sendall(body)
    assert read_response(channel).text == hashlib.sha256(body).hexdigest()

    assert ask(channel, "GET /close").text == "bye"  # the next request gets another connection to the host
    begin(channel, "GET /socket", "Upgrade: websocket", "Connection: Upgrade")
    assert read_head(channel).startswith("HTTP/1.1 101")
    channel.sendall(b"\x81\x82\0\0\0\0hi")
    frames = (0x01, MASKED[:-5]), (0x89, MASKED), (0x80, MASKED[-5:]), (0x81, "hi")
    assert read_rest(channel) == b"".join(bytes([first, len(text)]) + text.encode() for first, text in frames)


def test_a_client_that_offers_only_http_2_is_told_so(stack, scope, connect):
    with pytest.raises(ssl.SSLError, match="(?i)application.protocol|reason.1120|unknown"):
        connect(scope, protocols=["h2"])
    assert [row["reason"] for row in rows(stack, scope, 1)] == ["http2_only"]


def test_busybox_wget_fetches_https_with_and_without_the_proxy_variables(scope, origin, impostor):
    """With them it sends the whole URL in plain text. Without, it speaks an old TLS of its own."""
    for options in "", "-Y off":
        assert scope.sh(f"wget {options} -qO- https://api.test/echo") == f"<{MASKED}>"
        assert origin.last("Authorization") == [SAID]
        assert "origin_certificate" in scope.run(f"wget {options} https://forged.test/")["stderr"]
    assert scope.sh("wget -qO- https://other.test/echo") == "<nothing>"
    assert not impostor.seen


def test_rotating_and_detaching_reach_an_open_connection(tenant, scope, connect, origin):
    channel = connect(scope)
    for value in "second-value", "third-value":
        put_secret(tenant, value=value)
        assert ask(channel, "GET /echo").text == f"<Bearer {'*' * len(value)}>"
        assert origin.last("Authorization") == [f"Bearer {value}"]
    expect(scope.patch(json={"secrets": []}))
    assert ask(channel, "GET /echo").text == "<nothing>"


def test_changes_to_plain_headers_do_not_unmask_a_replaced_secret(tenant, scope, connect, origin):
    channel = connect(scope)
    put_secret(tenant, value="second-value")
    for number in range(9):
        expect(
            scope.patch(json={"headers": [{"host": f"h{number}.test", "name": "X-Team", "value": "blue"}]})
        )
    origin.script.put(f"<{TOKEN}>".encode())
    origin.script.put(None)
    assert ask(channel, "GET /told").text == f"<{'*' * len(TOKEN)}>"


def test_an_open_stream_does_not_show_a_newer_secret(tenant, connect, origin):
    put_secret(tenant)
    scope = guarded(tenant, {"host": "*.test", "effect": "allow"}, secrets=["api"])
    read_head(masked := begin(connect(scope), "GET /told"))
    put_secret(tenant, value="second-value")
    origin.script.put(f"<{TOKEN} second-value>".encode())
    origin.script.put(None)
    assert re.search(rb"<\*+ \*+>", read_until(masked, b"0\r\n\r\n"))

    read_head(unmasked := begin(connect(scope, "other.test"), "GET /told"))
    put_secret(tenant, hosts=["other.test"])
    assert read_rest(unmasked) == b""
    origin.script.put(None)


@pytest.mark.parametrize("line", ["GET /echo", "POST /redirect"])
def test_a_body_that_the_host_ignores_cannot_take_the_next_requests_secret(tenant, connect, origin, line):
    put_secret(tenant)
    scope = guarded(tenant, "deny DELETE api.test", "allow api.test", secrets=["api"])
    body = "DELETE /all HTTP/1.1\r\nX: "
    channel = connect(scope)
    channel.sendall(
        f"{line} HTTP/1.1\r\nHost: api.test\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    read_response(channel)
    assert ask(channel, "GET /echo").text == f"<{MASKED}>"
    assert [seen for _, seen, headers in origin.seen if headers["Authorization"]] == [line, "GET /echo"]


def test_a_yes_covers_only_the_secrets_that_its_card_showed(tenant, connect, origin):
    put_secret(tenant)
    scope = guarded(tenant, "prompt api.test", secrets=["api"])
    with dial(scope) as plain:
        begin(plain, "DELETE http://api.test:443/a", host="api.test")
        assert (approval := pending(tenant))["secrets"] == []
        decide(tenant, approval, "allow_sandbox")
    channel = begin(connect(scope), "DELETE /a")
    assert (approval := pending(tenant))["secrets"] == ["api"]
    assert not [headers for _, _, headers in origin.seen if headers["Authorization"]]
    decide(tenant, approval, "allow_sandbox")
    assert read_response(channel).status == ask(channel, "DELETE /a").status == 200


def test_a_tunnel_ends_when_its_host_gets_a_rule(stack, tenant):
    scope = guarded(tenant)
    with tunnel(scope, "echo.test:7") as channel:
        assert echoes(channel)
        expect(scope.patch(json={"network": {"requests": [{"host": "echo.test", "effect": "deny"}]}}))
        assert read_rest(channel) == b""
    assert [row["reason"] for row in rows(stack, scope, 1)] == ["now_inspected"]


def test_each_request_is_judged_by_its_normal_path(stack, tenant, connect, origin):
    scope = guarded(
        tenant,
        {"host": "api.test", "path": "/open/private/**", "effect": "deny"},
        {"host": "api.test", "methods": ["GET"], "path": "/open/**", "effect": "allow"},
    )
    channel = connect(scope)
    assert ask(channel, "GET /open/a?x=/../").status == ask(channel, "GET /%6Fpen/").status == 200
    assert ask(channel, "DELETE /open/a").refusal == "request_denied"
    for path in "/closed", "/open/%70rivate", "/open/PRIVATE/x":
        assert (
            ask(connect(scope), f"GET {path}").refusal
            == get(scope, "api.test", path).refusal
            == "request_denied"
        )
    for path in (
        "/open/../x",
        "/open/%2e%2E/x",
        "/open%2fa",
        "/open//private",
        "/open/private;x",
        "/open?_method=PUT",
        "/open?a&+.method=PUT",
        "/open?%24httpMethod=PUT",
    ):
        assert ask(connect(scope), f"GET {path}").refusal == "ambiguous_path"
    for name in "X-HTTP-Method-Override", "x.http_method.override":
        assert ask(connect(scope), "GET /open", f"{name}: PUT").refusal == "ambiguous_path"
    assert origin.requests() == ["GET /open/a?x=/../", "GET /%6Fpen/"]
    assert [row["verdict"] for row in requests(stack, scope, 19)] == ["allow"] * 2 + ["deny"] * 17


def test_a_yes_covers_one_method_and_path_and_once_means_once(tenant, connect, origin):
    scope = guarded(tenant, {"host": "api.test", "effect": "prompt"})
    twins = [begin(connect(scope), "DELETE /a") for _ in range(2)]
    first = pending(tenant)
    assert (first["method"], first["path"], origin.seen) == ("DELETE", "/a", [])
    decide(tenant, first, "allow_once")
    eventually(lambda: origin.seen)
    decide(tenant, pending(tenant), "deny")
    assert sorted(read_response(channel).status for channel in twins) == [200, 403]

    channel = begin(connect(scope), "GET /b")
    decide(tenant, pending(tenant), "allow_sandbox")
    assert read_response(channel).status == ask(channel, "GET /b/?again").status == 200
    begin(channel, "POST /b")
    decide(tenant, pending(tenant), "deny")
    assert read_response(channel).refusal == "denied"
    assert origin.requests() == ["DELETE /a", "GET /b", "GET /b/?again"]


def test_a_push_waits_for_a_yes_and_the_token_is_nowhere(stack, tenant, debian, git):
    for repository in "farm/pony.git", "farm/other.git":
        git.add(repository)
    put_secret(tenant, "git", hosts=["git.test"], basic_user="agent")
    scope = guarded(
        tenant,
        {"host": "git.test", "methods": ["GET"], "path": "/farm/pony.git/info/refs", "effect": "allow"},
        {"host": "git.test", "path": "/farm/pony.git/git-upload-pack", "effect": "allow"},
        {"host": "git.test", "path": "/farm/pony.git/git-receive-pack", "effect": "prompt"},
        image=debian,
        secrets=["git"],
    )
    assert scope.run("git clone https://git.test/farm/other.git")["refusals"][0]["reason"] == "request_denied"
    scope.sh("""set -e; git clone -q https://git.test/farm/pony.git .
        printf '#!/bin/sh\\nenv; cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ; true' >.git/hooks/pre-push
        chmod +x .git/hooks/pre-push; head -c 3000000 /dev/urandom >big; git add big
        git -c user.name=a -c user.email=a@b commit -qm one""")
    push = scope.run(
        "GIT_TRACE_CURL=1 GIT_TRACE_CURL_NO_DATA=1 GIT_TRACE_REDACT=0 git push origin HEAD:main",
        background=True,
    )
    approval = pending(tenant)
    assert (approval["method"], approval["path"], approval["secrets"]) == (
        "POST",
        "/farm/pony.git/git-receive-pack",
        ["git"],
    )
    assert not [line for line in git.requests() if line.endswith("/git-receive-pack")]
    decide(tenant, approval, "allow_once")  # though Git makes two requests of so large a push
    record = scope.wait(push)
    assert record["exit_code"] == 0 and "GIT_SSL_CAINFO" in record["stdout"], record
    assert git.git("farm/pony.git", "rev-parse", "main") == scope.sh("git rev-parse HEAD").strip()

    expect(scope.post("/checkpoints", json={}), 201)
    forms = [TOKEN[-24:], base64.b64encode(LOGIN.encode()).decode()]
    assert not [form for form in forms if form in str(record)]
    # The stack's folder has the database, the logs, the store and the sandbox's disk.
    expect(scope.post("/stop"))
    stack.sql("checkpoint")
    places = [path for path in stack.dir.iterdir() if path.name != "worker"]
    places += [path for path in (stack.dir / "worker").iterdir() if path.name != "images"]
    found = subprocess.run(
        ["grep", "-rlsF", "-D", "skip", "-e", forms[0], "-e", forms[1], *places],
        capture_output=True,
        check=False,
    )
    assert not found.stdout


def test_ordinary_tools_trust_the_proxy_and_only_when_they_must(tenant, debian, origin, tls):
    put_secret(tenant)
    scope = guarded(tenant, image=debian)
    assert scope.sh("ls /.paddock/trust; echo $SSL_CERT_FILE$JAVA_TOOL_OPTIONS") == "\n"
    expect(scope.patch(json={"secrets": ["api"]}))
    python = [
        "python3",
        "-c",
        "import os, urllib.request as u; os.write(1, u.urlopen('https://api.test/echo').read())",
    ]
    for command in "curl -sS https://api.test/echo", "curl -sS --noproxy '*' https://api.test/echo", python:
        assert scope.sh(command) == f"<{MASKED}>"
    # An authority that is added to the sandbox counts too, for hosts that are left alone.
    assert scope.run("curl -sS https://other.test/")["exit_code"] == 60
    scope.sh("sudo tee -a /etc/ssl/certs/ca-certificates.crt", stdin=tls[1])
    assert scope.sh("curl -sSL https://api.test/redirect") == "<nothing>"
    assert "PRIVATE KEY" not in scope.sh("cat /.paddock/trust/*.pem")
