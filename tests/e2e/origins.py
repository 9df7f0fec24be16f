"""The hosts that sandboxes reach in the network tests: HTTP, TLS, raw TCP and DNS, all in this process."""

import contextlib
import hashlib
import http.server
import ipaddress
import shutil
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
import urllib.parse


class Background(socketserver.ThreadingMixIn):
    """Serves on a thread for the length of a `with` block."""

    daemon_threads = True
    request_queue_size = 1024

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """The tests cut connections on purpose."""

    @property
    def port(self):
        return self.server_address[1]

    def pins(self, *names):
        return [f"--pin={name}=127.0.0.1:{self.port}" for name in names]


class WebHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def read_body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        parts = []
        while size := int(self.rfile.readline(), 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(parts)

    def do_GET(self):
        host = self.headers["Host"].split(":")[0]
        self.server.seen.append((host, self.path, self.headers))
        if self.path == "/mirror":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            shutil.copyfileobj(self.rfile, self.wfile)
            return
        if self.command == "POST":
            body = hashlib.sha256(self.read_body()).hexdigest().encode()
        elif host in self.server.sites:
            body = self.server.sites[host].get(urllib.parse.urlsplit(self.path).path)
        else:
            body = f"hello from {host}\n".encode()
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("Connection", "keep-alive")
        self.end_headers()
        self.wfile.write(body or b"")
        self.close_connection = self.headers["Connection"] == "close" and self.path != "/stubborn"

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Web(Background, socketserver.TCPServer):
    """Speaks HTTP, and also TLS on the same port if given a context, since a pin serves every port of its name.

    `sites` maps a host to its paths and their bytes. Any other host says hello, and a POST gets its body's digest.
    /mirror sends a body back as it comes, and /stubborn ignores `Connection: close`.
    """

    def __init__(self, address=("127.0.0.1", 0), tls=None):
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.tls, self.sites, self.seen, self.connections = tls, {}, [], 0
        super().__init__(address, WebHandler)

    def finish_request(self, request, client_address):
        self.connections += 1
        if self.tls and request.recv(1, socket.MSG_PEEK) == b"\x16":
            request = self.tls.wrap_socket(request, server_side=True)
        with request:
            super().finish_request(request, client_address)

    def paths(self, host):
        return [path for seen, path, _ in self.seen if seen == host]


def make_tls(folder, *names):
    """A server context for these names, and the certificate that clients should trust."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    alternatives = ",".join(f"DNS:{name}" for name in names)
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=origin"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run(
        [*command.split(), *files, "-addext", f"subjectAltName={alternatives}"],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate.read_text()


class Echo(Background, socketserver.TCPServer):
    """Sends back what it gets, reading no faster than it can write, and says `bye` after a half-close.

    A client whose first line is `name NAME` is in `present` under that name while it is connected.
    """

    def __init__(self):
        self.present = set()
        super().__init__(("127.0.0.1", 0), None)

    def finish_request(self, request, client_address):
        name = None
        with contextlib.suppress(OSError):
            while data := request.recv(1 << 16):
                if name is None and data.startswith(b"name "):
                    name = data.split()[1].decode()
                    self.present.add(name)
                request.sendall(data)
            request.sendall(b"bye")
        self.present.discard(name)


class Greeter(Echo):
    """Speaks first, as the servers of SSH, SMTP and MySQL do."""

    def finish_request(self, request, client_address):
        request.sendall(b"220 ready\n")
        super().finish_request(request, client_address)


class _DnsOverTcp(Background, socketserver.TCPServer):
    allow_reuse_address = True

    def finish_request(self, request, client_address):
        with request.makefile("rb") as stream:
            while size := int.from_bytes(stream.read(2), "big"):
                if answer := self.dns.answer(stream.read(size), "tcp"):
                    request.sendall(len(answer).to_bytes(2, "big") + answer)


class Dns(Background, socketserver.UDPServer):
    """`zone` maps a name to its addresses, to a function that gives them for a query type, or to None for silence.
    An answer that is too large for the query's UDP size is cut. With `tcp`, it serves TCP as well."""

    def __init__(self, address=("127.0.0.1", 0), tcp=False):
        self.zone, self.ttls, self.asked, self.over_tcp, self.knows_edns = {}, {}, [], [], True
        super().__init__(address, None)
        self.tcp = _DnsOverTcp(self.server_address, None) if tcp else contextlib.nullcontext()
        self.tcp.dns = self

    def __enter__(self):
        self.tcp.__enter__()
        return super().__enter__()

    def __exit__(self, *details):
        self.tcp.__exit__(*details)
        super().__exit__(*details)

    def finish_request(self, request, client_address):
        query, channel = request
        if answer := self.answer(query, "udp"):
            channel.sendto(answer, client_address)

    def answer(self, query, transport):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode())
            at += size + 1
        name, kind = ".".join(labels), int.from_bytes(query[at + 1 : at + 3], "big")
        edns_size = int.from_bytes(query[at + 8 : at + 10], "big")

        def message(flags, records=()):
            header = struct.pack(">HHHHH", 0x8180 | flags, 1, len(records), 0, 0)
            return query[:2] + header + query[12 : at + 5] + b"".join(records)

        if edns_size and not self.knows_edns:
            return message(1)  # FORMERR
        (self.asked if transport == "udp" else self.over_tcp).append((name, kind))
        entry = self.zone.get(name, [])
        if entry is None:
            return None
        packed = [ipaddress.ip_address(text).packed for text in (entry(kind) if callable(entry) else entry)]
        records = [
            struct.pack(">HHHIH", 0xC00C, kind, 1, self.ttls.get(name, 0), len(a)) + a
            for a in packed
            if len(a) == {1: 4, 28: 16}.get(kind)
        ]
        whole = message(0 if name in self.zone else 3, records)
        return whole if transport == "tcp" or len(whole) <= (edns_size or 512) else message(0x200)
