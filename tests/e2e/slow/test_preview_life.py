"""Previews and links over time and across servers: sleep, stops, expiry, offboarding, limits and settings."""

import asyncio
import contextlib
import json
import random
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import httpx
import pytest

from e2b_wire import Sandbox
from harness import Client, Scope, eventually, expect, problem, run
from paddock_sandbox import AsyncClient
from previewing import PORT, Visitor, has_ended, make_preview, signed, start_app


@pytest.fixture
def app(tenant, debian):
    return start_app(tenant.scope(image=debian, subject="alice"))


def test_a_request_wakes_a_sleeper_and_a_stranger_does_not(app):
    url = make_preview(app)["url"]
    expect(Visitor(url).get("/"))
    expect(app.patch(json={"idle_seconds": 0}))
    eventually(lambda: expect(app.get())["sandbox"]["asleep"])
    problem(Visitor(url, with_token=False).get("/"), 401, "unauthenticated")
    assert expect(app.get())["sandbox"]["asleep"]
    expect(Visitor(url).get("/"))
    assert expect(app.get("/services/app"))["restarts"] == 0


def test_requests_start_a_stopped_sandbox_and_wait_for_a_slow_service(tenant, debian):
    app = start_app(tenant.scope(image=debian), "12")  # longer than other calls wait for it
    visitor = Visitor(make_preview(app)["url"])
    expect(app.post("/stop"))
    with ThreadPoolExecutor(8) as pool:
        assert {answer.status_code for answer in pool.map(visitor.get, ["/"] * 8)} == {200}


def test_a_paused_scope_is_resumed_only_if_it_says_so(app):
    visitor = Visitor(make_preview(app)["url"])
    connection, _ = visitor.upgrade()
    expect(visitor.get("/"))
    expect(app.post("/pause", json={"keep_processes": True}))
    assert has_ended(connection)
    problem(visitor.get("/"), 409, "scope_paused")
    expect(app.post("/resume"))
    expect(visitor.get("/"))
    expect(app.patch(json={"on_expiry": "freeze", "auto_resume": True}))
    expect(app.post("/pause", json={"keep_processes": True}))
    expect(visitor.get("/"))
    assert not expect(app.get())["paused"]


def test_open_connections_end_at_the_expiry(app):
    expect(app.get("/services/app", params={"wait": 60}))
    app.sh("truncate -s 1000G large")
    link = expect(app.post("/links", json={"path": "/workspace/large", "expires_seconds": 15}))
    visitor = Visitor(make_preview(app, expires_seconds=15)["url"])
    with httpx.stream("GET", link["url"], trust_env=False, timeout=60) as download:
        assert download.status_code == 200
        assert has_ended(visitor.upgrade()[0])
        with pytest.raises(httpx.TransportError):
            for _ in download.iter_raw():
                pass
    problem(visitor.get("/"), 404, "not_found")
    assert expect(app.get("/previews"))["items"] == expect(app.get("/links"))["items"] == []


@pytest.mark.parametrize("cause", ["scope", "subject", "owner", "tenant"])
def test_they_end_with_what_they_belong_to(stack, tenant, app, cause):
    owner = expect(app.post("/owners", json={"thread_id": "sub", "kind": "subagent"}))
    maker = Scope(tenant.with_key(role="admin", owner_id=owner["id"]), app.record)
    visitor = Visitor(make_preview(maker, public=True)["url"])
    link = expect(maker.post("/links", json={"path": "/workspace/app.py"}))["url"]
    connection, _ = visitor.upgrade()
    paths = {"scope": app.path, "subject": "/v1/subjects/alice", "owner": f"{app.path}/owners/{owner['id']}"}
    expect(
        stack.operator.delete(f"/v1/tenants/{tenant.id}")
        if cause == "tenant"
        else tenant.delete(paths[cause])
    )
    problem(visitor.get("/"), 404, "not_found")
    problem(httpx.get(link, trust_env=False), 404, "not_found")
    assert has_ended(connection)
    eventually(lambda: not stack.sql("select 1 from paddock.shares where tenant_id = %s", tenant.id))


def test_any_server_serves_it_and_hears_of_its_end(stack, tenant, app):
    preview = make_preview(app)
    with stack.second_server() as server:
        visitor = Visitor(preview["url"], server.url)
        connection, _ = visitor.upgrade()
        expect(tenant.delete(f"/v1/previews/{preview['id']}"))
        assert has_ended(connection)
        problem(visitor.get("/"), 404, "not_found")
    types = [event["type"] for event in expect(tenant.get("/v1/events"))["items"]]
    assert [each for each in types if each.startswith("preview.")] == ["preview.created", "preview.deleted"]


def test_it_outlasts_its_worker_and_its_server(stack, app):
    visitor = Visitor(make_preview(app)["url"])
    for child in "worker", "server":
        expect(visitor.get("/"))
        stack.kill(child)
    expect(Visitor(f"http://{visitor.host}/?paddock_token={visitor.token}").get("/"))


def test_the_operators_settings_shape_the_urls(stack, tenant, app):
    flags = "--preview-domain= HTTPS://*.Previews.Test./", "--public-url=https://paddock.test:8443/"
    with stack.second_server(*flags) as server:
        scope = Scope(Client(server.url, tenant.key), app.record)
        url = make_preview(scope)["url"]
        assert url.startswith("https://") and ".previews.test/?paddock_token=" in url
        visitor = Visitor(url, server.url)
        [cookie] = visitor.get(f"/?paddock_token={visitor.token}").headers.get_list("Set-Cookie")
        assert "Secure; SameSite=None; Partitioned" in cookie
        link = expect(scope.post("/links", json={"path": "/workspace/a"}))
        assert link["url"].startswith("https://paddock.test:8443/links/")
    with stack.second_server(env={"PADDOCK_PREVIEW_DOMAIN": ""}) as server:
        client = Client(server.url, tenant.key)
        refused = problem(client.post(f"{app.path}/previews", json={"port": PORT}), 409, "conflict")
        assert "--preview-domain" in refused["detail"]
        made = expect(client.post("/sandboxes", json={}, headers={"X-API-Key": tenant.key}))
        assert made["domain"] == "paddock-server-needs-a-preview-domain.invalid"
    for wrong in "127.0.0.1", "a.test/path", "a.test:99999":
        ended = run("paddock-server", f"--preview-domain={wrong}", env=stack.server_env())
        assert ended.returncode == 1 and "--preview-domain must be" in ended.stderr


def test_a_sandboxs_ports_have_a_limit_of_their_own(tenant, debian):
    app = start_app(tenant.scope(image=debian))
    visitor = Visitor(make_preview(app)["url"])
    with contextlib.ExitStack() as held:
        for _ in range(512):
            held.enter_context(visitor.upgrade()[0])
        problem(visitor.get("/"), 429, "rate_limited")
        expect(app.post("/files/stat", json={"path": "/workspace"}))
    eventually(lambda: visitor.get("/").status_code == 200)


def test_visitors_who_leave_at_any_moment_leave_nothing_open(app):
    visitor, chance = Visitor(make_preview(app, public=True)["url"]), random.Random(1)
    head = f"HTTP/1.1\r\nHost: {visitor.host}\r\n"
    requests = [
        f"GET /events {head}\r\n",
        f"GET /socket {head}Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
        f"POST /echo-as-it-comes {head}Content-Length: 900000\r\n\r\n{'a' * 400_000}",
        f"POST /echo {head}Content-Length: 400000\r\n\r\n{'a' * 400_000}",
    ]
    expect(visitor.get("/"))
    for _ in range(100):
        with socket.create_connection(("127.0.0.1", visitor.base_url.port), timeout=60) as connection:
            request = chance.choice(requests)
            connection.sendall(request.encode())
            if "900000" not in request and chance.random() < 0.5:
                connection.recv(1)
    eventually(lambda: expect(app.get())["sandbox"]["state"] == "parked")


def test_a_crowd_that_takes_turns_gets_whole_answers(app):
    visitor = Visitor(make_preview(app)["url"])

    def echoes(seed):
        body = random.Random(seed).randbytes(300_000)
        return visitor.post("/echo", content=body).content == body

    with ThreadPoolExecutor(90) as pool:
        assert all(pool.map(echoes, range(270)))


def test_a_crowd_of_websockets_that_takes_turns_loses_no_byte(app):
    visitor = Visitor(make_preview(app)["url"])
    sent = [random.Random(seed).randbytes(20_000) for seed in range(150)]
    with contextlib.ExitStack() as held:
        connections = [held.enter_context(visitor.upgrade()[0]) for _ in sent]
        for _ in range(5):
            for connection, data in zip(connections, sent, strict=True):
                connection.sendall(data)
            for connection, data in zip(connections, sent, strict=True):
                with connection.makefile("rb") as echo:
                    assert echo.read(len(data)) == data


def test_false_signatures_wait_in_a_bounded_line_of_their_own(stack, tenant):
    filler = Sandbox(tenant.url, tenant.key)
    stack.sql(
        """insert into paddock.e2b_access (tenant_id, scope_id, key_id, owner_id, sealed, public)
           select tenant_id, scope_id, gen_random_uuid(), owner_id, '', false
           from paddock.e2b_access, generate_series(1, 50000) where tenant_id = %s""",
        tenant.id,
    )
    box = Sandbox(tenant.url, tenant.key)
    query = signed(box, "/etc/passwd", "read")
    false = f"GET /files?{urlencode(query | {'path': '/other'})} HTTP/1.1\r\nHost: paddock\r\n\r\n".encode()
    with contextlib.ExitStack() as flood:
        connections = select.poll()
        by_number = {}
        for _ in range(400):
            connection = flood.enter_context(socket.create_connection(("127.0.0.1", tenant.base_url.port)))
            connection.sendall(false)
            connections.register(connection, select.POLLIN)
            by_number[connection.fileno()] = connection
        eventually(
            lambda: any(
                by_number[fd].recv(12, socket.MSG_PEEK).endswith(b"429") for fd, _ in connections.poll(0)
            )
        )
        own_host = {"Host": f"49983-{box.id}.{box.record['domain']}"}
        assert "root" in box.http.get("/files", params=query, headers=own_host).text
    eventually(lambda: box.http.get("/files", params=query).status_code == 200)
    expect(tenant.delete(filler.scope_path))


@pytest.mark.parametrize("public", [True, False])
def test_an_e2b_forks_ports_are_as_public_as_its_sources(tenant, public):
    expect(tenant.patch("/v1/tenant", json={"public_ports": True}))
    box = Sandbox(tenant.url, tenant.key, network={"allowPublicTraffic": public})
    box.start("true")
    [made] = expect(box.request("POST", f"/sandboxes/{box.id}/fork", json={}), 201)
    fork = made["sandbox"]
    host = {"Host": f"9-{fork['sandboxID']}.{fork['domain']}"}
    assert box.http.get("/", headers=host).status_code == (502 if public else 403)
    with_token = host | {"E2B-Traffic-Access-Token": fork["trafficAccessToken"]}
    assert expect(box.http.get("/", headers=with_token), 502)["port"] == 9


def test_under_gvisor_the_guest_carries_the_connections(new_stack):
    stack = new_stack("--runtime=runsc")
    scope = stack.tenant().scope()
    scope.sh("head -c 5000000 /dev/zero > large")
    expect(scope.put("/services/web", json={"command": f"httpd -f -p {PORT}", "port": PORT}))
    assert Visitor(make_preview(scope)["url"]).get("/large").content == bytes(5_000_000)
    problem(Visitor(make_preview(scope, port=9)["url"]).get("/"), 502, "port_closed")


def test_the_cli_and_the_sdk_list_read_and_end_them(stack, tenant, scope):
    def cli(*words):
        ran = stack.cli(*words, key=tenant.key)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    async def end_all():
        async with AsyncClient(stack.url, tenant.key) as client:
            assert (await client.set_public_ports(True)).public_ports
            own = client.scope(scope.id)
            for kind in own.previews, own.links:
                [share] = [share async for share in kind.list()]
                assert (await kind.get(share.id)).url == share.url and share.url not in repr(share)
                await kind.delete(share.id)

    for noun, *words in (
        ("preview", "80", "--public"),
        ("link", "/workspace/a", "--method=put", "--max-bytes=5"),
    ):
        gone, kept = (
            json.loads(cli(noun, "create", *words, "--scope", scope.id, "--json")) for _ in range(2)
        )
        cli(noun, "delete", gone["id"])
        assert kept["url"] in cli(noun, "get", kept["id"])
        assert kept["id"] in cli(noun, "--scope", scope.id)
    assert len(stack.sql("select 1 from reporting.shares where tenant_id = %s", tenant.id)) == 2
    asyncio.run(end_all())
    assert not stack.sql("select 1 from reporting.shares where tenant_id = %s", tenant.id)
