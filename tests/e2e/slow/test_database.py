"""Servers that stop, and a database that restarts, fails over or stands behind a pooler."""

import contextlib
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from chaos.fleet import Fleet
from chaos.nodes import AS_POSTGRES, Database, Node
from harness import eventually, expect, problem, sql

GATED = "echo before; until [ -e gate ]; do sleep 0.05; done; echo after"


@pytest.fixture(scope="module")
def fleet():
    with Fleet(workers=1) as fleet:
        yield fleet


@pytest.fixture
def scope(fleet):
    fleet.await_ready()
    return fleet.client().scope()


def open_gate(fleet, scope, server=0):
    path = {"path": "/workspace/gate"}
    expect(fleet.client(server=server).put(f"{scope.path}/files", params=path, content=b""), 200)


def await_start(fleet, scope):
    return eventually(
        lambda: fleet.sql(
            "select id from paddock.commands where scope_id = %s and output_bytes > 0", scope.id
        )
    )[0]


def test_a_stopping_server_takes_no_new_connection_and_finishes_what_it_has(fleet, scope):
    server = fleet.servers[0]

    def refuses():
        try:
            fleet.client().get("/healthz")
        except httpx.TransportError as error:
            return isinstance(error, httpx.ConnectError)

    with server.changed(PADDOCK_GRACE_SECONDS=600), ThreadPoolExecutor() as pool:
        fleet.await_ready()
        waiting = pool.submit(scope.sh, GATED)
        await_start(fleet, scope)
        server.send(signal.SIGTERM)
        eventually(refuses)
        open_gate(fleet, scope, server=1)
        assert waiting.result() == "before\nafter\n"
        assert server.process.wait(120) == 0


def test_a_server_reconnects_and_a_command_runs_through_the_outage(fleet, scope):
    command = scope.run(GATED, background=True)
    await_start(fleet, scope)
    fleet.database.stop(signal.SIGKILL)
    assert problem(answer := scope.get(), 503, "database_unavailable") and answer.headers["Retry-After"]
    assert not fleet.is_ready(fleet.servers[0])
    expect(scope.client.get("/healthz"), 200)
    fleet.await_ready()
    open_gate(fleet, scope)
    assert scope.wait(command)["stdout"] == "before\nafter\n"


def test_a_snapshot_that_died_with_its_server_can_be_asked_for_again(fleet, scope):
    server, [worker] = fleet.servers[0], fleet.workers
    request = {"url": f"{scope.path}/snapshots", "json": {}, "headers": {"Idempotency-Key": "once"}}
    # Automatic checkpoints, also of earlier tests' scopes, are jobs too.
    jobs = "select 1 from paddock.snapshot_jobs where plan ->> 'kind' <> 'checkpoint'"
    scope.sh("true")
    worker.send(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        pool.submit(scope.client.post, **request)
        eventually(lambda: fleet.sql(jobs))
        for node in server, worker:
            node.stop(signal.SIGKILL)
    server.start()
    worker.start()
    fleet.await_ready()
    fleet.sql("update paddock.snapshot_jobs set tended_at = now() - interval '1 minute'")
    made = expect(scope.client.post(**request), 201)
    assert expect(scope.client.post(**request))["id"] == made["id"]
    assert not fleet.sql(jobs)


@contextlib.contextmanager
def pooled(fleet):
    """Each server reaches the database only through a PgBouncer on its own loopback, with two sessions."""
    login = conninfo_to_dict(fleet.servers[0].env["PADDOCK_DATABASE_URL"])
    (fleet.dir / "users").write_text(f'"{login["user"]}" "{login["password"]}"\n')
    (fleet.dir / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host={login['host']}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nunix_socket_dir =\n"
        f"auth_type = scram-sha-256\nauth_file = {fleet.dir}/users\nserver_tls_sslmode = require\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    url = make_conninfo(**login | {"host": "127.0.0.1", "port": 6432, "sslmode": "disable"})
    argv = [*AS_POSTGRES, "--pdeathsig=KILL", shutil.which("pgbouncer"), fleet.dir / "pgbouncer.ini"]
    with contextlib.ExitStack() as undo:
        for server in fleet.servers:
            fleet.add(Node(f"pooler-{server.name}", server.host, fleet.dir, argv))
            undo.enter_context(server.changed(PADDOCK_DATABASE_URL=url))
        fleet.await_ready()
        yield


def test_servers_work_behind_a_transaction_pooler_and_tenants_stay_apart(fleet):
    def work(client):
        scope = client.scope()
        for number in range(5):
            assert scope.sh(f"echo {number}") == f"{number}\n"
            assert [item["id"] for item in expect(client.get("/v1/scopes"))["items"]] == [scope.id]
        return scope

    with pooled(fleet), ThreadPoolExecutor() as pool:
        operator = fleet.client(fleet.operator_key)
        keys = [
            expect(operator.post("/v1/tenants", json={"name": name}))["key"]
            for name in ("one", "two", "three")
        ]
        scope, *_ = pool.map(work, map(fleet.client, keys))

        # LISTEN does not pass the pooler, yet the other server's waiting call must wake.
        feed = fleet.client(keys[0], server=1)
        cursor = expect(feed.get("/v1/events", params={"after": "now"}))["next"]
        waiting = pool.submit(feed.get, "/v1/events", params={"after": cursor, "wait": 60})
        scope.sh("true")
        assert expect(waiting.result())["items"]
        for server in fleet.servers:
            assert "login attempt" in (fleet.dir / f"pooler-{server.name}.log").read_text()


def test_servers_follow_a_failover(fleet, scope):
    primary, standby = fleet.database, Database("standby", fleet.network.host(), fleet.dir, fleet.authority)
    standby.copy(primary)
    fleet.add(standby).await_ready()
    # One server must pass over the standby now. The other must later get past a primary that has gone silent.
    addresses = [standby.host.address, primary.host.address]
    for server, hosts in zip(fleet.servers, map(",".join, (addresses, addresses[::-1])), strict=True):
        server.stop()
        server.env["PADDOCK_DATABASE_URL"] = make_conninfo(server.env["PADDOCK_DATABASE_URL"], host=hosts)
        server.start()
    fleet.sql("alter system set synchronous_standby_names = '*'")
    fleet.sql("select pg_reload_conf()")
    eventually(lambda: fleet.sql("select 1 from pg_stat_replication where sync_state = 'sync'"))
    fleet.await_ready()
    command = scope.run(GATED, background=True)
    await_start(fleet, scope)

    primary.stop(signal.SIGKILL)
    fleet.enter_context(fleet.network.cut(fleet.servers[1].host.address, primary.host.address))
    assert sql(standby.url, "select pg_promote(true, 120) as done")[0]["done"]
    fleet.database = standby
    fleet.await_ready()
    open_gate(fleet, scope, server=1)
    assert scope.wait(command)["stdout"] == "before\nafter\n"
    assert fleet.client().scope().sh("echo new") == "new\n"


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("'as_of'", "'asof'", "not found: as_of"),
        ("b.admissions,", "b.admissions::text,", "Expected integer, got string"),
    ],
)
def test_a_malformed_admission_fails_the_call_and_is_logged(fleet, scope, right, wrong, cause):
    routines = [
        fleet.sql("select pg_get_functiondef(%s::regproc) as text", name)[0]["text"]
        for name in ("paddock.sandbox_admit", "paddock.call_warm")
    ]
    assert all(right in routine for routine in routines)
    fleet.sql(";".join(routines).replace(right, wrong))
    try:
        problem(scope.client.post(f"{scope.path}/commands", json={"command": "touch ran"}), 500, "internal")
        problem(scope.client.post(f"{scope.path}/files/stat", json={"path": "/"}), 500, "internal")
    finally:
        fleet.sql(";".join(routines))
    assert cause in fleet.servers[0].log.read_text()
    eventually(
        lambda: fleet.sql("select 1 from paddock.commands where scope_id = %s and state = 'failed'", scope.id)
    )
    assert scope.sh("test -e ran || echo absent") == "absent\n"


def test_a_statement_that_times_out_is_not_an_outage(fleet, scope):
    [login] = fleet.sql(
        "select setrole::regrole::text as name, current_database() as database"
        " from pg_db_role_setting where 'statement_timeout=25s' = any (setconfig)"
    )
    limit = "alter role {name} in database {database} set statement_timeout = '%s'".format(**login)
    fleet.sql(limit % "1s")
    with fleet.servers[0].changed(), psycopg.connect(fleet.database.url) as holder:
        fleet.await_ready()
        fleet.sql(limit % "25s")
        holder.execute("select from paddock.scopes where id = %s for update", [scope.id])
        problem(scope.patch(json={"metadata": {"late": True}}), 503, "database_timeout")
        assert expect(scope.get())["metadata"] == {}
