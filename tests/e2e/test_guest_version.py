"""A sandbox whose guest is of another version finishes its commands, and is restarted when it is next idle."""

from concurrent.futures import ThreadPoolExecutor

import sandboxes
from fake_guest import VERSION, FakeGuest, await_hang_up, ending, frame, output, receive
from harness import expect, problem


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


def test_a_command_that_waits_gets_the_new_guest(stack, tenant):
    old = FakeGuest(stack, tenant)
    stack.kill("worker")
    waiting = old.scope.run(["cat", "file"], background=True)

    await_hang_up(old.dial(version=VERSION - 1, commands=[]))
    record = old.scope.wait(waiting)
    assert (record["state"], record["stdout"]) == ("exited", "kept\n")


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
