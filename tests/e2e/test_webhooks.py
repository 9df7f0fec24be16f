"""Webhooks: what is sent, in what order, and where to."""

import tempfile
import threading
from pathlib import Path

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from fleet import announced
from harness import eventually, expect, problem
from origins import Dns, make_tls
from receiver import Receiver, announce, attempts, subscribe


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def folder():
    """One that the server's user can read."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def secure(folder):
    with Receiver(tls=make_tls(folder, "secure.test")[0]) as server:
        yield server


@pytest.fixture(scope="module")
def stack(module_stack, receiver, secure, folder):
    with Dns() as dns:
        dns.zone["inside.test"] = ["127.0.0.1"]
        yield module_stack(
            *receiver.pins("hook.test"),
            *secure.pins("secure.test", "impostor.test"),
            f"--server-flag=--webhook-ca-file={folder}/certificate.pem",
            env={"PADDOCK_NAMESERVERS": f"127.0.0.1:{dns.port}"},
        )


def test_a_card_is_signed_and_a_bot_says_for_whom_it_decides(stack, tenant, secure):
    hook = subscribe(tenant, " HTTPS://Secure.Test./cards?token=t#part ", [" Approval.* "])
    assert (hook["url"], hook["types"]) == ("https://secure.test/cards?token=t", ["approval.*"])
    command = "wget -q -O- http://asked.test # ü"
    tenant.scope(subject="ann", network={"hold_seconds": 0}).run(command)
    [post] = eventually(lambda: secure.posts["/cards?token=t"])
    card = Webhook(hook["secret"]).verify(post.body, post.headers)
    assert card in expect(tenant.get("/v1/events"))["items"] and card["id"] == post.headers["webhook-id"]
    assert (card["type"], card["data"]["command"], card["data"]["host"]) == (
        "approval.created",
        command,
        "asked.test",
    )
    with pytest.raises(WebhookVerificationError):
        Webhook(subscribe(tenant, "http://hook.test/other")["secret"]).verify(post.body, post.headers)

    bot = tenant.with_key(role="approver", name="bot")
    decision = {"decision": "deny", "on_behalf_of": "Maria"}
    decided = expect(bot.post(f"/v1/approvals/{card['data']['id']}/decision", json=decision))
    assert (decided["decided_by"], decided["on_behalf_of"]) == ("bot", "Maria")
    assert eventually(lambda: secure.posts["/cards?token=t"][1:])[0].event["data"]["on_behalf_of"] == "Maria"
    assert "on behalf of Maria" in tenant.get("/v1/audit").text

    shown = tenant.get("/v1/webhooks").text + str(stack.sql("select w::text from paddock.webhooks w"))
    assert hook["secret"].removeprefix("whsec_") not in shown + stack.log("server")
    assert "token=t" not in tenant.get("/v1/events").text
    assert "webhook." not in tenant.with_key(role="viewer").get("/v1/events").text


def test_events_keep_their_order_through_failures_and_no_redirect_is_followed(tenant, receiver):
    announce(tenant, "before")
    receiver.answers["/order"] = [200, 500, 307]
    hook = subscribe(tenant, "http://hook.test/order")
    announce(tenant, "a", "b", "c")
    eventually(lambda: len(attempts(tenant, hook)) == 5)
    assert receiver.names("/order") == ["a", "b", "b", "b", "c"] and not receiver.posts["/elsewhere"]
    assert [(each["attempt"], each["status"], each["error"]) for each in attempts(tenant, hook)] == [
        (1, 200, None),
        (1, 500, "bad_status"),
        (2, 307, "redirect"),
        (3, 204, None),
        (1, 204, None),
    ]
    assert len({post.headers["webhook-id"] for post in receiver.posts["/order"]}) == 3


def test_endpoints_that_hang_delay_no_other(new_tenant, receiver):
    slow, other, release = new_tenant(), new_tenant(), threading.Event()
    receiver.answers["/hangs"] = [release] * 1000
    for _ in range(15):
        subscribe(slow, "http://hook.test/hangs")
    subscribe(slow, "http://hook.test/own")
    subscribe(other, "http://hook.test/theirs")
    problem(slow.post("/v1/webhooks", json={"url": "http://hook.test/"}), 429, "quota_exceeded")
    announce(slow, "a")
    eventually(lambda: len(receiver.posts["/hangs"]) >= 15)
    announce(slow, "b")
    announce(other, "c")
    eventually(lambda: receiver.names("/own") == ["a", "b"] and receiver.names("/theirs") == ["c"])
    assert set(receiver.names("/hangs")) == {"a"}
    release.set()
    eventually(lambda: receiver.names("/hangs").count("b") >= 15)


def test_a_dead_endpoint_is_disabled_with_an_event_and_goes_on_when_enabled(stack, tenant, receiver):
    receiver.answers |= {"/dead": [503] * 1000, "/gone": [410]}
    dead, gone = subscribe(tenant, "http://hook.test/dead"), subscribe(tenant, "http://hook.test/gone")
    announce(tenant, "a", "b")
    eventually(lambda: attempts(tenant, dead))
    stack.sql(
        "update paddock.webhooks set failing_since = now() - interval '3 days' where id = %s", dead["id"]
    )
    eventually(lambda: len(announced(tenant, "webhook.disabled")) == 2)
    reasons = {data["id"]: data["disabled_reason"] for data in announced(tenant, "webhook.disabled")}
    assert reasons == {dead["id"]: "failing", gone["id"]: "gone"}
    announce(tenant, "c")
    assert expect(tenant.patch(f"/v1/webhooks/{gone['id']}", json={"enabled": True}))["enabled"]
    eventually(lambda: receiver.names("/gone") == ["a", "a", "b", "c"])
    assert set(receiver.names("/dead")) == {"a"}


def test_failures_are_forgotten_with_the_event_that_is_no_longer_wanted(stack, tenant, receiver):
    receiver.answers["/picky"] = [400] * 1000
    hook = subscribe(tenant, "http://hook.test/picky")
    announce(tenant, "a")
    state = "select failures, failing_since from paddock.webhooks where id = %s"
    eventually(lambda: stack.sql(state, hook["id"])[0]["failing_since"])
    expect(tenant.patch(f"/v1/webhooks/{hook['id']}", json={"types": ["approval.*"]}))
    eventually(lambda: stack.sql(state, hook["id"]) == [{"failures": 0, "failing_since": None}])


def test_a_webhook_gets_its_keys_expiry_and_survives_its_revocation(stack, tenant, receiver):
    maker = tenant.with_key(role="admin", expires_at="2999-01-01T00:00:00Z")
    hook = subscribe(maker, "http://hook.test/expiring")
    path = f"/v1/webhooks/{hook['id']}"
    assert hook["expires_at"].startswith("2999")
    assert expect(maker.patch(path, json={"enabled": True}))["expires_at"] == hook["expires_at"]
    expect(tenant.delete(f"/v1/keys/{maker.key_id}"))
    announce(tenant, "a")
    eventually(lambda: attempts(tenant, hook))
    stack.sql("update paddock.webhooks set expires_at = created_at where id = %s", hook["id"])
    announce(tenant, "b")
    [disabled] = eventually(lambda: announced(tenant, "webhook.disabled"))
    assert (disabled["disabled_reason"], receiver.names("/expiring")) == ("expired", ["a"])
    assert expect(tenant.patch(path, json={"enabled": True}))["expires_at"] is None
    eventually(lambda: receiver.names("/expiring") == ["a", "b"])


def test_only_a_pin_leads_to_a_private_address(stack, new_tenant, receiver, secure):
    tenant, favoured = new_tenant(), new_tenant()
    pin = {"host": "inside.test", "address": "127.0.0.1", "tenants": [favoured.name]}
    pin = expect(stack.operator.post("/v1/pins", json=pin))
    pinned = subscribe(favoured, f"http://inside.test:{receiver.port}/pinned")
    announce(favoured, "a")
    eventually(lambda: receiver.names("/pinned") == ["a"])  # and its connection is kept

    expected = {
        f"http://inside.test:{receiver.port}/refused": "private_address",
        f"http://localhost:{receiver.port}/refused": "private_address",
        "http://nowhere.test/refused": "name_not_found",
        "https://impostor.test/refused": "tls_failed",
    }
    hooks = [subscribe(tenant, url) for url in expected]
    announce(tenant, "a")
    assert {
        hook["url"]: eventually(lambda hook=hook: attempts(tenant, hook))[0]["error"] for hook in hooks
    } == expected
    assert not receiver.posts["/refused"] and not secure.posts["/refused"]

    expect(stack.operator.delete(f"/v1/pins/{pin['id']}"))
    announce(favoured, "b")
    assert eventually(lambda: attempts(favoured, pinned)[1:])[0]["error"] == "private_address"


def test_bad_input_is_refused_with_its_cause(tenant, receiver):
    for url, cause in {
        "hook.test/path": "https://HOST",
        "ftp://hook.test/": "https://HOST",
        "http://hook.test/a\r\nHost: b": "no spaces",
        "http://me:secret@hook.test/": "no user",
        f"http://127.0.0.1:{receiver.port}/": "IP address",
        f"http://0x7f.1:{receiver.port}/": "IP address",
        f"http://[::1]:{receiver.port}/": "IP address",
    }.items():
        assert (
            cause in problem(tenant.post("/v1/webhooks", json={"url": url}), 400, "invalid_request")["detail"]
        ), url
    for types in [], ["approval"], ["*.created"]:
        problem(
            tenant.post("/v1/webhooks", json={"url": "http://hook.test", "types": types}),
            400,
            "invalid_request",
        )
