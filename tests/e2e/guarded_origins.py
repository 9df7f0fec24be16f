"""Hosts that get a secret: one that echoes, redirects, stalls and lies, and `git http-backend`."""

import base64
import gzip
import hashlib
import json
import os
import queue
import subprocess
import urllib.parse

from origins import Web, WebHandler


class FickleHandler(WebHandler):
    """The first segment of the path names what it does. `said` is the request's Authorization header."""

    def do_GET(self):
        self.server.seen.append((self.headers["Host"], f"{self.command} {self.path}", self.headers))
        self.said = (self.headers["Authorization"] or "nothing").encode()
        getattr(self, "serve_" + self.path.split("?")[0].split("/")[1], self.serve_digest)()

    do_POST = do_PUT = do_DELETE = do_HEAD = do_TRACE = do_GET

    def answer(self, body, status=200, **fields):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | fields).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def begin_chunks(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def serve_digest(self):
        self.answer(hashlib.sha256(self.read_body()).hexdigest().encode())

    def serve_echo(self):
        self.answer(b"<" + self.said + b">", X_Echo=self.said.decode())

    def serve_forms(self):
        text = self.said.decode()
        self.answer(f"{urllib.parse.quote(text, safe='')} {json.dumps(text)}".encode())

    def serve_odd(self):
        self.answer(
            f"{urllib.parse.quote(self.said.decode())} {self.said.decode().replace('+', '&#43;')}".encode()
        )

    def serve_status(self):
        self.wfile.write(b"HTTP/1.1 103 %s\r\nLink: %s\r\n\r\n" % (self.said, self.said))
        self.wfile.write(b"HTTP/1.1 200 %s\r\nTransfer-Encoding: chunked\r\n\r\n" % self.said)
        self.wfile.write(b"1;%s\r\n.\r\n0\r\nTrailer: %s\r\n\r\n" % (self.said.split()[-1], self.said))

    def serve_drip(self):
        self.begin_chunks()
        for byte in b"<" + self.said + b">":
            self.chunk(bytes([byte]))
        self.chunk(b"")

    def serve_gzip(self):
        self.answer(gzip.compress(b"<" + self.said + b">"), Content_Encoding="gzip")

    def serve_brotli(self):
        self.answer(self.said, Content_Encoding="br")

    def serve_redirect(self):
        self.answer(b"", 302, Location="https://other.test/echo")

    def serve_twice(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok" * 2 + self.said)

    def serve_short(self):
        self.answer(self.said[:-1], Content_Length=1000)
        self.close_connection = True

    def serve_close(self):
        self.answer(b"bye", Connection="close")

    def serve_junk(self):
        self.wfile.write(self.said + b"\r\n\r\n")

    def serve_told(self):
        """Sends what the test puts in the queue, and so stalls until it does."""
        self.begin_chunks()
        while data := self.server.script.get(timeout=60):
            self.chunk(data)
        self.chunk(b"")

    def serve_duplex(self):
        self.begin_chunks()
        while size := int(self.rfile.readline(), 16):
            self.chunk(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        self.chunk(b"")

    def serve_socket(self):
        """A WebSocket that sends the header in two fragments with a ping between them, and then echoes one frame."""
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
        )
        for first, data in (0x01, self.said[:-5]), (0x89, self.said), (0x80, self.said[-5:]):
            self.wfile.write(bytes([first, len(data)]) + data)
        size, key = self.rfile.read(2)[1] & 0x7F, self.rfile.read(4)
        self.wfile.write(
            bytes([0x81, size, *(byte ^ key[i % 4] for i, byte in enumerate(self.rfile.read(size)))])
        )
        self.close_connection = True


class Fickle(Web):
    def __init__(self, tls):
        super().__init__(tls=tls)
        self.RequestHandlerClass, self.script = FickleHandler, queue.Queue()

    def requests(self):
        return [line for _, line, _ in self.seen]

    def last(self, header):
        return self.seen[-1][2].get_all(header, [])


class GitHandler(FickleHandler):
    def do_GET(self):
        self.server.seen.append((self.headers["Host"], f"{self.command} {self.path}", self.headers))
        body, (path, _, query) = self.read_body(), self.path.partition("?")
        if self.headers["Authorization"] != "Basic " + base64.b64encode(self.server.login.encode()).decode():
            self.answer(b"", 401, WWW_Authenticate="Basic")
            return
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.server.root,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        said = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True, check=False)
        head, _, body = said.stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        self.answer(body, int(fields.pop("Status", "200")[:3]), **fields)

    do_POST = do_GET


class GitHost(Fickle):
    """Serves the repositories in `root` to whoever has `login`, which is USER:PASSWORD."""

    def __init__(self, tls, root, login):
        super().__init__(tls)
        self.RequestHandlerClass, self.root, self.login = GitHandler, root, login

    def git(self, repository, *args):
        return subprocess.check_output(["git", "-C", self.root / repository, *args], text=True).strip()

    def add(self, repository):
        (self.root / repository).mkdir(parents=True)
        self.git(repository, "init", "-q", "--bare", "--initial-branch=main")
