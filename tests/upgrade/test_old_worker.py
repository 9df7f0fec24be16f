"""The release's worker and guest beside today's server and worker. Here the servers are upgraded first."""

import pytest

import sandboxes
from harness import BUILD, Postgres, eventually, expect, problem
from host import Host
from running import Narrator


@pytest.fixture
def own_host(release):
    with Postgres() as cluster, Host(release, cluster.database()) as host:
        yield host


def await_stop(host, scope):
    eventually(lambda: not sandboxes.folder(host, scope).exists())


def test_an_old_worker_waits_and_an_old_guest_is_replaced_when_idle(own_host):
    host, tenant = own_host, own_host.tenant("acme")
    idle, ending = tenant.scope(), Narrator(host, tenant, "true")
    lasting = Narrator(host, tenant, "cat", open_stdin=True)
    idle.sh("echo kept >file")
    for narrator in ending, lasting:
        narrator.cue("before")

    host.install(BUILD)
    host.paddock("migrate")
    host.stop("server")
    host.start_server()
    host.await_worker()
    (worker,) = expect(host.operator.get("/v1/workers"))["items"]
    assert (worker["state"], worker["protocol"]) == ("up", 1) and worker["protocol_mismatch"]
    assert "versions differ" in host.log("server")
    refusal = problem(idle.post("/commands", json={"command": "touch ran"}), 503, "worker_unavailable")
    assert "version" in refusal["detail"]
    ending.cue("while they differ")
    ending.end()
    ending.await_exit()
    assert expect(tenant.get(ending.path))["state"] == "running"

    host.stop("worker")
    host.start_worker()
    record = ending.scope.wait(ending.command)
    assert (record["state"], record["exit_code"], record["stdout"]) == ("exited", 3, ending.stdout)
    eventually(lambda: not expect(host.operator.get("/v1/workers"))["items"][0]["protocol_mismatch"])
    await_stop(host, idle)
    assert idle.sh("ls; cat file") == "file\nkept\n" and host.has_todays_guest(idle)

    # One that is busy keeps its guest, which takes commands and file calls meanwhile.
    assert lasting.scope.sh("cat starts") == "started\n"
    assert lasting.scope.get("/files", params={"path": "/workspace/starts"}).content == b"started\n"
    lasting.cue("after")
    assert not host.has_todays_guest(lasting.scope)
    lasting.end()
    expect(tenant.post(f"{lasting.path}/stdin", params={"close": True}))
    record = lasting.scope.wait(lasting.command)
    assert (record["state"], record["exit_code"], record["stdout"]) == ("exited", 3, lasting.stdout)
    await_stop(host, lasting.scope)
    assert lasting.scope.sh("cat starts") == "started\n" and host.has_todays_guest(lasting.scope)
