"""The container image and the shipped manifests, on a real kubelet. `make test-kube` runs it."""

import contextlib
import itertools
import json
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest
from cluster import PATIENCE, Cluster
from deployment import PREVIEWS, Deployment

from chaos.network import ROUTER
from chaos.origin import Origin
from harness import Scope, expect

CONTENT = random.Random(1).randbytes(1 << 20)


@pytest.fixture(scope="module")
def paddock():
    with Cluster() as cluster:
        paddock = Deployment(cluster)
        try:
            paddock.install()
            yield paddock
        finally:
            with contextlib.suppress(AssertionError):
                paddock.keep_logs()


@pytest.fixture
def tenant(paddock):
    with paddock.through_ingress(paddock.key) as client:
        yield client


@pytest.fixture
def scope(tenant):
    scope = tenant.scope()
    yield scope
    expect(scope.delete())


def test_only_the_worker_falls_short_of_the_restricted_profile(paddock):
    label = "pod-security.kubernetes.io/enforce=restricted"
    with pytest.raises(AssertionError) as warned:
        paddock.kubectl(
            "label", "--dry-run=server", "--warnings-as-errors", "--overwrite", "namespace", "paddock", label
        )
    assert re.findall(r"^Warning: (paddock-[a-z]+)", str(warned.value), re.M) == ["paddock-worker"]


def test_the_node_has_enrolled_itself_and_runs_a_command_within_its_limits(paddock, tenant):
    [worker] = paddock.workers()
    assert worker["name"] == "node-1" and worker["enrolment_token_id"] and worker["certificate_sha256"]
    scope = tenant.scope(limits={"memory_mb": 64})
    assert scope.sh("echo hello") == "hello\n"
    assert scope.run("dd if=/dev/zero of=/dev/null bs=200M count=1")["oom_killed"]
    assert "paddock_workers_wanted 1\n" in paddock.operator.get("/metrics").text
    expect(scope.delete())


def test_the_worker_raises_its_nodes_total_of_terminals(paddock):
    total = paddock.kubectl("exec", "daemonset/paddock-worker", "--", "cat", "/proc/sys/kernel/pty/max")
    assert total == "1048576\n"


def test_a_connection_waits_for_its_approval(paddock, tenant, scope):
    with Origin() as origin:
        expect(
            paddock.operator.post(
                "/v1/pins", json={"host": "origin.test", "address": ROUTER, "port": origin.port}
            ),
            201,
        )
        command = scope.run("wget -qO- http://origin.test/page", background=True, timeout_seconds=900)
        [approval] = paddock.cluster.wait(
            lambda: expect(tenant.get("/v1/approvals", params={"state": "pending"}))["items"]
        )
        assert approval["host"] == "origin.test" and origin.visits == []
        expect(tenant.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": "allow_temporary"}))
        assert scope.wait(command)["stdout"] == "hello\n"


def test_a_preview_opens_under_the_wildcard(paddock, scope):
    scope.sh("echo shown >index.html")
    expect(scope.put("/services/web", json={"command": "httpd -f -p 8000", "port": 8000}))
    url = urlsplit(expect(scope.post("/previews", json={"port": 8000}), 201)["url"])
    assert url.scheme == "https" and url.netloc.endswith(f".{PREVIEWS}")
    with paddock.through_ingress(None, url.netloc) as visitor:
        visitor.event_hooks["response"].clear()  # the app's answers are not the API's
        assert visitor.get("/").status_code == 401
        token = {"Paddock-Preview-Token": url.query.removeprefix("paddock_token=")}
        assert visitor.get("/", headers=token).text == "shown\n"


def test_the_budget_lets_only_one_server_be_evicted(paddock):
    def evict(pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        paddock.kubectl(
            "create",
            f"--raw=/api/v1/namespaces/paddock/pods/{pod}/eviction",
            "--filename=-",
            text=json.dumps(eviction),
        )

    first, second = paddock.pods("server")
    paddock.kubectl("cordon", "node-1")  # so that no replacement becomes ready
    evict(first)
    with pytest.raises(AssertionError, match="disruption budget"):
        evict(second)
    paddock.kubectl("uncordon", "node-1")
    paddock.await_servers()
    paddock.cluster.wait(lambda: first not in paddock.pods("server"))


def test_the_servers_roll_with_no_failed_request(paddock, scope):
    """No client repeats a request. They use the Service, on a kept connection and on new ones, and the Ingress."""
    over = threading.Event()

    def work(name, client):
        own, failures = Scope(client, scope.record), []
        for count in itertools.count(1):
            try:
                assert own.sh(f"echo {count} >>{name}; wc -l <{name}", timeout_seconds=900) == f"{count}\n"
                assert expect(own.get())["id"] == scope.id
            except (AssertionError, httpx.TransportError) as failure:
                failures.append(f"{time.strftime('%X')} {name} {count}: {failure!r}")
            if over.wait(0.1):
                return 2 * count, failures

    clients = {
        "kept": paddock.through_service(paddock.key),
        "new": paddock.through_service(paddock.key),
        "ingress": scope.client,
    }
    clients["new"].headers["Connection"] = "close"
    long_command = scope.run(
        "until [ -e go ]; do sleep 5; done; echo whole", background=True, timeout_seconds=PATIENCE
    )
    old = paddock.pods("server")
    with ThreadPoolExecutor() as pool:
        working = {name: pool.submit(work, name, client) for name, client in clients.items()}
        try:
            paddock.kubectl("rollout", "restart", "deployment/paddock-server")
            paddock.await_servers()
            paddock.cluster.wait(lambda: not old & paddock.pods("server"))
        finally:
            over.set()
    counts = {name: each.result()[0] for name, each in working.items()}
    print(f"requests during the roll: {counts}")
    assert [failure for each in working.values() for failure in each.result()[1]] == []
    assert min(counts.values()) > 2
    scope.sh("touch go")
    assert scope.wait(long_command)["stdout"] == "whole\n"


def write_and_keep_writing(scope):
    """Leaves it with changes that no checkpoint has, and with a process that could make more."""
    expect(scope.put("/services/busy", json={"command": "while :; do date >>ticks; sleep 5; done"}))
    expect(scope.put("/files", params={"path": "/workspace/data"}, content=CONTENT))
    scope.sh("echo home >~/file; echo tmp >/tmp/file")
    assert not (expect(scope.get())["checkpoint"] or {}).get("current")


def assert_whole(tenant, scope):
    download = scope.get("/files", params={"path": "/workspace/data"})
    expect(download, 200)
    assert download.content == CONTENT
    assert scope.sh("cat ~/file /tmp/file") == "home\ntmp\n"
    events = {event["type"] for event in expect(tenant.get("/v1/events", params={"limit": 1000}))["items"]}
    assert not events & {"scope.unavailable", "scope.recovered", "scope.writes_lost"}


def test_a_workers_pod_is_replaced_with_no_file_lost(paddock, tenant, scope):
    write_and_keep_writing(scope)
    before, [pod] = paddock.await_worker(), paddock.pods("worker")
    paddock.kubectl("delete", "pod", pod)
    assert expect(scope.get())["checkpoint"]["current"]
    after = paddock.await_worker()
    assert (after["id"], after["certificate_sha256"]) == (before["id"], before["certificate_sha256"])
    assert after["url"] != before["url"]
    assert_whole(tenant, scope)


def test_a_crash_of_the_worker_loses_commands_but_no_file(paddock, tenant, scope):
    write_and_keep_writing(scope)
    command = scope.run("sleep 1000", background=True, timeout_seconds=PATIENCE)
    [pod] = paddock.pods("worker")
    with contextlib.suppress(AssertionError):  # it may end with the container
        paddock.kubectl(
            "exec", pod, "--", "sh", "-c", "read -r worker _ </proc/1/task/1/children; kill -9 $worker"
        )
    restarted = "--for=jsonpath={.status.containerStatuses[0].restartCount}=1"
    paddock.kubectl("wait", restarted, f"pod/{pod}", f"--timeout={PATIENCE}s")
    assert paddock.cluster.wait(lambda: scope.wait(command))["state"] == "lost"
    assert_whole(tenant, scope)


def test_a_new_node_takes_over_with_no_file_lost(paddock, tenant, scope):
    """The node stands in for a new one: all that the worker kept there is erased."""
    write_and_keep_writing(scope)
    before = paddock.await_worker()
    paddock.kubectl("label", "node", "node-1", "paddock/worker-")
    paddock.cluster.wait(lambda: not paddock.pods("worker"))
    container = {
        "name": "erase",
        "image": "localhost/paddock:test",
        "args": ["rm", "-r", "/node/worker"],
        "securityContext": {"runAsUser": 0},
        "volumeMounts": [{"name": "node", "mountPath": "/node"}],
    }
    spec = {
        "nodeName": "node-1",
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": [{"name": "node", "hostPath": {"path": "/var/lib/paddock"}}],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "erase"}, "spec": spec}
    paddock.kubectl("create", "--filename=-", text=json.dumps(pod))
    paddock.kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/erase", f"--timeout={PATIENCE}s")
    paddock.kubectl("label", "node", "node-1", "paddock/worker=true")
    assert paddock.await_worker()["id"] != before["id"]
    assert_whole(tenant, scope)
    assert "paddock_workers_down 0\n" in paddock.operator.get("/metrics").text
