"""The other ways to run `true`, each on the stack's own busybox image. Each gives load's arguments."""

import json
import subprocess
import uuid
from pathlib import Path

# crun refuses hybrid cgroups unless the v2 mount is absent from its mount namespace.
WITHOUT_UNIFIED = ["unshare", "--mount", "sh", "-c", 'umount /sys/fs/cgroup/unified && exec "$@"', "sh"]
STRICT_FLAGS = [
    "--network=none",
    "--read-only",
    "--tmpfs=/tmp:size=64m,noexec,nosuid",
    "--cap-drop=all",
    "--security-opt=no-new-privileges",
    "--user=1000",
    "--cpus=1",
    "--memory=1g",
    "--pids-limit=128",
    "--ulimit=nofile=1024:1024",
    "--ulimit=nproc=1024:1024",
]


class Peers:
    def __init__(self, folder, layout, cleanup):
        self.folder, self.layout, self.cleanup = folder, layout, cleanup
        self.name = f"paddock-bench-{uuid.uuid4().hex[:8]}"
        self.call("umoci", "unpack", "--image", f"{layout}:latest", folder / "image")
        self.rootfs = folder / "image/rootfs"

    def call(self, *argv):
        """A runtime changes the owner of its standard streams and hands them to the container, so they are a file."""
        with (self.folder / "peer.log").open("w+") as log:
            if subprocess.run(argv, stdin=log, stdout=log, stderr=log, cwd=self.folder).returncode:
                raise SystemExit(f"{' '.join(map(str, argv))} failed:\n{Path(log.name).read_text()}")

    def prefix(self, runtime):
        """What load itself must run under."""
        return WITHOUT_UNIFIED if runtime == "crun" and Path("/sys/fs/cgroup/unified").is_mount() else []

    def _bundle(self, name, argv):
        bundle = self.folder / name
        bundle.mkdir()
        self.call("runc", "spec", "--bundle", bundle)
        config = json.loads((bundle / "config.json").read_text())
        config["root"]["path"] = str(self.rootfs)
        config["process"] |= {"terminal": False, "args": argv}
        config["linux"]["cgroupsPath"] = f"{self.name}-{name}"
        (bundle / "config.json").write_text(json.dumps(config))
        return bundle

    def bare(self):
        return [self.rootfs / "bin/true"]

    def exec(self, runtime):
        command = [runtime, "--root", self.folder / f"{runtime}-state"]
        bundle = self._bundle(runtime, ["sleep", "86400"])
        self.call(*self.prefix(runtime), *command, "run", "--detach", "--bundle", bundle, self.name)
        self.cleanup.callback(self.call, *self.prefix(runtime), *command, "delete", "--force", self.name)
        return [*command, "exec", self.name, "true"]

    def runc_run(self):
        return [
            "runc",
            "--root",
            self.folder / "run-state",
            "run",
            "--bundle",
            self._bundle("run", ["true"]),
            self.name,
        ]

    def bwrap(self):
        return ["bwrap", "--unshare-all", "--ro-bind", self.rootfs, "/", "--tmpfs", "/tmp", "/bin/true"]

    def podman(self):
        command = ["podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
        command += [f"--{kind}={self.folder}/podman-{kind}" for kind in ("root", "runroot", "tmpdir")]
        self.cleanup.callback(self._remove_cgroups)
        self.call("cp", "-r", self.layout, "busybox")
        self.call(*command, "pull", "oci:busybox:latest")
        self.cleanup.callback(self.call, *command, "rmi", "--all", "--force")
        return [
            *command,
            "run",
            "--rm",
            "--pull=never",
            f"--cgroup-parent=/{self.name}",
            *STRICT_FLAGS,
            "localhost/busybox",
            "true",
        ]

    def _remove_cgroups(self):
        top = Path("/sys/fs/cgroup")
        for parent in [top / self.name, *top.glob(f"*/{self.name}")]:
            if parent.is_dir():
                self.call("find", parent, "-depth", "-type", "d", "-delete")
