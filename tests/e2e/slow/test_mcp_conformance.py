"""The scenarios of MCP's official conformance suite that apply to a server with only tools of its own."""

import http.server
import json
import subprocess
import threading

import pytest

from harness import ROOT

NODE = ROOT / "build/nodejs/bin/node"
SUITE = ROOT / "build/mcp/node_modules/@modelcontextprotocol/conformance/dist/index.js"
SCENARIOS = {
    "2025-03-26": "server-session-lifecycle",
    "2025-06-18": "server-initialize ping tools-list",
    "2025-11-25": "server-initialize server-session-lifecycle ping tools-list server-sse-multiple-streams "
    "dns-rebinding-protection",
    "2026-07-28": "server-stateless http-header-validation caching tools-list server-sse-multiple-streams "
    "dns-rebinding-protection",
}
# These checks call the suite's demonstration tools, or ask for prompts and resources.
NOT_APPLICABLE = {
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
}


@pytest.fixture
def url(tenant):
    """The suite cannot send a key, so this relay adds one. It passes every other header on, Host included."""

    class Relay(http.server.BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = [(name, value.strip()) for name, value in self.headers.items()]
            answer = tenant.request(self.command, self.path, content=body, headers=headers)
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.items():
                if name not in ("connection", "transfer-encoding"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_POST = do_DELETE = relay

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


@pytest.mark.parametrize(
    ("version", "scenario"),
    [(version, name) for version, names in SCENARIOS.items() for name in names.split()],
)
def test_a_scenario(url, tmp_path, version, scenario):
    assert NODE.exists() and SUITE.exists(), "run `deploy/setup.sh mcp`"
    flags = ["--url", url, "--spec-version", version, "--scenario", scenario, "--timeout", "300000"]
    ran = subprocess.run(
        [NODE, SUITE, "server", *flags, "-o", tmp_path], capture_output=True, text=True, check=False
    )
    reports = list(tmp_path.rglob("checks.json"))
    assert len(reports) == 1, ran.stdout[-2000:] + ran.stderr[-2000:]
    checks = [check for check in json.loads(reports[0].read_text()) if check["id"] not in NOT_APPLICABLE]
    assert not [(c["id"], c.get("errorMessage")) for c in checks if c["status"] in ("FAILURE", "WARNING")]
    assert any(check["status"] == "SUCCESS" for check in checks)
