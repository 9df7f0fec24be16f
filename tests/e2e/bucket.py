"""A stand-in for S3, STS and a container's credentials service, on loopback. It checks each signature, and like
Ceph refuses a header that should have been signed."""

import datetime
import hashlib
import hmac
import http.server
import json
import urllib.parse

from origins import Background

# HTTP itself needs these. Signature Version 4 lets them go unsigned.
UNSIGNED = {"content-length", "range"}
ROLE = "arn:aws:iam::123456789012:role/paddock"


def _signature(secret, method, path, query, headers):
    signed = query["X-Amz-SignedHeaders"]
    scope = query["X-Amz-Credential"].partition("/")[2]
    canonical = urllib.parse.urlencode(sorted(query.items()), quote_via=urllib.parse.quote)
    lines = "".join(f"{name}:{headers[name]}\n" for name in signed.split(";"))
    request = f"{method}\n{path}\n{canonical}\n{lines}\n{signed}\nUNSIGNED-PAYLOAD"
    text = f"AWS4-HMAC-SHA256\n{query['X-Amz-Date']}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    key = f"AWS4{secret}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status, code):
        self.answer(
            status, f"<?xml version='1.0'?>\n<Error><Code>{code}</Code></Error>".encode() if code else b""
        )

    def fault(self, path, query):
        secret, token = self.server.keys.get(query["X-Amz-Credential"].partition("/")[0], (None, None))
        given = query.pop("X-Amz-Signature")
        if {name.lower() for name in self.headers} - UNSIGNED - set(query["X-Amz-SignedHeaders"].split(";")):
            return 403, "AccessDenied"
        if not secret or query.get("X-Amz-Security-Token") != token:
            return 403, "InvalidAccessKeyId"
        if given != _signature(secret, self.command, path, query, self.headers):
            return 403, "SignatureDoesNotMatch"
        if not path.startswith("/bucket/"):
            return 404, "NoSuchBucket"
        planned = self.server.faults.get(self.command)
        return planned.pop(0) if planned and "/probe/" not in path else None

    def serve_object(self, path, query, body):
        objects = self.server.objects
        if fault := self.fault(path, query):
            self.refuse(*fault)
        elif self.command == "PUT":
            objects[path] = body
            self.answer(200)
        elif self.command == "DELETE":
            objects.pop(path, None)
            self.answer(204)
        elif path in objects:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.answer(206, objects[path][first : last + 1])
        else:
            self.refuse(404, "NoSuchKey")

    def serve_sts(self, form):
        wanted = {"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15", "RoleArn": ROLE}
        wanted |= {"RoleSessionName": "paddock", "WebIdentityToken": self.server.identity}
        if form != wanted or self.headers["Content-Type"] != "application/x-www-form-urlencoded":
            return self.refuse(400, "InvalidIdentityToken")
        members = "".join(
            f"<{name}>\n  {value}\n</{name}>" for name, value in self.server.issue("SessionToken").items()
        )
        return self.answer(200, f"<Response><Credentials>{members}</Credentials></Response>".encode())

    def serve(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path == "/sts":
            self.serve_sts(dict(urllib.parse.parse_qsl(body.decode())))
        elif path != "/container":
            self.serve_object(path, dict(urllib.parse.parse_qsl(query)), body)
        elif self.headers["Authorization"] == self.server.identity:
            self.answer(200, json.dumps(self.server.issue("Token")).encode())
        else:
            self.answer(401)

    do_GET = do_PUT = do_POST = do_DELETE = serve


class Bucket(Background, http.server.HTTPServer):
    """`keys` maps an access key id to its secret and session token. `faults` maps a method to the statuses and
    codes with which its next requests are refused. `identity` is the token that earns temporary credentials."""

    def __init__(self, port=0):
        self.objects, self.keys, self.faults = {}, {}, {}
        self.identity, self.lifetime, self.issued = None, 3600, []
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.port}"

    def issue(self, token_name):
        key = f"ASIA{len(self.keys)}"
        secret, token = self.keys[key] = f"secret/{key}+", f"token/{key}+=="
        self.issued.append(key)
        expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=self.lifetime)
        made = {"AccessKeyId": key, "SecretAccessKey": secret, token_name: token}
        return made | {"Expiration": expiry.strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
