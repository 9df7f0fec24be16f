"""Real tools through the proxy, with no setting of their own but where to go and whom to trust; and load."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from harness import eventually, expect
from origins import Dns, Echo, Web, make_tls
from proxy_client import rows

NAMES = ["web.test", "git.test", "index.test", "files.test", "apt.test", "npm.test"]
TRUST = dict.fromkeys(
    ["CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS"], "/workspace/ca.pem"
)


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    context, certificate = make_tls(tmp_path_factory.mktemp("tls"), *NAMES)
    with Web(tls=context) as server:
        server.certificate = certificate
        yield server


@pytest.fixture(scope="module")
def stack(module_stack, web):
    with Dns() as dns, Echo() as echo:
        yield module_stack(
            *web.pins(*NAMES),
            *echo.pins("echo.test"),
            "--worker-flag=--pool=0",  # a test counts the worker's descriptors, and a blank has some
            env={"PADDOCK_NAMESERVERS": f"127.0.0.1:{dns.port}"},
        )


@pytest.fixture
def scope(tenant, debian, web):
    scope = tenant.scope(
        image=debian, env=TRUST, network={"mode": "allowlist", "allow": [*NAMES, "echo.test:7"]}
    )
    expect(scope.put("/files?path=/workspace/ca.pem", content=web.certificate))
    return scope


def files_below(folder):
    return {f"/{path.relative_to(folder)}": path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_curl_and_wget(scope):
    for scheme in "http", "https":
        assert (
            scope.sh(f"curl -sS {scheme}://web.test/a {scheme}://web.test/b") == "hello from web.test\n" * 2
        )
        assert scope.sh(f"wget -qO- --ca-certificate=ca.pem {scheme}://web.test/") == "hello from web.test\n"
        upload = f"head -c 3000000 /dev/zero | curl -sS -X POST -T - {scheme}://web.test/"
        assert scope.sh(upload) == hashlib.sha256(bytes(3000000)).hexdigest()


def test_git_clone(scope, web, tmp_path):
    script = (
        "git init -q; echo cloned >file; git add file; git -c user.name=a -c user.email=a@b commit -qm one"
    )
    subprocess.run(["sh", "-ec", f"{script}; git update-server-info"], cwd=tmp_path, check=True)
    web.sites["git.test"] = files_below(tmp_path)
    for scheme in "http", "https":
        assert scope.sh(f"git clone -q {scheme}://git.test/.git {scheme} && cat {scheme}/file") == "cloned\n"


def test_pip_is_held_for_its_second_host_and_goes_on(tenant, scope, web):
    wheel, name = io.BytesIO(), "pony-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("pony.py", "print('neigh')")
        archive.writestr("pony-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pony\nVersion: 1.0\n")
        archive.writestr("pony-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("pony-1.0.dist-info/RECORD", "")
    web.sites["index.test"] = {
        "/simple/pony/": f'<!DOCTYPE html><a href="https://files.test/{name}">x</a>'.encode()
    }
    web.sites["files.test"] = {f"/{name}": wheel.getvalue()}
    expect(scope.patch(json={"network": {"allow": ["index.test"]}}))
    command = scope.run(
        "pip -q install --retries 0 -i https://index.test/simple pony && python -m pony", background=True
    )
    [approval] = expect(tenant.get("/v1/approvals?state=pending&wait=60"))["items"]
    assert (approval["host"], approval["port"]) == ("files.test", 443)
    expect(tenant.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": "allow_temporary"}))
    assert scope.wait(command)["stdout"] == "neigh\n"


def test_apt(scope, web, tmp_path):
    site, index = {}, ""
    names = [f"pony{number}" for number in range(4)]  # several, since apt pipelines its requests
    for name in names:
        control = (
            f"Package: {name}\nVersion: 1.0+b1\nArchitecture: all\nMaintainer: a <a@b>\nDescription: test\n"
        )
        (tmp_path / name / "DEBIAN").mkdir(parents=True, mode=0o755)
        (tmp_path / name / "DEBIAN/control").write_text(control)
        (tmp_path / name / name).write_text("neigh\n")
        subprocess.run(["dpkg-deb", "--build", "-Zgzip", name], cwd=tmp_path, check=True, capture_output=True)
        deb = site[f"/{name}.deb"] = (tmp_path / f"{name}.deb").read_bytes()
        index += (
            f"{control}Filename: {name}.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n\n"
        )
    web.sites["apt.test"] = site | {"/Packages": index.encode()}
    scope.sh("echo 'deb [trusted=yes] http://apt.test/ /' >/etc/apt/sources.list", user="root")
    scope.sh(f"apt-get -q update && apt-get -qy install {' '.join(names)}", user="root")
    assert scope.sh("cat /pony*") == "neigh\n" * 4


def install_node(scope):
    """Copies this machine's node and npm into the sandbox, whose image is of the same release."""
    node, npm = (
        Path(shutil.which(name) or pytest.fail(f"run deploy/setup.sh test for {name}")).resolve()
        for name in ("node", "npm")
    )
    libraries = re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", node], text=True))
    folders = [path for path in (npm.parents[1], Path("/usr/share/nodejs")) if path.exists()]
    pack = ["tar", "-cP", "--dereference", "--ignore-failed-read", node, *libraries, *folders]
    with subprocess.Popen(pack, stdout=subprocess.PIPE) as tar:
        expect(scope.put("/files?path=/tmp/node.tar", content=iter(lambda: tar.stdout.read(1 << 20), b"")))
    scope.sh(
        "tar -xf /tmp/node.tar -C / --skip-old-files --no-same-owner --keep-directory-symlink", user="root"
    )
    return node, npm


def test_npm_with_a_scoped_package(scope, web):
    manifest, package = {"name": "@farm/pony", "version": "1.0.0"}, io.BytesIO()
    with tarfile.open(fileobj=package, mode="w:gz") as archive:
        for name, text in ("package.json", json.dumps(manifest)), ("index.js", "console.log('neigh')"):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    version = manifest | {"dist": {"tarball": "https://npm.test/@farm/pony/-/pony-1.0.0.tgz"}}
    listing = {"name": "@farm/pony", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    web.sites["npm.test"] = {
        "/@farm%2fpony": json.dumps(listing).encode(),
        "/@farm/pony/-/pony-1.0.0.tgz": package.getvalue(),
    }
    node, npm = install_node(scope)
    scope.sh(f"{node} {npm} install --no-audit --no-update-notifier --registry http://npm.test/ @farm/pony")
    assert scope.sh(f"{node} -r @farm/pony -e ''") == "neigh\n"
    assert "/@farm%2fpony" in web.paths("npm.test")


CLIENT = """
import socket, struct, sys
def connect(target):
    channel = socket.create_connection(("127.0.0.1", 3128))
    channel.sendall(f"CONNECT {target} HTTP/1.1\\r\\n\\r\\n".encode())
    return channel, channel.recv(4096).split()[1].decode()
"""


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def test_a_sandbox_has_a_cap_on_connections_which_spares_the_others(tenant, scope):
    script = """
held = [connect("echo.test:7") for _ in range(700)]
statuses = [status for _, status in held]
print(statuses.count("200"), statuses.count("503"), flush=True)
sys.stdin.read()
"""
    stream = scope.stream(["python", "-c", CLIENT + script], open_stdin=True)
    assert next(event for event in stream if event.event in ("stdout", "stderr")).bytes == b"512 188\n"
    assert scope.sh("echo commands still run") == "commands still run\n"
    # The script keeps its refused sockets too. They fill the guest's places until the worker has hung up.
    [refusal] = eventually(lambda: scope.run("wget -qO- http://web.test/")["refusals"], 10)
    assert (refusal["host"], refusal["reason"]) == ("web.test", "too_many_connections")
    assert (
        tenant.scope(network={"allow": ["web.test"]}).sh("wget -qO- http://web.test/")
        == "hello from web.test\n"
    )
    expect(scope.post("/stop"))
    stream.close()


def test_thousands_of_connections_leave_rows_and_no_descriptors(stack, scope):
    script = """
for number in range(2000):
    channel, status = connect("echo.test:7" if number % 4 else "127.0.0.1:7")
    assert status == ("200" if number % 4 else "403"), status
    if number % 20 == 1:  # a tunnel counts towards the cap until the origin closes too, so keep in step with it
        channel.shutdown(socket.SHUT_WR)
        assert channel.makefile("rb").read() == b"bye"
    elif number % 3 == 0:
        channel.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    channel.close()
"""
    worker = stack.pid("worker")
    before = descriptors(worker)
    scope.sh(["python", "-c", CLIENT + script])
    assert sum(row["allowed"] for row in rows(stack, scope, 2000)) == 1500
    # The worker may keep a few more connections to its server.
    eventually(lambda: descriptors(worker) <= before + 4)
    eventually(lambda: scope.sh('awk \'$4 != "06" && $4 != "0A" && NR > 1\' /proc/net/tcp') == "", 10)
    [commits] = stack.sql(
        "select count(distinct xmin::text) as n from paddock.egress where scope_id = %s", scope.id
    )
    assert commits["n"] < 1000, "rows are not written in batches"
