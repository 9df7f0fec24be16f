"""What the tests of templates share."""

import uuid

from harness import expect


def make(scope, name, client=None, headers=None, **fields):
    body = {"name": name, "from_scope": scope.id} | fields
    return (client or scope.client).post("/v1/templates", json=body, headers=headers)


def build(scope, name, **fields):
    return expect(make(scope, name, **fields), 201)


def start(client, **fields):
    return client.post("/v1/scopes", json={"thread_id": uuid.uuid4().hex} | fields)
