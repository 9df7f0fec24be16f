"""A server that alone has lost the database cannot hear of a revocation, so it keeps nothing open for long."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from harness import Client, Scope, eventually, expect, problem
from previewing import PORT, Visitor, has_ended, make_preview, start_app
from proxy_client import dial


@contextlib.contextmanager
def server_to_cut_off(stack):
    """Gives a server with a login of its own, and a function that shuts that login out."""
    url = stack.server_env()["PADDOCK_DATABASE_URL"]
    user = conninfo_to_dict(url)["user"]
    stack.sql(f"""create role doomed login password 'doomed' in role "{user}" """)
    env = {"PADDOCK_DATABASE_URL": make_conninfo(url, user="doomed", password="doomed")}

    def cut_off():
        stack.sql("alter role doomed nologin")
        stack.sql("select pg_terminate_backend(pid) from pg_stat_activity where usename = 'doomed'")

    with stack.second_server(env=env) as server:
        yield server, cut_off


def end_of(connection):
    connection.settimeout(180)
    assert has_ended(connection)
    return time.monotonic()


def test_its_connections_outlast_a_short_outage_and_no_long_one(stack, tenant, debian):
    app = start_app(tenant.scope(image=debian))
    expect(app.get("/services/app", params={"wait": 60}))
    app.sh("truncate -s 1G large")
    with server_to_cut_off(stack) as (server, cut_off):
        there = Scope(Client(server.url, tenant.key), app.record)
        visitor = Visitor(make_preview(app)["url"], server.url)
        link = expect(there.post("/links", json={"path": "/workspace/large"}))["url"]
        with httpx.stream("GET", link, trust_env=False, timeout=180) as download:
            assert download.status_code == 200
            connections = visitor.upgrade()[0], dial(there, PORT)
            for _ in range(32):  # a second each, so the database confirms them all twice
                stack.await_sync()
            cut_at = time.monotonic()
            cut_off()
            problem(there.get(f"/ports/{PORT}"), 503, "database_unavailable")
            eventually(lambda: visitor.get("/").status_code == 503)
            with ThreadPoolExecutor() as pool:
                # A minute from the last confirmation, which came within 15 s before the cut.
                assert min(pool.map(end_of, connections)) > cut_at + 40
            with pytest.raises(httpx.TransportError):
                for _ in download.iter_raw():
                    pass
