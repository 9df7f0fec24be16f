"""Makes OCI layouts by hand, and serves them from a real registry on loopback."""

import gzip
import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx

from harness import eventually

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
TYPE = "application/vnd.oci.image."
PASSWD = "root:x:0:0::/root:/bin/sh\napp:x:1234:2345::/home/app:/bin/sh\nsvc:x:77:77::/nonexistent:/bin/sh\n"


def sha256(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def tar(files):
    """A name that ends in / is a folder, whose value is its owner. A tuple holds a link's target."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, value in files.items():
            member = tarfile.TarInfo(name)
            member.mode, data = 0o755, b""
            if name.endswith("/"):
                member.type, member.uid = tarfile.DIRTYPE, value
            elif isinstance(value, tuple):
                member.type, member.linkname = tarfile.SYMTYPE, value[0]
            else:
                data = value.encode() if isinstance(value, str) else value
                member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def base():
    """A root with a shell, different each time, so that no test finds its digest already there."""
    return {
        "bin/busybox": Path(shutil.which("busybox")).read_bytes(),
        **{f"bin/{name}": ("busybox",) for name in ("sh", "cat", "id", "ls", "touch")},
        "etc/passwd": PASSWD,
        "etc/group": "root:x:0:\nstaff:x:50:\n",
        "etc/unique": str(uuid.uuid4()),
        "root/": 0,
        "home/app/": 1234,
    }


class Layout:
    def __init__(self, folder):
        self.folder = folder
        self.parts = []
        (folder / "blobs/sha256").mkdir(parents=True)
        (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def path(self, descriptor):
        return self.folder / "blobs" / descriptor["digest"].replace(":", "/")

    def blob(self, kind, value):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        descriptor = {"mediaType": TYPE + kind, "digest": sha256(data), "size": len(data)}
        self.path(descriptor).write_bytes(data)
        self.parts.append(descriptor)
        return descriptor

    def layer(self, data, zstd):
        if zstd:
            return self.blob("layer.v1.tar+zstd", subprocess.check_output(["zstd", "-c"], input=data))
        return self.blob("layer.v1.tar+gzip", gzip.compress(data, 0))

    def image(self, *layers, architecture=ARCHITECTURE, zstd=False, **config):
        tars = [tar(files) for files in layers]
        system = {"os": "linux", "architecture": architecture}
        rootfs = {"type": "layers", "diff_ids": [sha256(data) for data in tars]}
        manifest = {
            "schemaVersion": 2,
            "layers": [self.layer(data, zstd) for data in tars],
            "config": self.blob("config.v1+json", {**system, "config": config, "rootfs": rootfs}),
        }
        return {**self.blob("manifest.v1+json", manifest), "platform": system}

    def index(self, *images):
        return self.blob(
            "index.v1+json", {"schemaVersion": 2, "mediaType": TYPE + "index.v1+json", "manifests": images}
        )

    def tag(self, tag):
        """Gives the last part this tag, and gives its reference."""
        entry = self.parts[-1] | {"annotations": {"org.opencontainers.image.ref.name": tag}}
        (self.folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [entry]}))
        return f"oci:{self.folder}:{tag}"

    def source(self, descriptor):
        return f"oci:{self.folder}@{descriptor['digest']}"


class Registry:
    def __init__(self, process, folder, address):
        self.process, self.folder, self.address = process, folder, address

    def push(self, layout, name, auth=None, tag=None):
        """Sends every part, and gives the reference of the last."""
        with httpx.Client(base_url=f"http://{self.address}/v2/{name}", auth=auth, trust_env=False) as client:
            for part in layout.parts:
                data = layout.path(part).read_bytes()
                if re.search("manifest|index", part["mediaType"]):
                    sent = client.put(
                        f"/manifests/{tag if tag and part is layout.parts[-1] else part['digest']}",
                        content=data,
                        headers={"Content-Type": part["mediaType"]},
                    )
                else:
                    place = client.post("/blobs/uploads/").headers["Location"]
                    sent = client.put(f"{place}&digest={part['digest']}", content=data)
                assert sent.status_code == 201, sent.text
        return f"{self.address}/{name}" + (f":{tag}" if tag else f"@{layout.parts[-1]['digest']}")

    def path(self, descriptor):
        digits = descriptor["digest"].removeprefix("sha256:")
        return self.folder / f"docker/registry/v2/blobs/sha256/{digits[:2]}/{digits}/data"


@contextmanager
def serve_registry(folder, **settings):
    assert shutil.which("docker-registry"), "install the package docker-registry"
    config, log = folder / "config.yml", folder / "log"
    storage = {"filesystem": {"rootdirectory": str(folder)}}
    config.write_text(
        json.dumps({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}, **settings})
    )
    with (
        log.open("w") as out,
        subprocess.Popen(["docker-registry", "serve", config], stdout=out, stderr=out) as server,
    ):
        try:
            yield Registry(
                server, folder, eventually(lambda: re.search(r"listening on ([\d.:]+)", log.read_text()))[1]
            )
        finally:
            server.kill()
