"""Webhooks with several servers, across restarts, and through the CLI and the SDK."""

import json
import signal
import threading

import pytest
from standardwebhooks import Webhook

from fleet import announced
from harness import eventually, expect
from paddock_sandbox import Client
from receiver import Receiver, announce, attempts, subscribe


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def stack(module_stack, receiver):
    return module_stack(*receiver.pins("hook.test"))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_what_a_server_was_sending_when_it_ended_is_sent_again(stack, tenant, receiver, how):
    path, never = f"/restart{how.value}", threading.Event()
    receiver.answers[path] = [204, never]
    subscribe(tenant, f"http://hook.test{path}")
    announce(tenant, "a", "b", "c")
    eventually(lambda: len(receiver.posts[path]) >= 2)
    stack.kill("server", how)
    eventually(lambda: receiver.names(path) == ["a", "b", "b", "c"])
    never.set()


def test_two_servers_keep_the_order_and_send_nothing_twice(stack, tenant, receiver):
    names = [f"role{n}" for n in range(200)]
    with stack.second_server(*receiver.pins("hook.test")):
        for n in range(4):
            subscribe(tenant, f"http://hook.test/two{n}")
        announce(tenant, *names)
        eventually(lambda: all(receiver.names(f"/two{n}") == names for n in range(4)))


def test_an_endpoint_that_never_answers_times_out(tenant, receiver):
    never = threading.Event()
    receiver.answers["/silent"] = [never]
    hook = subscribe(tenant, "http://hook.test/silent")
    announce(tenant, "a")
    eventually(lambda: [each["error"] for each in attempts(tenant, hook)] == ["timed_out", None])
    never.set()


def test_events_that_were_pruned_while_it_was_disabled_are_announced(stack, tenant, receiver):
    path = f"/v1/webhooks/{subscribe(tenant, 'http://hook.test/late')['id']}"
    expect(tenant.patch(path, json={"enabled": False}))
    announce(tenant, "lost")
    assert announced(tenant, "role.updated")
    stack.sql("select paddock.feed_prune(%s, now())", tenant.id)
    announce(tenant, "kept")
    expect(tenant.patch(path, json={"enabled": True}))
    eventually(lambda: receiver.names("/late") == ["kept"])
    assert len(announced(tenant, "webhook.missed_events")) == 1


def test_the_cli_and_the_sdk(stack, tenant, receiver):
    def cli(*args):
        done = stack.cli(*args, key=tenant.key)
        assert done.returncode == 0, done.stderr
        return done.stdout

    made = json.loads(cli("webhook", "create", "http://hook.test/cli", "--type", "role.*", "--json"))
    with Client(stack.url, tenant.key) as client:
        own = client.webhooks.create("http://hook.test/sdk", types=["role.updated"])
        announce(tenant, "a")
        for path, secret in ("/cli", made["secret"]), ("/sdk", own.secret):
            [post] = eventually(lambda path=path: receiver.posts[path])
            assert Webhook(secret).verify(post.body, post.headers)["type"] == "role.updated"
        assert eventually(lambda: list(client.webhooks.deliveries(own.id)))[0].delivered
        assert "role.updated" in cli("webhook", "deliveries", own.id)
        cli("webhook", "update", own.id, "--enabled", "false")
        assert client.webhooks.get(own.id).disabled_reason == "asked"
        assert client.webhooks.update(own.id, enabled=True).enabled
        client.webhooks.delete(own.id)
        assert [each.id for each in client.webhooks.list()] == [made["id"]]
        cli("webhook", "delete", made["id"])
        assert made["id"] not in cli("webhook", "list")
