"""Requests that are sent or read only in part, and what the server holds for them."""

import re
import socket


def send_head(stack, client, path, size, method="POST"):
    """A connection that has announced a body, and sent none of it."""
    host, port = stack.listen.split(":")
    connection = socket.create_connection((host, int(port)), timeout=60)
    head = [
        f"{method} {path} HTTP/1.1",
        "Host: x",
        f"Authorization: Bearer {client.key}",
        f"Content-Length: {size}",
    ]
    connection.sendall("\r\n".join([*head, "", ""]).encode())
    return connection


def status_of(connection):
    with connection.makefile("rb") as answer:
        return int(answer.readline().split()[1])


def gauge(stack, name):
    return int(re.search(rf"^paddock_{name} (\d+)$", stack.operator.get("/metrics").text, re.M)[1])
