"""HTTP clients for tests. They are plain httpx, so that tests show the real requests."""

import base64
import json
import uuid
from typing import NamedTuple

import httpx

from . import contract

# Beyond its limit of kept connections, httpx may close one that it has just handed to another thread.
SHARED_BY_THREADS = httpx.Limits(max_connections=None, max_keepalive_connections=None)


def expect(response, *statuses):
    """Asserts the status (any 2xx if none is given), and gives the JSON, if there is any."""
    response.read()
    good = response.status_code in statuses if statuses else response.is_success
    assert good, (
        f"{response.request.method} {response.url.path}: {response.status_code} {response.text[:1000]}"
    )
    return response.json() if "json" in response.headers.get("Content-Type", "") else None


def problem(response, status, code):
    """Asserts a problem document, and gives it."""
    document = expect(response, status)
    assert document["code"] == code, document
    return document


class Event(NamedTuple):
    event: str
    data: dict
    id: str | None

    @property
    def bytes(self):
        """What a `stdout` or `stderr` event carries."""
        return base64.b64decode(self.data["data"])


def events(response):
    """Yields the server-sent events of a response as they come."""
    assert response.status_code == 200, response.read()
    pending = b""
    for chunk in response.iter_bytes():
        *blocks, pending = (pending + chunk).split(b"\n\n")
        for block in blocks:
            lines = (line.partition(":") for line in block.decode().split("\n"))
            fields = {name: value.removeprefix(" ") for name, _, value in lines}
            if "data" in fields:
                yield Event(fields.get("event", "message"), json.loads(fields["data"]), fields.get("id"))


class Client(httpx.Client):
    """Sends one key, and checks every answer against the OpenAPI document."""

    def __init__(self, url, key=None, verify=False):
        self.url, self.key = url, key
        super().__init__(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            event_hooks={"response": [contract.check]},
            limits=SHARED_BY_THREADS,
            timeout=120,
            trust_env=False,
            verify=verify,  # a stack speaks plain HTTP, and loading the authorities is slow
        )

    def scope(self, **fields):
        """A new scope, on a new thread unless one is given."""
        return Scope(self, expect(self.post("/v1/scopes", json={"thread_id": uuid.uuid4().hex} | fields)))

    def with_key(self, **fields):
        """A client with a new key of this tenant; its id is `key_id`."""
        made = expect(self.post("/v1/keys", json=fields), 201)
        client = Client(self.url, made["key"])
        client.key_id = made["id"]
        return client


class Tenant(Client):
    """A tenant's first admin."""

    def __init__(self, url, record):
        super().__init__(url, record["key"])
        self.id, self.name = record["id"], record["name"]


class Scope:
    """A scope as one client sees it. The paths given to its methods are below /v1/scopes/ID."""

    def __init__(self, client, record):
        self.client, self.record, self.id = client, record, record["id"]
        self.path = f"/v1/scopes/{self.id}"

    def request(self, method, path="", **options):
        return self.client.request(method, self.path + path, **options)

    def get(self, path="", **options):
        return self.request("GET", path, **options)

    def post(self, path="", **options):
        return self.request("POST", path, **options)

    def put(self, path="", **options):
        return self.request("PUT", path, **options)

    def patch(self, path="", **options):
        return self.request("PATCH", path, **options)

    def delete(self, path="", **options):
        return self.request("DELETE", path, **options)

    def run(self, command, headers=None, **fields):
        """Runs shell text or an argv, and gives the command's record."""
        return expect(self.post("/commands", json=_command(command) | fields, headers=headers))

    def sh(self, command, **fields):
        """Runs a command that must succeed, and gives its standard output."""
        record = self.run(command, **fields)
        assert (record["state"], record["exit_code"]) == ("exited", 0), record
        return record["stdout"]

    def cell(self, code, headers=None, **fields):
        """Runs a cell of the code interpreter, and gives its record."""
        return expect(self.post("/code", json={"code": code} | fields, headers=headers))

    def wait(self, command):
        """The record of a background command, once it has ended."""
        record = expect(self.client.get(f"/v1/commands/{command['id']}", params={"wait": 60}))
        assert record["state"] != "running", record
        return record

    def stream(self, command, **fields):
        """Starts a command, and yields its events as they come."""
        body, headers = _command(command) | fields, {"Accept": "text/event-stream"}
        with self.client.stream("POST", f"{self.path}/commands", json=body, headers=headers) as response:
            yield from events(response)


def _command(command):
    return {"command" if isinstance(command, str) else "argv": command}
