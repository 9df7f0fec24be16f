"""The Debian package, unpacked outside the checkout. `make test-vm` installs it and runs its units."""

import functools
import http.server
import re
import shutil
import subprocess
import threading

import pytest

from harness import ROOT, eventually, expect
from harness.programs import environment
from installation import Installation


def output(*argv):
    env = environment({"MAKEFLAGS": None, "LC_ALL": "C", "DEBFULLNAME": "R&D / Ops", "DEBEMAIL": None})
    return subprocess.check_output(argv, text=True, env=env)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    output(ROOT / "deploy/debian/build.sh", "1.0", folder / "paddock.deb")
    output("dpkg-deb", "--extract", folder / "paddock.deb", folder / "root")
    return folder / "root"


@pytest.fixture
def origin(tmp_path):
    (tmp_path / "forecast").write_text("sunny")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_held_command_goes_on_when_it_is_allowed(root, postgres, origin):
    site = Installation(root, postgres.database(), root / "usr/bin").init()
    with site.server(), site.worker(f"--pin=weather.example={origin}"):
        site.await_worker()
        tenant = site.first_tenant(root / "usr/share/paddock/images/busybox.sh")
        scope = tenant.scope()
        command = scope.run("wget -q http://weather.example/forecast", background=True)
        (asked,) = eventually(lambda: expect(tenant.get("/v1/approvals"))["items"])
        site.paddock("approvals", "decide", asked["id"], "allow_temporary", PADDOCK_KEY=tenant.key)
        assert scope.wait(command)["exit_code"] == 0
        assert site.paddock("cat", "--scope", scope.id, "forecast", PADDOCK_KEY=tenant.key) == "sunny"
        assert "<html" in tenant.get("/", follow_redirects=True).text


@pytest.mark.parametrize("name", ["paddock", "paddock-server", "paddock-worker", "paddock-guest"])
def test_hardening(root, name):
    headers = output("readelf", "--wide", "--program-headers", "--dynamic", root / "usr/bin" / name)
    assert re.search(r"FLAGS_1.* NOW PIE", headers) and "GNU_RELRO" in headers
    assert re.search(r"GNU_STACK.* RW ", headers) and not re.search("TEXTREL|RPATH|RUNPATH", headers)
    # The guest is static and stripped, so ask one of the objects that it is made of.
    code = (
        ROOT / "build/obj/static/common/base/error.o" if name == "paddock-guest" else root / "usr/bin" / name
    )
    symbols = output("readelf", "--wide", "--symbols", code)
    assert "__stack_chk_fail" in symbols and re.search(r"__\w*printf_chk", symbols)


def test_its_builder_is_its_maintainer(root):
    named = output("dpkg-deb", "--field", root.parent / "paddock.deb", "Maintainer")
    assert named == "R&D / Ops <root@localhost>\n"


def test_the_units_name_what_the_package_has(root):
    text = "".join(unit.read_text() for unit in root.glob("usr/lib/systemd/system/*.service"))
    paths = re.findall(r"[=:]/(usr/\S+)", text)
    assert "usr/bin/paddock-worker" in paths and "@PREFIX@" not in text
    assert [path for path in paths if not (root / path).exists()] == []


def test_the_containerfile_copies_all_that_make_needs(tmp_path):
    for line in re.findall(r"^COPY ([^-].*)", (ROOT / "deploy/Containerfile").read_text(), re.MULTILINE):
        *sources, target = line.split()
        (tmp_path / target).mkdir(parents=True, exist_ok=True)
        for source in sources:
            copy = functools.partial(shutil.copytree, dirs_exist_ok=True)
            (copy if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, tmp_path / target)
    planned = subprocess.run(
        ["make", "--dry-run", "deb", "install"],
        cwd=tmp_path,
        env=environment({"MAKEFLAGS": None}),
        capture_output=True,
        text=True,
    )
    assert (planned.returncode, planned.stderr) == (0, "")


def test_it_has_every_file_that_the_images_recipes_read(root):
    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if path.suffix != ".pyc"}

    assert files(root / "usr/share/paddock/images") == files(ROOT / "deploy/images")
