"""What docs/operations.md says: settings, metrics, logs and key rotation."""

import json
import re
import secrets
import subprocess

import psycopg
import pytest

from harness import ROOT, Client, expect, problem, run, sql
from installation import Installation
from templating import build

MANUAL = (ROOT / "docs/operations.md").read_text()
BUSYBOX = ROOT / "deploy/images/busybox.sh"


def section(title):
    return MANUAL.split(f"# {title}\n")[1].split("\n#")[0]


@pytest.mark.parametrize("program", ["paddock-server", "paddock-worker"])
def test_every_setting_is_in_the_manual(program):
    def find(pattern, text):
        return found[1] if (found := re.search(pattern, text)) else ""

    options = re.findall(r"^  (\S.*)\n {6}(.*)", run(program, "--help").stdout, re.M)
    real = {
        (find(r"\$(\w+)", names), find(r"^(--[\w-]+)", names), find(r"\(default (.*)\)$", text))
        for names, text in options
    }
    rows = [line.split("|")[1:4] for line in section(program).splitlines() if line.startswith("|")][2:]
    assert real and {tuple(cell.strip(" `") for cell in row) for row in rows} == real


def test_metrics_pass_promtool_and_need_the_operator(stack, tenant):
    problem(stack.client().get("/metrics"), 401, "unauthenticated")
    problem(tenant.get("/metrics"), 403, "forbidden")
    text = stack.operator.get("/metrics").text
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True)
    assert checked.returncode == 0, checked.stderr
    assert 'paddock_requests_total{operation="metrics",status="4xx"}' in text
    assert set(re.findall(r"^# TYPE (\w+)", text, re.M)) == set(
        re.findall(r"`(paddock_\w+)`", section("Metrics and logs"))
    )


def test_metrics_have_every_counter_from_the_start(stack):
    with stack.second_server() as server:
        text = Client(server.url, stack.operator_key).get("/metrics").text
    assert 'paddock_requests_total{operation="command_create",status="5xx"} 0\n' in text
    assert 'paddock_request_duration_seconds_count{operation="command_create"} 0\n' in text


def test_logs_are_json_lines_with_the_request_id(stack, tenant):
    with stack.second_server("--log-requests") as server:
        answer = Client(server.url, tenant.key).get("/v1/whoami")
    lines = [json.loads(line) for line in (server.output() + stack.log("worker")).splitlines()]
    assert all({"time", "level", "program", "message"} <= line.keys() for line in lines)
    (line,) = (line for line in lines if line.get("request_id") == answer.headers["Request-Id"])
    assert (line["operation"], line["status"], line["tenant_id"]) == ("whoami", 200, tenant.id)
    assert tenant.key not in server.output()


def rotate(site, kind, file):
    name, value = site.paddock("rotate", kind).strip().split("=", 1)
    old = site.env(file)[name]
    site.change(file, **{name: value})
    return old


def rotate_sealing_key(site):
    def attempt(old, new):
        return site.attempt("rotate", "sealing-key", PADDOCK_SEALING_KEY=old, PADDOCK_NEW_SEALING_KEY=new)

    old, new = site.env("server")["PADDOCK_SEALING_KEY"], secrets.token_hex(32)
    for unfit in None, "abc", old.upper():
        assert "PADDOCK_NEW_SEALING_KEY" in attempt(old, unfit).stderr
    assert "nothing was changed" in attempt(secrets.token_hex(32), new).stderr
    assert "resealed: 6. Secrets resealed: 3." in attempt(old, new).stdout
    assert "resealed: 0. Secrets resealed: 0." in attempt(old, new).stdout
    site.change("server", PADDOCK_SEALING_KEY=new)


def test_rotating_every_secret_loses_nothing(postgres, tmp_path):
    site = Installation(tmp_path, postgres.database()).init()
    variables = {"TOKEN": "s3crét", "EMPTY": ""}
    with site.worker():
        with site.server():
            site.await_worker()
            tenant = site.first_tenant(BUSYBOX)
            cold, warm = tenant.scope(thread_id="cold", env=variables), tenant.scope()
            expect(tenant.put("/v1/secrets/api", json={"value": "kept", "hosts": ["api.test"]}))
            expect(tenant.post("/v1/webhooks", json={"url": "http://hook.localhost/", "types": ["none.*"]}))
            headers = [
                {"host": "api.test", "name": "X-Plain", "value": "kept"},
                {"host": "api.test", "name": "X-Secret", "secret": "api"},
            ]
            # It runs nothing unless these open.
            expect(cold.patch(json={"secrets": ["api"], "headers": headers}))
            service = {
                "command": "echo $WORD >/dev/shm/word; exec httpd -f -p 8000",
                "env": {"WORD": "kept"},
                "port": 8000,
            }
            expect(cold.put("/services/web", json=service))
            expect(cold.post("/stop"))
            build(cold, "base", env={"OWN": "kept"})
            expect(tenant.patch("/v1/tenant", json={"defaults": {"env": {"USUAL": "kept"}}}))
            command = warm.run("until [ -e go ]; do sleep 0.05; done; echo done", background=True)
            old_key = rotate(site, "operator-key", "operator")
            problem(Client(site.url, old_key).get("/v1/workers"), 401, "unauthenticated")
        with pytest.raises(psycopg.OperationalError, match="password"):
            sql(rotate(site, "server-password", "server"), "select")
        rotate_sealing_key(site)
        with site.server():
            site.await_worker()
            assert cold.sh('echo "$TOKEN,${EMPTY-unset}"') == "s3crét,\n"
            assert cold.sh("cat /dev/shm/word") == "kept\n"
            assert tenant.scope(thread_id="cold", env=variables, headers=headers).id == cold.id
            assert tenant.scope().sh("echo $USUAL") == "kept\n"
            assert tenant.scope(template="base").sh("echo $OWN; cat /dev/shm/word") == "kept\nkept\n"
            warm.run("touch go")
            assert warm.wait(command)["stdout"] == "done\n"
    assert "operator-key" in site.attempt("rotate", "everything").stderr
