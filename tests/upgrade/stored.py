"""What users store with a release, before it is upgraded. A test that changes a scope has one to itself."""

import io
import json
import random
import re
import subprocess
import tarfile

from harness import eventually, expect, sql
from skill_tars import hard_link, tar_of
from workspaces import changes, entries, fingerprint, fork, merge, patch, snap

VARIABLES = {"TOKEN": "s3crét with 'quotes'\nand a second line", "EMPTY": ""}
# A snapshot stores this as two chunks.
BLOB = random.Random(1).randbytes(5_000_000)
HOSTS = ["lasting", "temporary", "revoked", "denied", "pending", "by-rule", "unasked"]
TREE = r"""
mkdir -p src/deep empty private
printf 'one\ntwo\nthree\nfour\nfive\n' >notes.txt
printf '#!/bin/sh\necho ran' >src/run.sh
echo secret >private/key
echo odd >"$(printf 'caf\351 name')"
chmod 755 src/run.sh; chmod 600 private/key; chmod 700 private
ln -s src/run.sh shortcut; ln -s nowhere dangling; ln src/run.sh src/deep/twin
truncate -s 20M sparse
"""
DETAILS = r"""
find . -mindepth 1 -exec stat -c '%N %A %u:%g %h %s %Y' {} + | sort
find . -type f -exec sha256sum {} + | sort
"""
PACKAGE = {
    "DEBIAN/control": "Package: greeter\nVersion: 1.2\nArchitecture: all\nMaintainer: Test <test@example.test>\n"
    "Description: greets\n",
    "DEBIAN/postinst": "#!/bin/sh\necho hello from the package >/etc/greeting\n",
    "usr/bin/greet": "#!/bin/sh\ncat /etc/greeting\n",
}
INSTALL = """
mkdir -p /var/lib/dpkg/info && touch /var/lib/dpkg/status && dpkg -i greeter.deb && rm greeter.deb
rm /bin/vi && chown 7:8 /etc/greeting && echo '127.0.0.1 extra' >>/etc/hosts
"""


def upload(scope, path, content):
    expect(scope.put("/files", params={"path": path}, content=content))


def put_skill(tenant, name, text, **params):
    script, tar = f"#!/bin/sh\necho {text}\n".encode(), io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        member = tarfile.TarInfo("run.sh")
        member.size, member.mode = len(script), 0o755
        archive.addfile(member, io.BytesIO(script))
    expect(tenant.put(f"/v1/skills/{name}", params=params, content=tar.getvalue()))


def build_package(folder):
    for name, text in PACKAGE.items():
        file = folder / "greeter" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    subprocess.run(["chmod", "-R", "755", folder / "greeter"], check=True)
    subprocess.run(["dpkg-deb", "-Zgzip", "--build", folder / "greeter"], check=True, capture_output=True)
    return (folder / "greeter.deb").read_bytes()


def fetch(scope, name):
    """The record of a command that asks one of HOSTS for its page."""
    return scope.run(f"wget -qO- http://{name}.test/")


def decide(tenant, approval_id, decision):
    expect(
        tenant.post(f"/v1/approvals/{approval_id}/decision", json={"decision": decision, "reason": "why not"})
    )


def stop(scope):
    expect(scope.post("/stop"))
    return scope


class Stored:
    """Making one stores it all, through the host's own programs."""

    def __init__(self, host):
        self.host = host
        self.acme, self.globex, self.initech = map(host.tenant, ["acme", "globex", "initech"])
        self._settings()
        self._keys()
        self._scopes()
        self._files()
        self._memories_and_skills()
        self._output()
        self._approvals()
        self._snapshots()
        self._dashboards()

    def _settings(self):
        quotas = {"max_scopes": 1, "max_command_seconds": 120}
        expect(self.host.operator.patch(f"/v1/tenants/{self.globex.id}", json={"quotas": quotas}))
        expect(self.globex.patch("/v1/tenant", json={"isolation": "required"}))
        self.strict = self.globex.scope(subject="gus")
        self.strict_owner = {
            "Paddock-Owner": self.strict.record["primary_owner_id"],
            "Paddock-Thread": self.strict.record["thread_id"],
        }
        self.strict.sh("echo strict >note", headers=self.strict_owner)
        expect(self.initech.patch("/v1/tenant", json={"isolation": "legacy"}))
        self.shared = self.initech.scope()
        self.shared.sh("echo shared >note")
        self.lock = expect(
            self.acme.put("/v1/locks/job", json={"operation_id": "first", "ttl_seconds": 3600})
        )

    def _keys(self):
        expect(
            self.acme.put(
                "/v1/roles/runner", json={"allow": ["sandbox:execute", "scope:*"], "deny": ["scope:write"]}
            )
        )
        expect(self.acme.put("/v1/subjects/vera", json={"role": "viewer"}))
        self.anns, self.bobs = self.acme.scope(subject="ann"), self.acme.scope(subject="bob")
        self.helper = expect(self.anns.post("/owners", json={"thread_id": "helper", "kind": "subagent"}))
        kinds = {role: {"role": role} for role in ["platform", "agent", "approver", "viewer", "runner"]} | {
            "subject": {"role": "agent", "subject": "ann", "expires_at": "2999-01-01T00:00:00Z"},
            "scope": {"role": "agent", "scope_id": self.anns.id},
            "owner": {"role": "agent", "scope_id": self.anns.id, "owner_id": self.helper["id"]},
            "revoked": {"role": "admin"},
        }
        made = {
            name: expect(self.acme.post("/v1/keys", json=kind | {"name": name}))
            for name, kind in kinds.items()
        }
        expect(self.acme.delete(f"/v1/keys/{made['revoked']['id']}"))
        self.keys = {name: self.host.client(record["key"]) for name, record in made.items()}
        expect(self.keys["viewer"].delete(self.anns.path), 403)

    def _scopes(self):
        self.paused, self.deleted = self.acme.scope(), self.acme.scope()
        self.paused.sh("echo paused >note")
        expect(self.paused.post("/pause"))
        expect(self.deleted.delete())

    def _files(self):
        """Two scopes hold the same. One is left warm, and the other is stopped."""
        package = build_package(self.host.root)
        self.workspaces, self.details = {}, {}
        for state in "warm", "stopped":
            scope = self.workspaces[state] = self.acme.scope(
                thread_id=state,
                env=VARIABLES,
                metadata={"left": state},
                limits={"disk_mb": 256},
                idle_seconds=3600,
            )
            upload(scope, "/workspace/blob", BLOB)
            upload(scope, "/workspace/greeter.deb", package)
            scope.sh(TREE + "echo mine >~/.profile")
            scope.sh(f"set -e{INSTALL}", user="root")
            self.details[state] = scope.sh(DETAILS)
        stop(self.workspaces["stopped"])

    def _memories_and_skills(self):
        put_skill(self.acme, "review", "for all")
        put_skill(self.acme, "review", "for cleo", subject="cleo")
        put_skill(self.acme, "retired", "for nobody", enabled=False)
        broken = tar_of(hard_link("twin", "nothing"))
        expect(self.acme.put("/v1/skills/broken", params={"subject": "erin"}, content=broken))
        self.cleos = self.acme.scope(subject="cleo", memories=True)
        self.cleos.sh("echo prefers tea >/memories/taste")
        gone = self.acme.scope(subject="dave", memories=True)
        gone.sh("echo prefers coffee >/memories/taste")
        expect(gone.delete())

    def _output(self):
        self.talker = self.acme.scope()
        upload(self.talker, "/workspace/blob", BLOB[:300_000])
        self.commands = {
            "text": self.talker.run("echo café; echo trouble >&2; exit 7"),
            "binary": self.talker.run("cat blob"),
            "truncated": self.talker.run("seq 100000", max_output_bytes=1000),
            "timed out": self.talker.run("tail -f /dev/null", timeout_seconds=0.1),
        }
        # Its disk takes all of its quota, in which the release does not count output.
        self.full = self.host.tenant("full")
        quotas = {"max_stored_bytes": 16 << 20}
        expect(self.host.operator.patch(f"/v1/tenants/{self.full.id}", json={"quotas": quotas}))
        scope = self.full.scope(limits={"disk_mb": 16})
        self.beyond_quota = [scope.run("seq 200000") for _ in range(2)]

    def _approvals(self):
        """Two scopes are given the same answers. One is left warm, and the other is stopped."""
        network = {"hold_seconds": 0, "temporary_seconds": 3600, "allow": ["by-rule.test"]}
        answers = {
            "lasting": "allow_sandbox",
            "temporary": "allow_temporary",
            "revoked": "allow_sandbox",
            "denied": "deny",
        }
        self.askers, self.pending = {}, {}
        for state in "warm", "stopped":
            scope = self.askers[state] = self.acme.scope(network=network, idle_seconds=3600)
            for name, decision in answers.items():
                decide(self.keys["approver"], *fetch(scope, name)["approvals"], decision)
            [self.pending[state]] = fetch(scope, "pending")["approvals"]
            eventually(lambda scope=scope: fetch(scope, "lasting")["exit_code"] == 0)
            [revoked] = (
                each for each in expect(scope.get("/grants"))["items"] if each["host"] == "revoked.test"
            )
            expect(self.acme.delete(f"/v1/grants/{revoked['id']}"))
        stop(self.askers["stopped"])

    def _snapshots(self):
        source = self.acme.scope()
        upload(source, "/workspace/blob", BLOB)
        source.sh(TREE)
        self.snapshot, self.snapshot_tree = snap(source), fingerprint(source)
        self.snapshot_entries = entries(self.acme, self.snapshot)
        self.unchanged = source

        self.spoiled = self.acme.scope()
        self.spoiled.sh(TREE)
        self.before_spoiling, self.unspoiled_tree = snap(self.spoiled), fingerprint(self.spoiled)
        self.spoiled.sh("rm -r src; echo spoiled >notes.txt; touch litter")

        # Its scope is deleted and it has no fork, so the store has the only copy.
        gone = self.acme.scope()
        upload(gone, "/workspace/blob", BLOB[::-1])
        self.orphan, self.orphan_tree = snap(gone), fingerprint(gone)
        expect(gone.delete())

        self.forks, self.fork_views = {}, {}
        for state in "warm", "stopped":
            child = self.forks[state] = fork(source, self.snapshot, idle_seconds=3600)
            child.sh("sed -i s/one/ONE/ notes.txt; rm -r private dangling; mkdir private; echo new >added")
            self.fork_views[state] = fingerprint(child), changes(child), patch(child)
        stop(self.forks["stopped"])

        # The fork's first edit is merged, and then taken back in the trunk.
        self.trunk = fork(source, self.snapshot)
        self.branch = fork(source, self.snapshot)
        self.branch.sh("sed -i s/one/ONE/ notes.txt")
        expect(merge(self.trunk, self.branch))
        self.trunk.sh("sed -i 's/ONE/one/; s/three/THREE/' notes.txt")
        self.branch.sh("sed -i s/five/FIVE/ notes.txt; rm shortcut; echo new >added")

    def _dashboards(self):
        def login(*flags):
            return re.search(r"postgresql://\S+", self.host.paddock("dashboard-user", "create", *flags))[0]

        self.acme_login, self.everyone_login = login("--tenant", "acme"), login()
        self.logins = json.loads(self.host.paddock("dashboard-user", "list", "--json"))
        sql(
            self.host.database_url,
            """create schema mine;
               create view mine.failures as
                   select c.id, c.command, c.exit_code, s.thread_id
                   from reporting.commands c join reporting.scopes s on s.id = c.scope_id
                   where c.exit_code = 7;
               grant usage on schema mine to public;
               grant select on mine.failures to public""",
        )
