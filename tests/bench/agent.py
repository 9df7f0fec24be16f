"""An agent's whole turn, and the real work of its commands, in a sandbox and on the host."""

import functools
import io
import json
import os
import shutil
import tarfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

from rig import Scope, Turn, eventually, expect, output
from starts import settle

if TYPE_CHECKING:
    from contestants import Contestants

CHORES = Path(__file__).with_name("chores.py")
NOTE = b"a line of an agent's notes\n" * 150
STEPS = 10  # each writes a file, stats it, reads it, and runs a command


def upload_tree(scope: Scope, folder: Path) -> None:
    """It becomes /workspace/tree."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        tar.add(folder, "tree")
    expect(scope.put("/archive", params={"path": "/workspace"}, content=archive.getvalue()))


def since(began: float) -> dict:
    return {"ms": [(time.perf_counter() - began) * 1000]}


class Agent:
    def __init__(self, contestants: "Contestants", origin: str) -> None:
        self.contestants, self.rig, self.stack = contestants, contestants.rig, contestants.stack
        self.origin, self.project = origin, contestants.tree / "0"
        (contestants.site / "package").write_bytes(os.urandom(2**20))

    def turns(self) -> Turn:
        tenant = self.stack.tenant()
        model = tenant.scope(network={"mode": "allowlist", "allow": []})
        upload_tree(model, self.project)
        expect(tenant.post("/v1/templates", json={"name": "project", "from_scope": model.id}), 201)
        expect(model.delete(), 204)

        def turn() -> dict:
            began, scope = time.perf_counter(), tenant.scope(template="project")
            for step in range(STEPS):
                path = {"path": f"/workspace/tree/note{step}"}
                expect(scope.put("/files", params=path, content=NOTE))
                assert expect(scope.post("/files/stat", json=path))["size"] == len(NOTE)
                assert scope.get("/files", params=path).content == NOTE
                scope.sh(f"grep -c line tree/note{step}")
            download = scope.run(f"wget -q http://{self.origin}/package", background=True)
            (asked,) = expect(tenant.get("/v1/approvals", params={"state": "pending", "wait": 30}))["items"]
            expect(tenant.post(f"/v1/approvals/{asked['id']}/decision", json={"decision": "allow_sandbox"}))
            assert scope.wait(download)["exit_code"] == 0
            expect(scope.post("/checkpoints"), 201)
            result = since(began)
            expect(scope.delete(), 204)
            eventually(lambda: not self.stack.sql("select 1 from reporting.scopes where state = 'deleting'"))
            settle(self.stack)
            return result

        for _ in range(2):  # shows the pool what kind of scope to keep ready
            turn()
        return turn

    def host_turns(self) -> Turn:
        folder, url = self.rig.folder / "turn", f"http://127.0.0.1:{self.contestants.origin_port}/package"

        def turn() -> dict:
            began = time.perf_counter()
            output("cp", "-a", self.project, folder)
            for step in range(STEPS):
                path = folder / f"note{step}"
                with path.open("wb", buffering=0) as note:
                    note.write(NOTE)
                    os.fsync(note)
                assert path.stat().st_size == len(path.read_bytes())
                output("busybox", "sh", "-c", f"grep -c line {path}")
            output("busybox", "wget", "-q", "-Y", "off", "-P", folder, url)
            output("tar", "-cf", f"{folder}.tar", "-C", folder, ".")
            output("sync", f"{folder}.tar")
            result = since(began)
            shutil.rmtree(folder)
            os.unlink(f"{folder}.tar")
            return result

        return turn

    @functools.cached_property
    def workbench(self) -> Scope:
        scope = self.contestants.roomy_scope(image=self.stack.debian)
        upload_tree(scope, self.contestants.tree)
        expect(scope.put("/files", params={"path": "/workspace/chores.py"}, content=CHORES.read_bytes()))
        expect(scope.post("/checkpoints"), 201)
        return scope

    def chores(self, part: str) -> Turn:
        scope = self.workbench

        def turn() -> dict:
            result = json.loads(scope.sh(["python3", "chores.py", part, str(self.rig.scaled(200)), "."]))
            expect(scope.post("/checkpoints"), 201)  # or it would be taken during the host's turn
            return result

        return turn

    def host_chores(self, part: str) -> Turn:
        argv = ["/usr/bin/python3", CHORES, part, self.rig.scaled(200), self.rig.folder]
        return lambda: json.loads(output(*argv))
