"""A guest that has been taken over harms its own sandbox, and nothing else."""

import struct

import pytest

from fake_guest import CAP, FakeGuest, await_hang_up, ending, output
from harness import eventually, expect

LIES = {
    "not JSON": lambda own, other: struct.pack(">II", 3, 0) + b"}{!",
    "a huge frame": lambda own, other: struct.pack(">II", 0xFFFFFFFF, 0xFFFFFFFF),
    "another scope's command": lambda own, other: ending(other),
    "a replayed event": lambda own, other: output(own) + output(own),
    "an unknown stream": lambda own, other: output(own, stream="stdout'; --"),
    "a state that is the worker's to give": lambda own, other: ending(own, state="lost"),
    "an exit code out of range": lambda own, other: ending(own, exit_code=1 << 40),
    "output past the cap": lambda own, other: output(own, 1, bytes(65536)) + output(own, 2, bytes(CAP + 1)),
}


@pytest.fixture
def honest(new_tenant):
    """Another tenant's command, which must come to no harm."""
    scope = new_tenant().scope()
    command = scope.run(["cat"], open_stdin=True, background=True)
    scope.sh("true")
    yield command["id"]
    expect(scope.client.post(f"/v1/commands/{command['id']}/stdin", content=b"ok", params={"close": True}))
    record = scope.wait(command)
    assert (record["state"], record["exit_code"], record["stdout"]) == ("exited", 0, "ok")


def test_a_lying_guest(stack, tenant, honest):
    liars = {name: FakeGuest(stack, tenant) for name in LIES}
    subtle = FakeGuest(stack, tenant)
    stack.kill("worker")

    await_hang_up(subtle.dial(token=liars["not JSON"].record["token"]))
    await_hang_up(subtle.dial(token=None))
    await_hang_up(subtle.dial(type="stream", call=1))
    with subtle.take_over(honest) as connection:
        connection.sendall(output(honest) + ending(honest, seq=2, exit_code=66))
        connection.sendall(ending(subtle.command["id"], state="failed", error="é" * 5000 + "\0\n"))
        record = subtle.scope.wait(subtle.command)
        assert (record["state"], record["exit_code"]) == ("failed", 125)
        assert record["error"].startswith("ééé") and len(record["error"]) < 600
        await_hang_up(subtle.take_over())

    for name, liar in liars.items():
        connection = liar.take_over()
        connection.sendall(LIES[name](liar.command["id"], honest))
        await_hang_up(connection)
        assert liar.scope.wait(liar.command)["state"] == "lost", name
    assert eventually(lambda: liar.scope.sh("cat file")) == "kept\n"
