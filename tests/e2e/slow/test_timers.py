"""Holds that outlast the worker's timers of 10 s. Nothing dies, so nothing may be lost."""

import collections
import contextlib
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

import gates
import sandboxes
from harness import Client, Scope, eventually, expect, problem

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


class SlowWay(BaseHTTPRequestHandler):
    """Stands between servers and the worker, and holds a command that names a `held-` file until it is let go."""

    def do_POST(self):
        way, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        name = re.search(rb"held-\w+|$", body)[0].decode()
        if name:
            way.let_go[name].wait(120)
        worker = re.findall(r"listening on (http://[\d.:]+)", way.stack.log("worker"))[-1]
        with contextlib.suppress(OSError, httpx.TransportError):
            answer = httpx.post(worker + self.path, content=body, headers=dict(self.headers), trust_env=False)
            way.delivered.add(name)
            self.send_response(answer.status_code)
            self.send_header("Paddock-Protocol", answer.headers["Paddock-Protocol"])
            self.end_headers()
            self.wfile.write(answer.content)

    def log_message(self, *_):
        pass


def test_a_slow_dispatch_runs_or_is_certain_never_to(new_stack):
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowWay) as way, ThreadPoolExecutor() as pool:
        way.let_go, way.delivered = collections.defaultdict(threading.Event), set()
        threading.Thread(target=way.serve_forever, daemon=True).start()
        way.stack = stack = new_stack()
        stack.sql(
            f"""create function paddock.detour() returns trigger language plpgsql as $$ begin
                    new.url := 'http://127.0.0.1:{way.server_port}'; return new;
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
        way.shutdown()
