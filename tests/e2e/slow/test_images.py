"""Images are pinned by digest, and come whole or not at all; and the starter recipes hold what they promise."""

import os
import re
import signal
import socket
import subprocess
import uuid

import psycopg
import pytest

from command_line import Cli
from harness import ROOT, eventually, expect, problem
from harness.leftovers import alive, descendants
from oci import Layout, base, serve_registry

RECIPES = ROOT / "deploy/images"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with serve_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "a layout")


@pytest.fixture(params=["layout", "registry"])
def origin(request, layout, registry):
    """Publishes the layout's last part. Gives its source, and what tells where each blob is kept."""
    if request.param == "layout":
        return lambda: (layout.source(layout.parts[-1]), layout)
    return lambda: (registry.push(layout, f"team/{uuid.uuid4().hex}"), registry)


@pytest.fixture
def add(stack):
    return lambda source: stack.add_image(uuid.uuid4().hex, source)


@pytest.fixture
def store(stack):
    return stack.dir / "worker/images"


@pytest.fixture
def refused(add, store):
    def refusal(source):
        before = set(store.iterdir())
        image = add(source)
        assert image["state"] == "failed"
        assert set(store.iterdir()) <= before
        return image["error"]

    return refusal


def test_layers_whiteouts_platforms_env_and_user(tenant, layout, origin, add):
    layers = [
        {**base(), "data/kept": "one", "data/changed": "old", "data/gone": "x", "hidden/old": "x"},
        {"data/changed": "new", "data/.wh.gone": ""},
        {"hidden/.wh..wh..opq": "", "hidden/new": ""},
    ]
    foreign = layout.image(base(), architecture="s390x")
    layout.index(foreign, layout.image(*layers, User="app", Env=["PATH=/bin", "GREETING=a=b c"]))
    image = add(origin()[0])
    assert (image["state"], image["error"], image["digest"]) == ("ready", None, layout.parts[-1]["digest"])
    assert image["done_bytes"] == image["total_bytes"] == sum(part["size"] for part in layout.parts[3:6])
    scope = tenant.scope(image=image["name"])
    seen = scope.sh(
        'ls /data/* /hidden/*; cat /data/*; echo; id -u; id -g; echo "$GREETING|$HOME|$PATH"; touch ~/x ./x'
    )
    assert seen.splitlines() == [
        "/data/changed",
        "/data/kept",
        "/hidden/new",
        "newone",
        "1234",
        "2345",
        "a=b c|/home/app|/bin",
    ]


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("", "0 0 /root"),
        ("app:staff", "1234 50 /home/app"),
        ("4321:99", "4321 99 /workspace"),
        ("svc", "77 77 /workspace"),
    ],
)
def test_user_and_home(tenant, layout, add, user, expected):
    image = add(layout.source(layout.image(base(), User=user)))
    assert (
        tenant.scope(image=image["name"]).sh("touch ~/x && echo $(id -u) $(id -g) $HOME").strip() == expected
    )


@pytest.mark.parametrize(
    "source", ["127.0.0.1:1/app:latest", "127.0.0.1:1/app", "oci:/nowhere", "oci:/nowhere@sha256:12ab"]
)
def test_a_source_needs_a_digest(operator, source):
    name = uuid.uuid4().hex
    problem(operator.post("/v1/images", json={"name": name, "source": source}), 400, "image_not_pinned")
    assert operator.get("/v1/images", params={"name": name}).json()["items"] == []


def test_a_tag_may_stand_beside_the_digest(layout, origin, add):
    layout.image({"unique": str(uuid.uuid4())})
    assert add(origin()[0].replace("@", ":no-such-tag@"))["state"] == "ready"


@pytest.fixture(params=["layout", "registry"])
def tag(request, layout, registry):
    """Gives the layout's last part a tag, and gives its source."""
    if request.param == "layout":
        return layout.tag
    name = f"team/{uuid.uuid4().hex}"
    return lambda word: registry.push(layout, name, tag=word)


def test_a_tag_is_looked_up_once(stack, operator, tenant, layout, tag):
    name = uuid.uuid4().hex
    digest = layout.index(layout.image({**base(), "version": "one"}))["digest"]
    source = tag("v1")
    first = stack.add_image(name, source, resolve=True)
    assert (first["state"], first["digest"], first["source"]) == ("ready", digest, f"{source}@{digest}")
    assert stack.add_image(name, source, resolve=True) == first
    assert expect(operator.get("/v1/images", params={"name": name}))["items"] == [first]

    moved = layout.image({**base(), "version": "two"})["digest"]
    tag("v1")
    assert tenant.scope(image=name).sh("cat /version") == "one"
    missing = stack.add_image(name, source + "0", resolve=True)
    assert (missing["state"], missing["digest"]) == ("failed", None) and "tag" in missing["error"]
    assert stack.add_image(name, source, resolve=True)["digest"] == moved
    assert tenant.scope(image=name).sh("cat /version") == "two"


def test_a_name_moves_once_its_new_image_is_ready(stack, operator, tenant, new_tenant, layout):
    name = uuid.uuid4().hex
    old = stack.add_image(name, layout.source(layout.image({**base(), "v": "old"})), tenants=[tenant.name])
    expect(tenant.patch("/v1/tenant", json={"image": name}))
    kept = tenant.scope(thread_id="kept", image=name)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        source = f"127.0.0.1:{silent.getsockname()[1]}/app:latest"
        slow = expect(operator.post("/v1/images", json={"name": name, "source": source, "resolve": True}))
        other = {"name": name, "source": old["source"]}
        problem(operator.post("/v1/images", json=other), 409, "conflict")
        assert tenant.scope().sh("cat /v") == "old"
    eventually(lambda: expect(operator.get(f"/v1/images/{slow['id']}"))["state"] == "failed")
    assert expect(tenant.scope(image=name).get())["image"]["id"] == old["id"]

    new = stack.add_image(name, layout.source(layout.image({**base(), "v": "new"})))
    assert (new["tenants"], new["replaced_at"]) == ([tenant.name], None)
    assert expect(operator.get(f"/v1/images/{old['id']}"))["replaced_at"]
    assert tenant.scope().sh("cat /v") == tenant.scope(image=name).sh("cat /v") == "new"
    assert tenant.scope(thread_id="kept", image=name).id == kept.id
    assert kept.sh("cat /v") == "old"
    problem(new_tenant().post("/v1/scopes", json={"thread_id": "t", "image": name}), 400, "invalid_request")

    problem(operator.delete(f"/v1/images/{old['id']}"), 409, "conflict")
    Cli(stack.url, tenant.key).run("cutover", "--image", name)
    assert kept.sh("cat /v") == "new"
    expect(operator.delete(f"/v1/images/{old['id']}"), 204)
    assert tenant.scope().sh("cat /v") == "new"


def test_links_in_an_image_do_not_lead_to_the_host(tenant, layout, add, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("the host's")
    for links in ("workspace", "usr", "etc/profile.d"), ("workspace/link", "usr/local", "etc/hostname"):
        files = {name: (str(outside),) for name in links}
        scope = tenant.scope(image=add(layout.source(layout.image(base() | files, User="app")))["name"])
        assert scope.sh("! cat file link/file") == ""
    assert [(path.name, path.stat().st_uid) for path in outside.iterdir()] == [("file", 0)]


def test_zstd_layers(tenant, layout, origin, add):
    layout.image({**base(), "gone": "x"}, {".wh.gone": "", "file": "packed"}, zstd=True)
    image = add(origin()[0])
    assert (image["error"], image["digest"]) == (None, layout.parts[-1]["digest"])
    assert tenant.scope(image=image["name"]).sh("cat /file; ! ls /gone") == "packed"


def test_what_is_not_used_is_named(stack, tenant, layout, add):
    unused = {"Entrypoint": ["/start\x1b[2J"], "WorkingDir": "/app", "Volumes": {"/data": {}}}
    layout.image({"high/": 70000, "unique": str(uuid.uuid4())}, **unused)
    source = layout.tag("latest").removesuffix(":latest")
    cli = Cli(stack.url, tenant.key, stack.operator_key)
    said = cli.refusal("image", "add", uuid.uuid4().hex, source, code=0)
    warnings = add(layout.source(layout.parts[-1]))["warnings"]  # the worker has it by now
    for warning, about in zip(warnings, ["Entrypoint", "WorkingDir /app", "/data", "/high"], strict=True):
        assert about in warning and warning in said
    assert "\x1b" not in said
    assert add(layout.source(layout.image(base(), WorkingDir="/workspace", Cmd=["sh"])))["warnings"] == []


def test_a_new_scope_starts_with_the_images_workspace(tenant, layout, add):
    files = {"workspace/src/main": "code", "workspace/.hidden": "x", "workspace/link": ("/etc/passwd",)}
    large = {"workspace/large": b"x" * (20 << 20), "bin/rm": ("busybox",)}
    name = add(layout.source(layout.image(base() | files | large, User="app")))["name"]
    scope = tenant.scope(image=name)
    seen = scope.sh("ls -A; echo ' changed' >>src/main; cat src/main; rm .hidden large")
    assert seen == ".hidden\nlarge\nlink\nsrc\ncode changed\n"
    expect(scope.post("/stop"))
    fork = tenant.scope(from_snapshot=expect(scope.post("/snapshots", json={}))["id"])
    assert scope.sh("ls -A") == fork.sh("ls -A") == "link\nsrc\n"
    assert tenant.scope(image=name, profile="strict").sh("cat src/main; ! touch /etc/passwd") == "code"

    unused = tenant.scope(image=name)
    fork = tenant.scope(from_snapshot=expect(unused.post("/snapshots", json={}))["id"])
    assert unused.sh("cat src/main") == fork.sh("cat src/main") == "code"

    record = tenant.scope(image=name, limits={"disk_mb": 16}).run("true")
    assert record["state"] == "failed" and "larger disk_mb" in record["error"]


STOCK_PROFILE = """export PATH=/usr/local/bin:/usr/bin:/bin:/usr/games:/added
for script in /etc/profile.d/*.sh; do . $script; done"""


@pytest.mark.parametrize("profile", ["standard", "strict"])
def test_a_login_shell_keeps_its_path(tenant, layout, add, profile):
    files = {"etc/profile": STOCK_PROFILE, "bin/tr": ("busybox",), "bin/sed": ("busybox",)}
    image = add(layout.source(layout.image(base() | files, Env=["PATH=/opt/my tools:/bin"])))
    scope = tenant.scope(image=image["name"], profile=profile)
    assert scope.sh("echo $PATH", login=True) == "/added:/opt/my tools:/bin\n"
    assert scope.sh("PATH=/venv:$PATH sh -lc 'echo $PATH'") == "/added:/venv:/opt/my tools:/bin\n"
    assert scope.sh("echo $PATH", login=True, env={"PATH": "/only"}).startswith("/only:/usr/local/bin:")


def test_a_login_shell_keeps_its_path_under_debians_own_profile(tenant, debian):
    scope = tenant.scope(image=debian, env={"PATH": "/opt/venv/bin:/usr/bin:/bin"})
    scope.sh("cp /usr/share/base-files/profile /etc/profile", user="root")
    for shell, user in ("sh", "user"), ("bash", "user"), ("bash", "root"):
        assert scope.sh("echo $PATH", login=True, shell=shell, user=user) == "/opt/venv/bin:/usr/bin:/bin\n"


def test_a_wrong_digest_is_refused(layout, origin, refused):
    layout.image({"file": "x"})
    assert "digest" in refused(origin()[0][:-64] + os.urandom(32).hex())


@pytest.mark.parametrize("part", range(4), ids=["layer", "config", "manifest", "index"])
def test_a_corrupt_part_is_refused(layout, origin, refused, part):
    layout.index(layout.image({"unique": str(uuid.uuid4())}))
    source, keeper = origin()
    blob = keeper.path(layout.parts[part])
    # Each stays well formed and keeps its size, so only its digest can give it away.
    data = blob.read_bytes()
    blob.write_bytes(data.replace(b": ", b":\t", 1) if part else data[:4] + b"TIME" + data[8:])
    assert re.search("corrupt|does not match", refused(source))


def test_refusals_name_their_cause(layout, refused):
    assert '"ghost"' in refused(layout.source(layout.image({"file": "x"}, User="ghost")))
    assert "above 65535" in refused(layout.source(layout.image({"file": "x"}, User="70000")))
    foreign = layout.image({"file": "x"}, architecture="s390x")
    assert "is for linux/s390x" in refused(layout.source(foreign))
    assert "no variant" in refused(layout.source(layout.index(foreign)))
    assert "no OCI layout" in refused(f"oci:{layout.folder}/absent@{foreign['digest']}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "cannot reach" in refused(f"127.0.0.1:{closed.getsockname()[1]}/app@{foreign['digest']}")


def test_a_layer_cannot_write_outside_its_root(layout, add, tmp_path):
    add(
        layout.source(
            layout.image(
                {"out": (str(tmp_path),)},
                {"out/escaped": "x", f"../../../../../../../..{tmp_path}/climbed": "x"},
            )
        )
    )
    assert list(tmp_path.iterdir()) == [layout.folder]


def test_deleting_an_image_ends_its_fetch(operator, store):
    before = set(store.iterdir())
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        source = f"127.0.0.1:{silent.getsockname()[1]}/app@sha256:{os.urandom(32).hex()}"
        image = operator.post("/v1/images", json={"name": uuid.uuid4().hex, "source": source}).json()
        with silent.accept()[0]:
            assert operator.delete(f"/v1/images/{image['id']}").status_code == 204
            eventually(lambda: set(store.iterdir()) <= before)


HOLD_SYNCS = """
create function public.hold() returns trigger language plpgsql security definer
as 'begin perform pg_advisory_xact_lock_shared(1); return null; end';
create trigger hold before update of capacity on paddock.workers execute function public.hold()
"""


def test_an_image_is_not_ready_while_a_sync_that_lacks_it_is_on_its_way(new_stack, layout, registry):
    """That sync would take the image off the worker's list, and commands would be refused until the next one."""
    stack = new_stack()
    stack.sql(HOLD_SYNCS)
    digest, store = layout.image(base())["digest"], stack.dir / "worker/images"
    source = registry.push(layout, "overtaken")

    def add(name, source):
        path = (
            "/v1/images/"
            + stack.operator.post("/v1/images", json={"name": name, "source": source}).json()["id"]
        )
        return lambda: stack.operator.get(path).json()["state"]

    with socket.create_server(("127.0.0.1", 0)) as silent, psycopg.connect(stack.database_url) as gate:
        registry.process.send_signal(signal.SIGSTOP)
        try:
            state = add("app", source)
            later = add("later", f"127.0.0.1:{silent.getsockname()[1]}/app@sha256:{'0' * 64}")
            eventually(lambda: len(list(store.glob("draft-*"))) == 2)
            gate.execute("select pg_advisory_xact_lock(1)")
            eventually(
                lambda: stack.sql(
                    "select 1 from pg_locks where locktype = 'advisory' and objid = 1 and not granted"
                )
            )
        finally:
            registry.process.send_signal(signal.SIGCONT)
        eventually((store / digest.removeprefix("sha256:")).exists)
        # Reports arrive in order, so this failure comes after whatever was said about the first image.
        silent.close()
        eventually(lambda: later() == "failed")
        assert state() == "pulling"
    eventually(lambda: state() == "ready")
    assert stack.tenant().scope(image="app").sh("id -u") == "0\n"


def programs_of(ancestor, name):
    listed = subprocess.run(["pgrep", "-x", name], capture_output=True, text=True).stdout.split()
    return set(map(int, listed)) & set(descendants(ancestor))


def test_a_private_registry_and_a_worker_killed_while_fetching(new_stack, layout, tmp_path):
    passwords = tmp_path / "htpasswd"
    bcrypt = subprocess.check_output(["perl", "-e", "print crypt('secret', '$2b$04$' . '.' x 22)"], text=True)
    passwords.write_text(f"robot:{bcrypt}\n")
    # As under systemd, the worker is not in the session that logs in.
    stack = new_stack(env={"XDG_RUNTIME_DIR": tmp_path, "HOME": tmp_path})
    store = stack.dir / "worker/images"
    with serve_registry(tmp_path, auth={"htpasswd": {"realm": "test", "path": str(passwords)}}) as private:
        layout.image(base())
        source = private.push(layout, "app", auth=("robot", "secret"))
        cure = re.search("`sudo (skopeo login .*?)`", stack.add_image("anonymous", source)["error"])[1]
        login = [*cure.split(), "--tls-verify=false", "-urobot", "--password-stdin"]
        subprocess.run(login, input=b"secret", check=True)
        private.process.send_signal(signal.SIGSTOP)
        image = stack.operator.post("/v1/images", json={"name": "app", "source": source}).json()
        [draft] = eventually(lambda: list(store.glob("draft-*")))
        fetching = eventually(lambda: programs_of(stack.pid("worker"), "skopeo"))
        stack.kill("worker")
        eventually(lambda: not any(map(alive, fetching)), 10)  # sooner than skopeo gives up by itself
        private.process.send_signal(signal.SIGCONT)
        eventually(lambda: stack.operator.get(f"/v1/images/{image['id']}").json()["state"] == "ready")
    assert not draft.exists()
    assert stack.tenant().scope(image="app").sh("id -u") == "0\n"


def test_the_cli_adds_lists_and_deletes(stack, tenant, layout, store):
    cli, name = Cli(stack.url, tenant.key, stack.operator_key), uuid.uuid4().hex
    image = layout.image(base())
    folder = store / image["digest"].removeprefix("sha256:")
    with cli.terminal("image", "add", name, layout.source(image)) as screen:
        screen.expect(r"\[#+\] 100%")
        screen.expect(r"state +ready")
        assert screen.process.wait(60) == 0
    assert store.stat().st_mode & 0o777 == 0o700
    assert sorted(path.name for path in folder.iterdir()) == ["config.json", "rootfs"]
    assert re.search(f"{name} +ready", Cli(stack.url, tenant.key).text("image", "list"))
    assert cli.json("image", "update", name, "--tenant", "")["tenants"] == []
    assert cli.json("image", "update", name, "--all-tenants")["tenants"] is None
    cli.run("image", "delete", name)
    eventually(lambda: not folder.exists())
    assert "no OCI layout" in cli.refusal("image", "add", name, f"oci:/absent@sha256:{'0' * 64}")


def test_busybox_recipe_is_safe_to_run_twice_at_once(tmp_path):
    command = [RECIPES / "busybox.sh", "out dir/"]
    runs = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    first, second = (run.communicate(timeout=60)[0] for run in runs)
    assert first == second
    assert re.fullmatch(f"oci:{tmp_path}/out dir@sha256:[0-9a-f]{{64}}\n", first)


def test_debian_recipe(tenant, debian):
    scope = tenant.scope(image=debian)
    assert scope.sh("echo $(id -un) $(id -u) $HOME; touch ~/x") == "user 1000 /home/user\n"
    scope.sh("set -e; for tool in bash ls python python3 git curl wget ps; do $tool --version; done")
    scope.sh("python -c 'import ensurepip, ssl, venv; assert ssl.create_default_context().get_ca_certs()'")
    assert (
        scope.run("echo $PATH", login=True)["stdout"]
        == scope.sh("bash -lc 'echo $PATH'")
        == scope.sh("echo $PATH")
    )
    scope.sh("! grep -ris -e proxy -e Check-Valid /etc/apt/apt.conf* /etc/pip.conf")
    scope.sh(
        """set -e
        mkdir demo-1.dist-info
        echo 'print("installed")' >demo.py
        printf 'Metadata-Version: 2.1\\nName: demo\\nVersion: 1\\n' >demo-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' >demo-1.dist-info/WHEEL
        touch demo-1.dist-info/RECORD
        python -m zipfile -c demo-1-py3-none-any.whl demo.py demo-1.dist-info
        pip install --no-index ./*.whl"""
    )
    assert scope.sh("cd / && python -m demo") == "installed\n"
    installed = scope.run(
        """set -e
        mkdir -p p/DEBIAN p/opt && echo hello >p/opt/hello
        printf 'Package: p\\nVersion: 1\\nArchitecture: all\\n' >p/DEBIAN/control
        printf 'Maintainer: m\\nDescription: d\\n' >>p/DEBIAN/control
        dpkg-deb -b p && apt-get install -y ./p.deb && cat /opt/hello""",
        user="root",
    )
    assert installed["stdout"].endswith("hello\n"), installed["stderr"]
