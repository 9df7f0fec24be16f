"""Servers that the SDK's tests put around a stack: a relay that drops connections, and a site to approve."""

import contextlib
import http.server
import socket
import struct
import threading
from urllib.parse import urlsplit

SITE = "mirror.test"
GREETING = "hello from the mirror"


class Relay:
    """Passes TCP through to `url`, and resets the connections that it is told to."""

    def __init__(self, url):
        self._target = (urlsplit(url).hostname, urlsplit(url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._cuts = []
        self._lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.sent = b""
        self.drops = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, request, after=0, times=1):
        """Lets the server answer a request that holds these bytes, but passes on only `after` bytes."""
        self._cuts += [(request, after)] * times

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        allowance = []
        with contextlib.suppress(OSError), client, socket.create_connection(self._target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._upstream, args=[client, server, allowance], daemon=True).start()
            while data := server.recv(65536):
                if allowance and len(data) > allowance[0]:
                    self.drops += 1
                    client.sendall(data[: allowance[0]])
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    break
                if allowance:
                    allowance[0] -= len(data)
                client.sendall(data)
            client.shutdown(socket.SHUT_RD)

    def _upstream(self, client, server, allowance):
        with contextlib.suppress(OSError):
            while data := client.recv(65536):
                with self._lock:
                    self.sent += data
                    if self._cuts and self._cuts[0][0] in data:
                        allowance[:] = [self._cuts.pop(0)[1]]
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)


class _Greeter(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(GREETING)))
        self.end_headers()
        self.wfile.write(GREETING.encode())

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def site():
    """A web server on loopback. Gives its port."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Greeter) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_port
        server.shutdown()
