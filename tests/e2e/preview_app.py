"""A web app that tests run in a sandbox: `python3 preview_app.py PORT [SECONDS BEFORE IT LISTENS]`."""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

released = threading.Event()


class App(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def pieces(self):
        if "Transfer-Encoding" not in self.headers:
            left = int(self.headers.get("Content-Length", 0))
            while left and (piece := self.rfile.read1(min(left, 65536))):
                left -= len(piece)
                yield piece
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def begin(self, status, *fields):
        self.send_response(status)
        for name, value in fields:
            self.send_header(name, value)
        self.end_headers()

    def answer(self, body, *fields, status=200):
        self.begin(status, ("Content-Length", len(body)), *fields)
        if self.command != "HEAD":
            self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def describe(self):
        seen = {"target": self.path, "headers": {name.lower(): value for name, value in self.headers.items()}}
        return json.dumps(seen | {"connection": self.client_address[1]}).encode()

    def do_GET(self):
        url = urlsplit(self.path)
        query = parse_qsl(url.query)
        if "Upgrade" in self.headers:
            self.begin(101, ("Connection", "Upgrade"), ("Upgrade", self.headers["Upgrade"]))
            self.wfile.write(self.describe() + b"\n")
            while piece := self.rfile.read1():
                self.wfile.write(piece)
            self.close_connection = True
        elif url.path == "/echo":
            self.answer(b"".join(self.pieces()))
        elif url.path == "/echo-as-it-comes":
            self.begin(200, ("Transfer-Encoding", "chunked"))
            for piece in self.pieces():
                self.chunk(piece)
            self.chunk(b"")
        elif url.path == "/events":
            self.begin(200, ("Content-Type", "text/event-stream"), ("Transfer-Encoding", "chunked"))
            self.chunk(b"data: 1\n\n")
            released.wait()
            self.chunk(b"data: 2\n\n")
            self.chunk(b"")
        elif url.path == "/release":
            released.set()
            self.answer(b"")
        elif url.path == "/headers":
            self.answer(b"", *query)
        elif url.path == "/raw":
            self.wfile.write(dict(query).get("bytes", "").encode())
            self.close_connection = True
        else:
            self.answer(self.describe(), ("Content-Type", "application/json"))

    do_HEAD = do_POST = do_PUT = do_OPTIONS = do_GET

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    time.sleep(float(sys.argv[2]) if sys.argv[2:] else 0)
    ThreadingHTTPServer.request_queue_size = 256
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), App).serve_forever()
