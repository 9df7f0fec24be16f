"""Talks to a sandbox's proxy from a test, and reads what the proxy recorded."""

import http.client
import socket

from harness import eventually


def dial(scope, port=3128):
    """A socket to a port inside the sandbox, by default the proxy's, through the API's port tunnel."""
    url = scope.client.base_url
    channel = socket.create_connection((url.host, url.port), timeout=60)
    channel.sendall(
        f"GET {scope.path}/ports/{port} HTTP/1.1\r\nHost: paddock\r\nAuthorization: Bearer {scope.client.key}\r\n"
        "Connection: Upgrade\r\nUpgrade: paddock-tunnel\r\n\r\n".encode()
    )
    assert read_head(channel).startswith("HTTP/1.1 101")
    return channel


def read_head(channel):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := channel.recv(1)):
        head += byte
    return head.decode()


def read_rest(channel):
    return b"".join(iter(lambda: channel.recv(1 << 16), b""))


def read_response(channel):
    """The response, with its `text` and the proxy's `refusal` code, if any."""
    response = http.client.HTTPResponse(channel)
    response.begin()
    response.text, response.refusal = response.read().decode(), response.getheader("Paddock-Reason")
    return response


def send(scope, request):
    with dial(scope) as channel:
        channel.sendall(request.encode())
        return read_response(channel)


def get_request(authority, path="/"):
    return f"GET http://{authority}{path} HTTP/1.1\r\nHost: {authority}\r\n\r\n"


def get(scope, authority, path="/"):
    return send(scope, get_request(authority, path))


def tunnel(scope, authority):
    channel = dial(scope)
    channel.sendall(f"CONNECT {authority} HTTP/1.1\r\n\r\n".encode())
    head = read_head(channel)
    assert head.startswith("HTTP/1.1 200"), head
    return channel


def echoes(channel, text=b"ping"):
    channel.sendall(text)
    return channel.makefile("rb").read(len(text)) == text


def rows(stack, scope, count, ended=True):
    """The scope's rows in reporting.egress, oldest first, once there are `count` and all have ended."""

    def all_there():
        found = stack.sql("select * from reporting.egress where scope_id = %s order by started_at", scope.id)
        assert len(found) == count, [(row["host"], row["reason"]) for row in found[:20]]
        assert not ended or all(row["ended_at"] for row in found)
        return found

    return eventually(all_there, 20)
