"""The web server behind a fleet's pinned names. It is the witness of what got out of a sandbox."""

import contextlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.headers["Host"]
        self.server.visits.append((self.path[1:], name, time.monotonic()))
        with contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello\n")
            if self.path == "/hold":
                self.rfile.read()
        self.server.ended.append(name)


class Origin(ThreadingHTTPServer):
    """`visits` has (path, name, time). A request for /hold lasts until the other side closes."""

    def __init__(self):
        super().__init__(("", 0), Handler)
        self.port, self.visits, self.ended = self.server_address[1], [], []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_bind(self):
        """Without the look-up of its own name."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def handle_error(self, request, address):
        """Faults break connections."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
