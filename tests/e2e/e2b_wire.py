"""E2B's protocols by hand, for what its SDKs never send."""

import json
import struct
import uuid

import httpx

from harness import SHARED_BY_THREADS, expect

STATUS_OF = {"invalid_argument": 400, "permission_denied": 403, "not_found": 404, "failed_precondition": 409}


def frames(*messages):
    texts = [json.dumps(message).encode() for message in messages]
    return b"".join(struct.pack(">BI", 0, len(text)) + text for text in texts)


def messages(response):
    """Yields the objects in a stream's frames as they come."""
    pending = b""
    for chunk in response.iter_bytes():
        pending += chunk
        while len(pending) >= 5 and len(pending) >= (end := 5 + int.from_bytes(pending[1:5], "big")):
            yield json.loads(pending[5:end])
            pending = pending[end:]


def outcome(response):
    """The status and text of an answer. For a stream, they are those of its first frame."""
    if response.headers.get("Content-Type") != "application/connect+json":
        return response.status_code, response.read().decode()
    first = next(messages(response))
    return STATUS_OF.get(first["error"]["code"], 500) if "error" in first else 200, json.dumps(first)


def client(url):
    return httpx.Client(base_url=url, limits=SHARED_BY_THREADS, timeout=60, trust_env=False, verify=False)


class Sandbox:
    """A new sandbox. Its requests carry both its key and its token."""

    def __init__(self, url, key, **fields):
        self.http = client(url)
        self.record = expect(self.http.post("/v2/sandboxes", json=fields, headers={"X-API-Key": key}), 201)
        self.id = self.record["sandboxID"]
        self.scope_path = f"/v1/scopes/{uuid.UUID(self.id)}"
        self.headers = {"X-API-Key": key, "X-Access-Token": self.record["envdAccessToken"]}

    def request(self, method, path, headers=None, **options):
        return self.http.request(method, path, headers=self.headers | (headers or {}), **options)

    def call(self, method, **message):
        return self.request("POST", f"/{method}", json=message)

    def stream(self, method, *sent, headers=None):
        headers = self.headers | (headers or {})
        with self.http.stream("POST", f"/{method}", content=frames(*sent), headers=headers) as response:
            assert response.status_code == 200, response.read()
            yield from messages(response)

    def start(self, text, **fields):
        """Leaves a shell command running, and gives its pid."""
        events = self.stream(
            "process.Process/Start", {"process": {"cmd": "sh", "args": ["-c", text]}} | fields
        )
        pid = next(events)["event"]["start"]["pid"]
        events.close()
        return pid
