"""Leads Schemathesis's requests to things that exist, and keeps them from waiting long.

Each operation gets a tenant of its own, so that none spoils the next.
"""

import contextlib
import functools
import io
import os
import re
import tarfile
import uuid
import zlib

import requests
import schemathesis

URL, OPERATOR_KEY = os.environ["PADDOCK_URL"], os.environ["PADDOCK_OPERATOR_KEY"]
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
PATHS = ["/workspace", "/workspace/file", "/workspace/new", "/etc/passwd"]


def send(key, method, path, body=None):
    answer = requests.request(
        method, URL + path, json=body, headers={"Authorization": f"Bearer {key}"}, timeout=120
    )
    return answer.json() if answer.content else None


class World:
    """A tenant, and one thing of each kind, made when it is first named."""

    def __init__(self, operation):
        self.operation = operation
        self.tenant = send(OPERATOR_KEY, "POST", "/v1/tenants", {"name": uuid.uuid4().hex})
        self.post = functools.partial(send, self.tenant["key"], "POST")
        self.get = functools.partial(send, self.tenant["key"], "GET")
        self.find = functools.cache(self._make)

    def _run(self, command, **fields):
        return self.post(f"/v1/scopes/{self.scope}/commands", {"command": command} | fields)

    @functools.cached_property
    def scope(self):
        scope = self.post("/v1/scopes", {"thread_id": "thread", "subject": "user"})["id"]
        self.post(f"/v1/scopes/{scope}/commands", {"command": "seq 100 >file"})
        return scope

    def _make(self, kind):
        """`kind` is the segment of the path before the id."""
        match kind:
            case "scopes":
                return self.scope
            case "tenants":
                return self.tenant["id"]
            case "keys":
                return self.post("/v1/keys", {"role": "viewer"})["id"]
            case "owners":
                return self.post(f"/v1/scopes/{self.scope}/owners", {"thread_id": "sub", "kind": "subagent"})[
                    "id"
                ]
            case "commands" if self.operation.startswith("GET"):
                return self._run("echo out; echo error >&2")["id"]
            case "commands":
                return self._run("cat", background=True, open_stdin=True, pty={"cols": 80, "rows": 24})["id"]
            case "approvals":
                self._run("wget http://asked.test/", background=True)
                return self.get("/v1/approvals?wait=60")["items"][0]["id"]
            case "grants":
                self.post(f"/v1/approvals/{self.find('approvals')}/decision", {"decision": "allow_sandbox"})
                return self.get(f"/v1/scopes/{self.scope}/grants")["items"][0]["id"]
            case "snapshots":
                return self.post(f"/v1/scopes/{self.scope}/snapshots", {})["id"]
            case "images":
                source = f"oci:/nonexistent@sha256:{uuid.uuid4().hex * 2}"
                return send(OPERATOR_KEY, "POST", "/v1/images", {"name": uuid.uuid4().hex, "source": source})[
                    "id"
                ]
            case "enrolment-tokens":
                return send(OPERATOR_KEY, "POST", "/v1/enrolment-tokens", {"name": "nodes"})["id"]
            case "workers":
                return send(OPERATOR_KEY, "POST", "/v1/workers", {"name": uuid.uuid4().hex})["id"]


worlds = []


def world_of(case):
    if not worlds or worlds[0].operation != case.operation.label:
        if worlds:
            send(OPERATOR_KEY, "DELETE", f"/v1/tenants/{worlds.pop().tenant['id']}")
        worlds.append(World(case.operation.label))
    return worlds[0]


def name_real_things(case, world, dice):
    for kind, name in re.findall(r"([\w-]+)/\{(scope|id)\}", case.path):
        if dice % 8:
            case.path_parameters[name] = world.find(kind)
    for fields in case.query, case.body:
        for name, value in fields.items() if isinstance(fields, dict) else ():
            if name in ("path", "from", "to") and isinstance(value, str) and dice % 5:
                fields[name] = PATHS[(dice + len(name)) % len(PATHS)] if dice % 3 else f"/workspace/{value}"
            elif (
                name in ("snapshot_id", "from_snapshot", "against")
                and UUID.fullmatch(str(value))
                and dice % 2
            ):
                fields[name] = world.find("snapshots")
    if dice % 7:
        for name in "Paddock-Owner", "Paddock-Thread", "If-Match":
            case.headers.pop(name, None)


def bound_waits(case):
    with contextlib.suppress(KeyError, TypeError, ValueError):
        if 0 < float(case.query["wait"]) <= 3600:
            case.query["wait"] = "0.01"
    if case.path.endswith("/commands") and isinstance(case.body, dict) and not case.body.get("background"):
        seconds = case.body.get("timeout_seconds")
        if seconds is None or (type(seconds) in (int, float) and seconds >= 0):
            case.body["timeout_seconds"] = 1
    if case.path.endswith("/watch") and "path" in case.query:  # a watch that succeeds never ends
        case.query["path"] = f"/nonexistent/{case.query['path']}"


@schemathesis.serializer("application/x-tar")
def as_tar(context, value):
    """An archive of one file that holds the value, or now and then no archive at all."""
    content, archive = repr(value).encode(), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        member = tarfile.TarInfo("SKILL.md")
        member.size = len(content)
        tar.addfile(member, io.BytesIO(content))
    return archive.getvalue() if len(content) % 3 else content


@schemathesis.hook
def before_call(context, case, kwargs):
    world = world_of(case)
    name_real_things(case, world, dice=zlib.crc32(case.id.encode()))
    bound_waits(case)
    key = OPERATOR_KEY if os.environ["ROLE"] == "operator" else world.tenant["key"]
    case.headers["Authorization"] = f"Bearer {key}"
