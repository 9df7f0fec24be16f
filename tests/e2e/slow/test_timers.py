"""Holds that outlast the worker's timers of 10 s. Nothing dies, so nothing may be lost."""

import collections
import contextlib
import os
import re
import signal
import socket
import socketserver
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import gates
import sandboxes
from harness import Client, Scope, eventually, expect, problem
from origins import Background
from proxy_client import read_head

MIB = 1 << 20


def test_no_clock_runs_against_a_frozen_sandbox(new_stack):
    """A guest that really does not answer is given up meanwhile, which shows that enough time has passed."""
    stack = new_stack()
    tenant, neighbour = stack.tenant(), stack.tenant()
    scope, stuck = tenant.scope(), neighbour.scope()
    scope.sh("touch file")
    bystander, cancelled = (scope.run("cat", open_stdin=True, background=True) for _ in range(2))
    hurried, endless = (
        scope.run("cat", open_stdin=True, background=True, timeout_seconds=10) for _ in range(2)
    )
    scope.sh("true")

    def finish(command):
        expect(tenant.post(f"/v1/commands/{command['id']}/stdin", content=b"ok", params={"close": True}))
        record = scope.wait(command)
        return record["state"], record["stdout"]

    with ThreadPoolExecutor() as pool:
        with gates.frozen(stack, scope, pool) as snapshot:
            pool.submit(tenant.post, f"/v1/commands/{cancelled['id']}/cancel")
            finished = pool.submit(finish, hurried)
            stuck.sh("true")
            guest = sandboxes.record(stack, stuck)["pid"]
            os.kill(guest, signal.SIGSTOP)
            ignored = stuck.run("true", background=True, timeout_seconds=1)

            large = {"command": "wc -c", "stdin": "x" * (8 * MIB), "background": True}
            waiting = [expect(scope.post("/commands", json=large)) for _ in range(31)]
            problem(scope.post("/commands", json=large), 429, "rate_limited")
            assert neighbour.scope().sh("wc -c", stdin=large["stdin"]) == f"{8 * MIB}\n"
            for command in waiting[1:]:
                expect(tenant.post(f"/v1/commands/{command['id']}/cancel"))

            assert stuck.wait(ignored)["state"] == "timed_out"
            eventually(lambda: not os.path.exists(f"/proc/{guest}/root"))
            assert sandboxes.is_frozen(stack, scope)
        expect(snapshot.result(), 201)
        assert finished.result() == ("exited", "ok")
    assert [scope.wait(each)["state"] for each in (cancelled, endless, waiting[0])] == [
        "cancelled",
        "timed_out",
        "exited",
    ]
    assert finish(bystander) == ("exited", "ok")


def read_frame(stream):
    """Empty at the stream's end."""
    sizes = stream.read(8)
    return sizes and sizes + stream.read(sum(struct.unpack(">II", sizes)))


class SlowWay(socketserver.BaseRequestHandler):
    """Stands between servers and the worker, and holds a command that names a `held-` file until it is let go.

    Each request goes on by a new link, so that it arrives though its server or the last worker has died."""

    @contextlib.contextmanager
    def link(self, opening):
        """Gives a link to the worker, and its answer to the opening."""
        port = re.findall(r"listening on http://[\d.]+:(\d+)", self.server.stack.log("worker"))[-1]
        with socket.create_connection(("127.0.0.1", int(port))) as far:
            far.sendall(opening.encode())
            yield far, read_head(far)

    def handle(self):
        way = self.server
        with contextlib.suppress(OSError), self.request.makefile("rb") as requests:
            opening = read_head(self.request)
            with self.link(opening) as (_, answer):
                self.request.sendall(answer.encode())
            while request := read_frame(requests):
                name = re.search(rb"held-\w+|$", request)[0].decode()
                if name:
                    way.let_go[name].wait(120)
                with self.link(opening) as (far, _), far.makefile("rb") as answers:
                    far.sendall(request)
                    if not (answer := read_frame(answers)):
                        return
                way.delivered.add(name)
                self.request.sendall(answer)


class Way(Background, socketserver.TCPServer):
    pass


def test_a_slow_dispatch_runs_or_is_certain_never_to(new_stack):
    with Way(("127.0.0.1", 0), SlowWay) as way, ThreadPoolExecutor() as pool:
        way.let_go, way.delivered = collections.defaultdict(threading.Event), set()
        way.stack = stack = new_stack()
        stack.sql(
            f"""create function paddock.detour() returns trigger language plpgsql as $$ begin
                    new.url := 'http://127.0.0.1:{way.port}'; return new;
                end $$;
                create trigger detour before update on paddock.workers for each row execute function paddock.detour()"""
        )
        stack.await_sync()
        scope = stack.tenant().scope()
        scope.sh("true")

        def send(to, name):
            answer = pool.submit(to.run, f"touch {name}")
            eventually(lambda: name in way.let_go)
            return answer

        def deliver(name):
            way.let_go[name].set()
            eventually(lambda: name in way.delivered)

        with stack.second_server() as server:
            elsewhere = Scope(Client(server.url, scope.client.key), scope.record)
            slow = send(scope, "held-slow")
            for name in "held-late", "held-later":
                send(elsewhere, name)
            server.stop(signal.SIGKILL)

        def given_up():
            records = expect(scope.get("/commands"))["items"][:2]
            return all(record["state"] != "running" for record in records) and records

        for record in eventually(given_up):
            assert record["state"] == "failed" and "never started" in record["error"]
        deliver("held-slow")
        assert slow.result()["exit_code"] == 0
        deliver("held-late")
        stack.kill("worker")
        eventually(lambda: scope.sh("true") == "")
        deliver("held-later")
        assert scope.sh("ls") == "held-slow\n"
