"""A service that takes webhooks."""

import http.server
import json
import socketserver
import threading
from collections import defaultdict
from typing import NamedTuple

from harness import expect
from origins import Background


class Post(NamedTuple):
    headers: dict[str, str]
    body: bytes

    @property
    def event(self):
        return json.loads(self.body)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answers = self.server.answers[self.path]
        answer = answers.pop(0) if answers else 204
        self.server.posts[self.path].append(Post(dict(self.headers), body))
        if isinstance(answer, threading.Event):
            answer.wait(120)
            answer = 204
        self.send_response(answer)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(Background, socketserver.TCPServer):
    """`answers` has each path's next statuses, and after those it gives 204. An Event holds its answer back."""

    def __init__(self, address=("127.0.0.1", 0), tls=None):
        self.answers, self.posts, self.tls = defaultdict(list), defaultdict(list), tls
        super().__init__(address, Handler)

    def finish_request(self, request, client_address):
        with self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
            super().finish_request(connection, client_address)

    def names(self, path):
        return [post.event["data"]["name"] for post in self.posts[path]]


def subscribe(tenant, url, types=("role.*",)):
    return expect(tenant.post("/v1/webhooks", json={"url": url, "types": types}), 201)


def announce(tenant, *names):
    """Causes an event for each name."""
    for name in names:
        expect(tenant.put(f"/v1/roles/{name}", json={"allow": []}))


def attempts(tenant, webhook):
    """Oldest first."""
    return expect(tenant.get(f"/v1/webhooks/{webhook['id']}/deliveries"))["items"][::-1]
