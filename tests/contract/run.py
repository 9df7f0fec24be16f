"""`make schemathesis`: generates requests from docs/openapi.yaml, with a tenant's key and then the operator's.

Arguments go to `schemathesis run`. The stack has only a loopback, since a generated image could name any registry.
"""

import os
import subprocess
import sys
import tempfile

from chaos.network import Network
from harness import ROOT, Stack
from harness.programs import environment

# Not negative_data_rejection: the server takes enumerated words in any case, and null for an absent member.
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
FLAGS = [
    f"--checks={','.join(CHECKS)}",
    "--phases=examples,coverage,fuzzing",
    "--max-examples=10",
    "--request-timeout=60",
    "--suppress-health-check=all",
    "--generation-database=none",
    "--generation-with-security-parameters=false",
    "--warnings=off",
    "--no-shrink",
]
OPERATORS = "^/(metrics|v1/(tenants|images|workers|whoami))"


def generate(stack, role, *flags):
    argv = [
        ROOT / "build/schemathesis/bin/schemathesis",
        "run",
        ROOT / "docs/openapi.yaml",
        f"--url={stack.url}",
    ]
    env = stack.env | {"ROLE": role, "SCHEMATHESIS_HOOKS": "hooks", "PYTHONPATH": ROOT / "tests/contract"}
    env = environment(env | {"PYTHONDONTWRITEBYTECODE": 1, "no_proxy": "*"})
    return subprocess.run([*argv, *FLAGS, *flags, *sys.argv[1:]], env=env, cwd=stack.dir).returncode


os.environ["PATH"] += ":/usr/sbin:/sbin"
with Network(), tempfile.TemporaryDirectory(prefix="paddock-contract-", dir="/tmp") as folder:
    stack = Stack(folder)
    try:
        stack.start()
        failed = generate(stack, "tenant") | generate(stack, "operator", f"--include-path-regex={OPERATORS}")
        print(*(line for line in stack.log("server").splitlines() if '"level":"error"' in line), sep="\n")
    finally:
        stack.stop()
sys.exit(failed)
