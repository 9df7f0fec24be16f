"""Requests to one app: through a private preview, and through nginx as a reverse proxy."""

import json
import socket
import time
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from rig import BUILD, eventually, expect, free_port, output

if TYPE_CHECKING:
    from collections.abc import Callable

    from contestants import Contestants

    from harness import Scope

APP, PORT = "/workspace/app", 8000
NGINX = """daemon off; master_process off; pid {folder}/{port}.pid; error_log stderr; events {{}}
http {{
    access_log off; keepalive_requests 100000000;
    client_body_temp_path {folder}/body; proxy_temp_path {folder}/body; fastcgi_temp_path {folder}/body;
    uwsgi_temp_path {folder}/body; scgi_temp_path {folder}/body;
    upstream app {{ server 127.0.0.1:{app}; keepalive 32; keepalive_requests 100000000; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_buffers 8 64k; proxy_max_temp_file_size 0;
        }}
    }}
}}
"""


class Previews:
    def __init__(self, contestants: "Contestants") -> None:
        self.contestants, self.rig = contestants, contestants.rig
        app, self.nginx_port, self.mebibytes = free_port(), free_port(), self.rig.scaled(1024)
        self.rig.enter_context(self.rig.background([BUILD / "bench/app", str(app), str(self.mebibytes)]))
        config = NGINX.format(folder=self.rig.folder, port=self.nginx_port, app=app)
        contestants.serve(self.nginx_port, config, "/usr/sbin/nginx", "-e", "stderr")
        self.port = contestants.tenant.base_url.port

    def publish(self, scope: "Scope") -> tuple[str, str]:
        """Starts the app. Gives its preview's host, and the header that a browser would send."""
        program = (BUILD / "bench/app").read_bytes()
        expect(scope.put("/files", params={"path": APP, "mode": "755"}, content=program))
        expect(scope.put("/services/app", json={"command": f"{APP} {PORT} {self.mebibytes}", "port": PORT}))
        expect(scope.get("/services/app", params={"wait": 60}))
        url = urlsplit(expect(scope.post("/previews", json={"port": PORT, "expires_seconds": 86400}))["url"])
        return url.netloc, f"Cookie: paddock_preview={url.query.partition('=')[2]}"

    def fetch(
        self, port: int, host: str, header: str, name: str, connections: int, count: int
    ) -> "Callable[[], dict]":
        argv = ["--plain", "127.0.0.1", port, host, f"/{name}", connections, self.rig.scaled(count), header]
        return lambda: json.loads(output(BUILD / "bench/kept", *argv))

    def ours(self, name: str, connections: int, count: int) -> "Callable[[], dict]":
        return self.fetch(self.port, *self.publish(self.contestants.roomy_scope()), name, connections, count)

    def nginx(self, name: str, connections: int, count: int) -> "Callable[[], dict]":
        return self.fetch(self.nginx_port, "app.test", "Cookie: a=b", name, connections, count)

    def request_ms(self, host: str, header: str) -> float:
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as connection:
            began = time.perf_counter()
            connection.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\n{header}\r\n\r\n".encode())
            answer = connection.recv(4096)
            ended = time.perf_counter()
        assert answer.startswith(b"HTTP/1.1 200"), answer
        return (ended - began) * 1000

    def sleepers(self, count: int) -> "Callable[[], dict]":
        scopes = [self.contestants.tenant.scope(idle_seconds=1) for _ in range(self.rig.scaled(count))]
        previews = [self.publish(scope) for scope in scopes]

        def await_sleep() -> None:
            eventually(lambda: all(expect(scope.get())["sandbox"]["asleep"] for scope in scopes), 120)

        def turn() -> dict:
            ms = [self.request_ms(*preview) for preview in previews]
            await_sleep()  # or the next contestant would pay for their saves
            return {"ms": ms, "per_second": 1000 * len(ms) / sum(ms)}

        await_sleep()
        return turn
