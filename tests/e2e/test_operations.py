"""What docs/operations.md says: settings, metrics, logs, key rotation, and backup and restore."""

import json
import re
import secrets
import subprocess
from urllib.parse import urlsplit

import psycopg
import pytest

from harness import ROOT, Client, Postgres, expect, problem, run, sql
from harness.programs import environment
from installation import Installation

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
    assert set(re.findall(r"^# TYPE (\w+)", text, re.M)) == set(re.findall(r"`(paddock_\w+)`", MANUAL))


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
    assert "resealed: 2." in attempt(old, new).stdout
    assert "resealed: 0." in attempt(old, new).stdout
    site.change("server", PADDOCK_SEALING_KEY=new)


def test_rotating_every_secret_loses_nothing(postgres, tmp_path):
    site = Installation(tmp_path, postgres.database()).init()
    variables = {"TOKEN": "s3crét", "EMPTY": ""}
    with site.worker():
        with site.server():
            site.await_worker()
            tenant = site.first_tenant(BUSYBOX)
            cold, warm = tenant.scope(thread_id="cold", env=variables), tenant.scope()
            command = warm.run("until [ -e go ]; do sleep 0.05; done; echo done", background=True)
            old_key = rotate(site, "operator-key", "operator")
            problem(Client(site.url, old_key).get("/v1/workers"), 401, "unauthenticated")
        with pytest.raises(psycopg.OperationalError, match="password"):
            sql(rotate(site, "server-password", "server"), "select")
        rotate_sealing_key(site)
        with site.server():
            site.await_worker()
            assert cold.sh('echo "$TOKEN,${EMPTY-unset}"') == "s3crét,\n"
            assert tenant.scope(thread_id="cold", env=variables).id == cold.id
            warm.run("touch go")
            assert warm.wait(command)["stdout"] == "done\n"
    assert "operator-key" in site.attempt("rotate", "everything").stderr


def follow(script, site, folder):
    """Runs a block of the manual, with the installation's folder for the host's root."""
    url = urlsplit(site.database_url)
    env = {"PGHOST": url.hostname, "PGPORT": url.port, "PGDATABASE": url.path[1:]}
    env |= {"PGUSER": url.username, "PGPASSWORD": url.password}
    assert script.count("\ntar ") == script.count("\ntar -C / ") == 2
    script = script.replace("tar -C / ", f"tar -C {site.root} ")
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment(env), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def privileges(url):
    return sql(
        url,
        """select array(select unnest(setconfig) from pg_db_role_setting where setdatabase = d.oid order by 1),
                  has_database_privilege('public', d.oid, 'temporary') as temporary,
                  has_function_privilege('public', 'pg_advisory_lock(bigint)', 'execute') as locks
           from pg_database d where datname = current_database()""",
    )


def test_backup_and_restore_on_another_cluster(postgres, tmp_path):
    backup, restore = re.findall(r"```sh\n(.*?)```", section("Backup and restore"), re.S)
    old = Installation(tmp_path / "old", postgres.database()).init()
    # A cluster in use is far ahead of a new one in its transaction numbers.
    sql(
        old.database_url,
        "do $$ begin for i in 1..5000 loop perform pg_current_xact_id(); commit; end loop; end $$",
    )
    with old.server(), old.worker():
        old.await_worker()
        tenant = old.first_tenant(BUSYBOX)
        scope = tenant.scope(env={"TOKEN": "sealed"}, limits={"disk_mb": 64})
        scope.sh("echo first >note")
        scope.sh("echo installed >/etc/extra && chown 7:8 /etc/extra", user="root")
        snapshot = expect(scope.post("/snapshots", json={}))
        command = scope.run("echo second >note && echo recorded")
        cursor = expect(tenant.get("/v1/events?after=now"))["next"]
    follow(backup, old, tmp_path)
    old.root.rename(tmp_path / "lost")

    with Postgres() as cluster:
        new = Installation(tmp_path / "new", cluster.url(urlsplit(old.database_url).path[1:]))
        new.root.mkdir()
        follow(restore, new, tmp_path)
        assert privileges(new.database_url) == privileges(old.database_url)
        login = new.env("server")["PADDOCK_DATABASE_URL"]
        new.change("server", PADDOCK_DATABASE_URL=login.replace(f":{postgres.port}/", f":{cluster.port}/"))
        new.change("server", PADDOCK_STORE=new.data / "store")
        new.port, new.url = old.port, old.url
        with new.server(), new.worker():
            new.await_worker()
            assert scope.wait(command)["stdout"] == "recorded\n"
            assert scope.sh("echo $TOKEN; cat note; stat -c %u:%g /etc/extra") == "sealed\nsecond\n7:8\n"
            expect(scope.post("/restore", json={"snapshot_id": snapshot["id"]}))
            assert scope.sh("cat note") == "first\n"
            fresh = tenant.scope()
            events = expect(tenant.get("/v1/events", params={"after": cursor}))["items"]
            assert [event["scope_id"] for event in events if event["type"] == "scope.created"] == [fresh.id]
