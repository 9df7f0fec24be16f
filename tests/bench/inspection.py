"""Requests that get a secret on their way: through Paddock's proxy, and through nginx."""

import json

from rig import BUILD, expect, free_port, output

HOST, TOKEN, KEPT = "secure.test", "0123456789abcdefghijklmnopqrstuvwxyzABCD", "/workspace/kept"
NGINX = """daemon off; master_process off; pid {site}/{port}.pid; error_log stderr; events {{}}
http {{
    access_log off; keepalive_requests 100000000;
    client_body_temp_path {site}/body; proxy_temp_path {site}/body; fastcgi_temp_path {site}/body;
    uwsgi_temp_path {site}/body; scgi_temp_path {site}/body;
    ssl_protocols TLSv1.3; ssl_certificate {site}/host.crt; ssl_certificate_key {site}/host.key;
    upstream origin {{ server 127.0.0.1:{origin}; keepalive 32; keepalive_requests 100000000; }}
    server {{ listen 127.0.0.1:{port} ssl; location / {{ {location} }} }}
}}
"""
ORIGIN = 'root {site}; if ($http_authorization != "Bearer {token}") {{ return 401; }}'
PROXY = """proxy_pass https://origin; proxy_http_version 1.1; proxy_set_header Connection "";
    proxy_set_header Authorization "Bearer {token}"; proxy_buffers 8 64k; proxy_max_temp_file_size 0;
    proxy_ssl_protocols TLSv1.3; proxy_ssl_verify on; proxy_ssl_name {host};
    proxy_ssl_trusted_certificate {site}/host.crt;"""


class Inspection:
    def __init__(self, contestants):
        self.rig, site, origin, self.port = contestants.rig, contestants.site, free_port(), free_port()
        output(
            *[
                "openssl",
                "req",
                "-x509",
                "-newkey",
                "ec",
                "-pkeyopt",
                "ec_paramgen_curve:P-256",
                "-nodes",
                "-days",
                "1",
            ],
            *["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"],
            *["-keyout", site / "host.key", "-out", site / "host.crt"],
        )
        for port, location in (origin, ORIGIN), (self.port, PROXY):
            filled = location.format(site=site, token=TOKEN, host=HOST)
            config = NGINX.format(site=site, port=port, origin=origin, location=filled)
            contestants.serve(port, config, "/usr/sbin/nginx", "-e", "stderr")
        flags = f"--pin={HOST}=127.0.0.1:{origin}", f"--worker-flag=--egress-ca-file={site}/host.crt"
        tenant = self.rig.start_stack("inspection", *flags).tenant()
        expect(tenant.put("/v1/secrets/bench", json={"value": TOKEN, "hosts": [HOST]}))
        self.scope = contestants.roomy_scope(tenant, network={"allow": [HOST]}, secrets=["bench"])
        program = (BUILD / "bench/kept").read_bytes()
        expect(self.scope.put("/files", params={"path": KEPT, "mode": "755"}, content=program))

    def ours(self, name, connections, count):
        address = f"$(nslookup -type=a {HOST} | sed -n 's/^Address: //p')"
        command = f"{KEPT} {address} 443 {HOST} /{name} {connections} {self.rig.scaled(count)}"
        return lambda: json.loads(self.scope.sh(command))

    def nginx(self, name, connections, count):
        argv = ["127.0.0.1", self.port, HOST, f"/{name}", connections, self.rig.scaled(count)]
        return lambda: json.loads(output(BUILD / "bench/kept", *argv))
