"""A sandbox whose guest is of another version finishes its commands, and is restarted when it is next idle."""

from concurrent.futures import ThreadPoolExecutor

import sandboxes
from fake_guest import VERSION, FakeGuest, await_hang_up, ending, frame, output, receive
from harness import eventually, expect, problem


def acknowledged(connection, event):
    connection.sendall(event)
    assert receive(connection)["op"] == "ack"


def test_an_older_guest_works_until_it_is_idle(stack, tenant):
    old, current = FakeGuest(stack, tenant), tenant.scope()
    current.sh("true")
    current_pid = sandboxes.record(stack, current)["pid"]
    stack.kill("worker")
    connection = old.take_over(version=VERSION - 1)

    # While one command runs, it is handed the next, and stays when that has ended.
    second = old.scope.run(["true"], background=True)
    assert receive(connection)["id"] == second["id"]
    acknowledged(connection, ending(second["id"]))
    acknowledged(connection, output(old.command["id"], data=b"still here"))
    acknowledged(connection, ending(old.command["id"], seq=2, exit_code=7))

    await_hang_up(connection)
    record = old.scope.wait(old.command)
    assert (record["state"], record["exit_code"], record["stdout"]) == ("exited", 7, "still here")
    assert old.scope.sh("cat file") == "kept\n"
    assert sandboxes.record(stack, old.scope)["pid"] != old.record["pid"]

    current.sh("true")
    assert sandboxes.record(stack, current)["pid"] == current_pid


def test_a_lease_keeps_an_older_guest(stack, tenant):
    old = FakeGuest(stack, tenant)
    stack.kill("worker")
    connection = old.take_over(version=VERSION - 1)
    expect(old.scope.put("/lease"))
    acknowledged(connection, ending(old.command["id"]))
    for _ in range(2):
        stack.await_sync()
    assert expect(old.scope.get())["sandbox"]["state"] == "running"

    expect(old.scope.delete("/lease"))
    await_hang_up(connection)

    def stops():
        events = expect(tenant.get("/v1/events"))["items"]
        return [event["data"] for event in events if event["type"] == "sandbox.stopped"]

    assert eventually(stops) == [{"id": old.scope.id, "died": False}]


def test_an_older_guest_is_not_sent_a_repeat(stack, tenant):
    old = FakeGuest(stack, tenant)
    stack.kill("worker")
    connection = old.take_over(version=VERSION - 1)
    request = {"url": f"/v1/commands/{old.command['id']}/stdin", "headers": {"Idempotency-Key": "once"}}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(tenant.post, **request)
        order = receive(connection)
        problem(tenant.post(**request), 409, "outcome_unknown")
        connection.sendall(frame({"type": "reply", "call": order["call"], "pid": 2}))
        expect(first.result(), 204)
    expect(tenant.post(**request), 204)
