"""What the tests of previews share."""

import base64
import hashlib
import socket
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from e2b_wire import Sandbox
from harness import SHARED_BY_THREADS, Scope, expect

PORT = 8000
APP = Path(__file__).with_name("preview_app.py")


def start_app(scope: Scope, arguments: str = "") -> Scope:
    """Makes preview_app.py a service of the scope."""
    expect(scope.put("/files", params={"path": "/workspace/app.py"}, content=APP.read_bytes()))
    expect(scope.put("/services/app", json={"command": f"python3 app.py {PORT} {arguments}", "port": PORT}))
    return scope


def make_preview(scope: Scope, **fields: object) -> dict:
    return expect(scope.post("/previews", json={"port": PORT} | fields), 201)


def signed(box: Sandbox, path: str, operation: str, expiry: int | None = None) -> dict:
    """The query of an E2B signed URL."""
    parts = [path, operation, "", box.record["envdAccessToken"], *([str(expiry)] if expiry else [])]
    digest = base64.b64encode(hashlib.sha256(":".join(parts).encode()).digest()).decode().rstrip("=")
    return {"path": path, "signature": f"v1_{digest}"} | ({"signature_expiration": expiry} if expiry else {})


class Visitor(httpx.Client):
    """Sends a URL's host to a server on loopback, as wildcard DNS would, with the URL's token in a header."""

    def __init__(self, url: str, server: str | None = None, with_token: bool = True) -> None:
        parts = urlsplit(url)
        self.host, self.token = parts.netloc, parts.query.removeprefix("paddock_token=")
        headers = {"Host": self.host} | (
            {"Paddock-Preview-Token": self.token} if self.token and with_token else {}
        )
        base_url = server or f"http://127.0.0.1:{parts.port}"
        super().__init__(
            base_url=base_url,
            headers=headers,
            limits=SHARED_BY_THREADS,
            timeout=120,
            trust_env=False,
            verify=False,
        )

    def upgrade(self, **headers: str) -> tuple[socket.socket, bytes]:
        """A connection that the app has switched to echoing, and the line that it sent first."""
        connection = socket.create_connection((self.base_url.host, self.base_url.port), timeout=60)
        fields = dict(self.headers) | {"connection": "Upgrade", "upgrade": "websocket"} | headers
        lines = ["GET /socket HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
        connection.sendall("\r\n".join(lines).encode())
        heard = b""
        while not heard.endswith(b"}\n") and (piece := connection.recv(4096)):
            heard += piece
            assert b"HTTP/1.1 101".startswith(heard[:12]), heard
        return connection, heard.partition(b"\r\n\r\n")[2]


def has_ended(connection: socket.socket) -> bool:
    """Waits for the other side to close it."""
    with connection:
        try:
            return connection.recv(1) == b""
        except ConnectionResetError:
            return True
