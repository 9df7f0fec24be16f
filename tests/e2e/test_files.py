"""Transfers and operations on names: whole or not at all, as the sandbox's user, with exact errors."""

import base64
import gzip
import hashlib
import io
import json
import random
import socket
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from harness import events, eventually, problem
from test_file_identity import check_links_stay

MIB = 1 << 20


def put(scope, path, content, **params):
    return scope.put("/files", params={"path": path, **params}, content=content)


def get(scope, path, **options):
    return scope.get("/files", params={"path": path}, **options)


def do(scope, operation, **body):
    return scope.post(f"/files/{operation}", json=body)


def tree(scope, path="/workspace"):
    return [item["path"] for item in do(scope, "list", path=path, depth=9).raise_for_status().json()["items"]]


def helpers(scope):
    """How many processes of the guest there are besides the first."""
    return int(scope.sh('n=$(cat /proc/1/comm); cat /proc/[0-9]*/comm 2>/dev/null | grep -cx "$n"')) - 1


def begin_upload(stack, tenant, scope, target, header):
    url = urlsplit(stack.url)
    connection = socket.create_connection((url.hostname, url.port), timeout=30)
    head = f"PUT {scope.path}{target} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {tenant.key}\r\n"
    connection.sendall(f"{head}{header}\r\nExpect: 100-continue\r\n\r\n".encode())
    assert connection.recv(4096).startswith(b"HTTP/1.1 100")
    return connection


def archive(*members):
    """Each member is a name, its content, and more attributes."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content, attributes in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            for key, value in attributes.items():
                setattr(info, key, value)
            tar.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def test_bytes_round_trip_and_belong_to_the_user(scope):
    for size in (0, 1, 192 << 10, 3 * MIB + 1):
        content = random.Random(size).randbytes(size)
        entry = put(scope, "/workspace/a/b/data", content).raise_for_status().json()
        assert (entry["kind"], entry["size"], entry["mode"], entry["owner"], entry["group"]) == (
            "regular",
            size,
            0o644,
            "user",
            "user",
        )
        response = get(scope, "/workspace//a/./b/data")
        assert (response.content, response.headers["content-length"]) == (content, str(size))
    assert scope.sh("stat -c %U a a/b a/b/data").split() == ["user"] * 3
    assert b"Pid:" in get(scope, "/proc/self/status").content


def test_any_legal_name_round_trips(scope):
    names = [
        "a b+c",
        " x ",
        "-rf",
        "100%41",
        "q?&=#",
        "new\nline",
        "back\\slash",
        "'\"$(x)*",
        "日本é",
        "e\u0301",
        "..x",
        "n" * 255,
    ]
    for name in names:
        put(scope, f"/workspace/{name}", name.encode()).raise_for_status()
        assert get(scope, f"/workspace/{name}").content == name.encode()
    assert tree(scope) == sorted((f"/workspace/{name}" for name in names), key=str.encode)

    raw = b"/tmp/odd/caf\xe9"
    encoded = base64.b64encode(raw).decode()
    scope.put(f"/files?path={quote(raw)}", content=b"bytes").raise_for_status()
    (item,) = do(scope, "list", path="/tmp/odd").json()["items"]
    assert (item["path"], item["path_base64"]) == ("/tmp/odd/caf\ufffd", encoded)
    assert scope.get("/files", params={"path_base64": encoded}).content == b"bytes"
    assert do(scope, "read", path_base64=encoded).json()["content"] == "bytes"
    do(scope, "move", from_base64=encoded, to="/tmp/odd/plain").raise_for_status()
    assert tree(scope, "/tmp/odd") == ["/tmp/odd/plain"]


def test_ranges(scope):
    put(scope, "/workspace/digits", b"0123456789")
    for asked, content, answered in [
        ("2-4", b"234", "2-4"),
        ("7-", b"789", "7-9"),
        ("-2", b"89", "8-9"),
        ("8-99", b"89", "8-9"),
        ("-99", b"0123456789", "0-9"),
    ]:
        response = get(scope, "/workspace/digits", headers={"Range": f"bytes={asked}"})
        assert (response.status_code, response.content, response.headers["content-range"]) == (
            206,
            content,
            f"bytes {answered}/10",
        )
    for asked in ("10-", "-0"):
        response = get(scope, "/workspace/digits", headers={"Range": f"bytes={asked}"})
        problem(response, 416, "range_not_satisfiable")
        assert response.headers["content-range"] == "bytes */10"
    assert get(scope, "/workspace/digits", headers={"Range": "bytes=0-1,4-5"}).content == b"0123456789"


def test_errors_are_exact(scope):
    scope.sh(
        "mkdir d closed; touch d/f f secret kept; chmod 0 secret closed; chmod 444 kept; ln -s loop loop; mkfifo pipe"
    )
    readers = [
        lambda path: get(scope, path),
        lambda path: do(scope, "read", path=path),
        lambda path: do(scope, "edit", path=path, old="a", new="b"),
    ]
    wrong = [
        ("d", 409, "is_directory"),
        ("f/x", 409, "not_a_directory"),
        ("secret", 403, "permission_denied"),
        ("closed/x", 403, "permission_denied"),
        ("loop", 400, "invalid_path"),
        ("pipe", 400, "invalid_path"),
        ("d/../f", 400, "invalid_path"),
        ("a\0b", 400, "invalid_path"),
        ("n" * 256, 400, "invalid_path"),
    ]
    for call in [*readers, lambda path: put(scope, path, b"x")]:
        for name, status, code in wrong:
            problem(call(f"/workspace/{name}"), status, code)
        problem(call("workspace/f"), 400, "invalid_path")
        problem(call("/dev/zero"), 400, "invalid_path")
    for call in readers:
        problem(call("/workspace/no/such"), 404, "file_not_found")
    for operation, extra in [("list", {}), ("glob", {"pattern": "*"})]:
        problem(do(scope, operation, path="/workspace/f", **extra), 409, "not_a_directory")
    for operation, extra in [("list", {}), ("glob", {"pattern": "*"}), ("grep", {"pattern": "x"})]:
        problem(do(scope, operation, path="/workspace/no", **extra), 404, "file_not_found")
        problem(do(scope, operation, path="/workspace/closed", **extra), 403, "permission_denied")
    for path in ("/workspace/kept", "/etc/new", "/skills/new", "/proc/new"):
        problem(put(scope, path, b"x"), 403, "permission_denied")
    problem(put(scope, "/workspace/new/", b"x"), 409, "is_directory")
    problem(do(scope, "mkdir", path="/workspace/f"), 409, "not_a_directory")
    problem(do(scope, "stat", path="/workspace/no"), 404, "file_not_found")
    problem(do(scope, "stat"), 400, "invalid_request")
    assert do(scope, "stat", path="/workspace/pipe").json()["kind"] == "special"
    assert do(scope, "grep", path="/workspace", pattern="x").json() == {
        "items": [],
        "truncated": False,
        "unreadable": 2,
    }


def test_writes_keep_modes_and_links(scope):
    assert put(scope, "/workspace/run", b"1", mode="0o755").json()["mode"] == 0o755
    assert put(scope, "/workspace/run", b"2").json()["mode"] == 0o755
    scope.sh("ln -s run link; ln -s later/file dangling; ln -s /etc/passwd accounts")
    put(scope, "/workspace/link", b"3").raise_for_status()
    put(scope, "/mnt/user-data/dangling", b"4").raise_for_status()
    assert scope.sh("cat run later/file; readlink link") == "34run\n"
    entry = do(scope, "stat", path="/workspace/link").json()
    assert (entry["kind"], entry["symlink_target"], entry["target_kind"]) == ("symlink", "run", "regular")
    assert (
        get(scope, "/workspace/accounts").text
        == scope.sh("cat /etc/passwd")
        != Path("/etc/passwd").read_text()
    )


def test_concurrent_appends_and_edits_all_land(scope):
    parts = [bytes([65 + i]) * 300_000 + b"\n" for i in range(12)]
    put(scope, "/workspace/todo", "".join(f"<{i}>" for i in range(12)).encode())
    with ThreadPoolExecutor(12) as pool:
        list(
            pool.map(
                lambda part: put(scope, "/workspace/new/log", part, append=True).raise_for_status(), parts
            )
        )
        list(
            pool.map(
                lambda i: do(scope, "edit", path="/workspace/todo", old=f"<{i}>", new=".").raise_for_status(),
                range(12),
            )
        )
    assert sorted(get(scope, "/workspace/new/log").content.splitlines(keepends=True)) == parts
    assert get(scope, "/workspace/todo").text == "." * 12


def test_a_broken_upload_changes_nothing(stack, tenant, scope):
    put(scope, "/workspace/file", b"old")
    packed = archive(("file", bytes(MIB), {}))
    for target, header, start in [
        ("/files?path=/workspace/file", f"Content-Length: {2 * MIB}", bytes(MIB)),
        (
            "/files?path=/workspace/file&append=true",
            "Transfer-Encoding: chunked",
            b"%x\r\n%s\r\n" % (MIB, bytes(MIB)),
        ),
        ("/files?path=/workspace/new/file", "Content-Length: 2", b"x"),
        ("/archive?path=/workspace", f"Content-Length: {len(packed)}", packed[: MIB // 2]),
    ]:
        with begin_upload(stack, tenant, scope, target, header) as connection:
            connection.sendall(start)
            assert get(scope, "/workspace/file").content == b"old"
        eventually(lambda: helpers(scope) == 0)
        assert (get(scope, "/workspace/file").content, tree(scope)) == (b"old", ["/workspace/file"])


def test_a_full_disk_leaves_the_old_file(tenant):
    scope = tenant.scope(limits={"disk_mb": 64})
    put(scope, "/workspace/file", b"old")
    problem(put(scope, "/workspace/file", bytes(80 * MIB)), 507, "disk_full")
    problem(put(scope, "/workspace/file", bytes(36 * MIB), append=True), 507, "disk_full")
    assert (get(scope, "/workspace/file").content, tree(scope)) == (b"old", ["/workspace/file"])
    put(scope, "/workspace/file", bytes(30 * MIB)).raise_for_status()


def test_mkdir_move_and_delete(scope):
    assert do(scope, "mkdir", path="/workspace/a/b/").json()["created"] is True
    assert do(scope, "mkdir", path="/workspace/a/b").json()["created"] is False
    scope.sh(
        "echo hi > a/b/f; chmod 750 a/b/f; ln -s b/f a/link; mkdir keep; touch keep/me; ln -s /workspace/keep a/out"
    )
    # /tmp is another mount, so the second and third moves are copies.
    for source, target in [
        ("/workspace/a", "/workspace/x/y"),
        ("/workspace/x/y", "/tmp/z"),
        ("/tmp/z/b/f", "/workspace/f"),
    ]:
        assert do(scope, "move", **{"from": source, "to": target}).raise_for_status().json()["path"] == target
        problem(do(scope, "stat", path=source), 404, "file_not_found")
    assert scope.sh("cat f; stat -c %a f; readlink /tmp/z/link") == "hi\n750\nb/f\n"
    problem(do(scope, "move", **{"from": "/tmp/z", "to": "/tmp/z/in/side"}), 400, "invalid_path")
    problem(do(scope, "move", **{"from": "/tmp/z", "to": "/workspace/keep"}), 409, "conflict")
    problem(do(scope, "move", **{"from": "/workspace/f", "to": "/workspace/keep"}), 409, "is_directory")

    problem(scope.delete("/files", params={"path": "/tmp/z"}), 409, "is_directory")
    problem(
        scope.delete("/files", params={"path": "/workspace", "recursive": True}), 403, "permission_denied"
    )
    for params in ({"path": "/tmp/z", "recursive": True}, {"path": "/workspace/x"}, {"path": "/workspace/f"}):
        assert scope.delete("/files", params=params).status_code == 204
        problem(scope.delete("/files", params=params), 404, "file_not_found")
    assert tree(scope) == ["/workspace/keep", "/workspace/keep/me"]


@pytest.mark.parametrize("zipped", [False, True])
def test_archives_round_trip(scope, zipped):
    deep = "/".join(["é" * 60] * 3)
    packed = archive(
        ("./locked", b"", {"type": tarfile.DIRTYPE, "mode": 0o555}),
        ("./locked/run", b"#!", {"mode": 0o4755, "mtime": 1_000_000_000, "uid": 7}),
        (deep, b"deep", {}),
        ("caf\udce9", b"latin", {}),
        ("link", b"", {"type": tarfile.SYMTYPE, "linkname": "locked/run"}),
        ("twin", b"", {"type": tarfile.LNKTYPE, "linkname": "./locked/run"}),
        ("pipe", b"", {"type": tarfile.FIFOTYPE}),
    )
    answer = scope.put(
        "/archive", params={"path": "/workspace/in"}, content=gzip.compress(packed) if zipped else packed
    )
    assert answer.json() == {"entries": 6, "skipped": 1}
    scope.sh("mkfifo in/pipe")
    response = scope.get("/archive", params={"path": "/workspace/in", "gzip": zipped})
    with tarfile.open(fileobj=io.BytesIO(response.content), mode="r:gz" if zipped else "r:") as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}
        assert files == {"locked/run": b"#!", "twin": b"#!", deep: b"deep", "caf\udce9": b"latin"}
        run = tar.getmember("locked/run")
        assert (run.mode, run.mtime, run.uid, tar.getmember("locked").mode) == (
            0o755,
            1_000_000_000,
            1000,
            0o555,
        )
        assert tar.getmember("link").linkname == "locked/run"


def test_bad_archives_are_refused(scope):
    def unpack(content):
        return scope.put("/archive", params={"path": "/workspace/in"}, content=content)

    for junk in (b"", b"not a tar" * 200, archive(("cut", bytes(5000), {}))[:3000]):
        problem(unpack(junk), 400, "invalid_request")
    for name in ("../out", "/workspace/out"):
        problem(unpack(archive((name, b"x", {}))), 400, "invalid_path")
    problem(
        unpack(archive(("up", b"", {"type": tarfile.SYMTYPE, "linkname": ".."}), ("up/out", b"x", {}))),
        409,
        "not_a_directory",
    )
    assert tree(scope) == ["/workspace/in", "/workspace/in/up"]
    scope.sh("touch in/secret; chmod 0 in/secret")
    problem(scope.get("/archive", params={"path": "/workspace/in"}), 403, "permission_denied")


def test_files_need_no_program_in_the_image(scope):
    scope.run("rm -rf /bin /usr", user="root")
    assert scope.run(["/bin/sh", "-c", "true"])["exit_code"] == 127
    put(scope, "/workspace/a.txt", b"one\n").raise_for_status()
    do(scope, "edit", path="/workspace/a.txt", old="one", new="two").raise_for_status()
    assert do(scope, "read", path="/workspace/a.txt").json()["content"] == "two\n"
    assert do(scope, "grep", path="/workspace", pattern="tw.").json()["items"][0]["text"] == "two"
    assert b"two\n" in scope.get("/archive", params={"path": "/workspace"}).content


def test_only_those_who_may_execute_see_files(tenant, scope):
    put(scope, "/workspace/a", b"private")
    stranger = tenant.with_key(role="agent", scope_id=tenant.scope().id)
    for client, status, code in [
        (tenant.with_key(role="viewer"), 403, "forbidden"),
        (stranger, 404, "not_found"),
    ]:
        for route in ("/files", "/archive", "/files/watch"):
            problem(client.get(scope.path + route, params={"path": "/workspace/a"}), status, code)
        problem(
            client.put(f"{scope.path}/files", params={"path": "/workspace/a"}, content=b"x"), status, code
        )


def test_watch(tenant, scope):
    scope.sh("mkdir -p w/old")
    problem(scope.get("/files/watch", params={"path": "/workspace/no"}), 404, "file_not_found")
    with tenant.stream(
        "GET", f"{scope.path}/files/watch", params={"path": "/workspace/w", "recursive": True}
    ) as response:
        changes = ((e.event, e.data.get("path", "").removeprefix("/workspace/w/")) for e in events(response))
        assert next(changes) == ("ready", "")
        put(scope, "/workspace/w/old/a", b"x")
        assert [next(changes), next(changes)] == [("create", "old/a"), ("write", "old/a")]
        scope.sh("mkdir -p w/new/deep")
        assert ("create", "new/deep") in changes
        scope.sh("chmod 600 w/old/a; mv w/old/a w/new/deep/b; rm w/new/deep/b")
        for change in [
            ("chmod", "old/a"),
            ("rename", "old/a"),
            ("create", "new/deep/b"),
            ("remove", "new/deep/b"),
        ]:
            assert change in changes
        scope.sh("rm -r w")
        assert list(changes)[-1] == ("gone", "")


def test_a_slow_search_blocks_nothing_and_stops_with_its_client(stack, tenant, scope):
    put(scope, "/workspace/slow", b"ab" * 2 * MIB + b"\n")
    search = {"path": "/workspace/slow", "pattern": "(?=[ab]*+$)[ab][ab]aa|(?=[ab]*+c)"}
    body = json.dumps(search)
    url = urlsplit(stack.url)
    with socket.create_connection((url.hostname, url.port)) as connection:
        head = f"POST {scope.path}/files/grep HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {tenant.key}"
        connection.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        eventually(lambda: helpers(scope) == 1)
        assert do(scope, "stat", path="/workspace/slow").status_code == 200
    # Well short of the 30 seconds after which the search would end by itself.
    eventually(lambda: helpers(scope) == 0, seconds=20)
    assert do(scope, "grep", **search, timeout_seconds=1).json() == {
        "items": [],
        "truncated": True,
        "unreadable": 0,
    }


def memory_mib(stack, program, field):
    status = Path(f"/proc/{stack.pid(program)}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def test_a_gibibyte_each_way_takes_little_memory(stack, tenant, scope):
    """A sanitizer holds on to freed memory, so under it a smaller file only checks the bytes."""
    sanitized = memory_mib(stack, "server", "VmSize") > MIB
    block, count = random.Random(1).randbytes(MIB), 32 if sanitized else 1024
    sent, received = hashlib.sha1(), hashlib.sha1()
    for program in ("server", "worker"):
        Path(f"/proc/{stack.pid(program)}/clear_refs").write_text("5")

    def blocks():
        for i in range(count):
            numbered = b"%8d" % i + block[8:]
            sent.update(numbered)
            yield numbered

    assert put(scope, "/workspace/big", blocks()).json()["size"] == count * MIB
    with tenant.stream("GET", f"{scope.path}/files", params={"path": "/workspace/big"}) as response:
        # The sandbox reads the whole file while this reader waits: time enough to fill any buffer.
        scope.sh("cat big > /dev/null")
        for chunk in response.iter_raw():
            received.update(chunk)
    scope.delete("")
    assert received.digest() == sent.digest()
    assert sanitized or max(memory_mib(stack, program, "VmHWM") for program in ("server", "worker")) < 64


def test_what_gvisor_does_differently(new_stack):
    """It has no O_TMPFILE, follows links that it is told not to, and reports no hang-up to poll."""
    stack = new_stack("--runtime=runsc")
    tenant = stack.tenant()
    test_a_broken_upload_changes_nothing(stack, tenant, tenant.scope())
    scope = tenant.scope()
    test_bad_archives_are_refused(scope)
    test_bytes_round_trip_and_belong_to_the_user(scope)
    check_links_stay(tenant.scope())
    test_a_slow_search_blocks_nothing_and_stops_with_its_client(stack, tenant, scope)
