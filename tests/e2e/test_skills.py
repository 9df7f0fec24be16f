"""What a sandbox sees at /skills and /memories."""

import gzip
import io
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import sandboxes
from harness import eventually, expect, problem


def entry(name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, io.BytesIO(data)


def put_skill(client, name, *entries, mode="w", **params):
    body = io.BytesIO()
    with tarfile.open(fileobj=body, mode=mode) as tar:
        for info, data in entries:
            tar.addfile(info, data)
    return client.put(f"/v1/skills/{name}", content=body.getvalue(), params=params)


def simple_skill(client, name, text, **params):
    expect(put_skill(client, name, entry("SKILL.md", text.encode()), **params))


def test_a_skill_is_readable_runnable_and_read_only(tenant, scope):
    entries = [
        entry(".", type=tarfile.DIRTYPE, mode=0o700),
        entry("./SKILL.md", b"hello", mode=0o600),
        entry("bin/naïve tool", b"#!/bin/sh\necho ran\n", mode=0o4700),
        entry("link", type=tarfile.SYMTYPE, linkname="SKILL.md"),
        entry("twin", type=tarfile.LNKTYPE, linkname="./SKILL.md"),
    ]
    expect(put_skill(tenant, "pdf", *entries, mode="w:gz"))
    assert scope.sh("cd /mnt/skills/pdf; cat link twin; bin/na*; stat -c %a bin/*") == "hellohelloran\n755\n"
    assert "Read-only" in scope.run("echo x >/skills/pdf/SKILL.md", user="root")["stderr"]


def test_an_empty_subject_does_not_mean_the_tenant(tenant):
    simple_skill(tenant, "a", "the tenant's")
    for refused in tenant.delete("/v1/skills/a?subject="), tenant.get("/v1/scopes?subject="):
        assert '"subject" is empty' in problem(refused, 400, "invalid_request")["detail"]
    assert [skill["name"] for skill in expect(tenant.get("/v1/skills?after="))["items"]] == ["a"]


def test_a_warm_sandbox_follows_every_change(stack, tenant):
    simple_skill(tenant, "a", "a1")
    simple_skill(tenant, "b", "b1")
    scope = tenant.scope(subject="ann")
    show = "ls /skills; cat /skills/*/SKILL.md 2>/dev/null; true"
    assert scope.sh(show) == "a\nb\na1b1"
    guest = sandboxes.record(stack, scope)["pid"]
    simple_skill(tenant, "a", "ann's", subject="ann")
    assert scope.sh(show) == "a\nb\nann'sb1"
    expect(scope.patch(json={"skills": ["b"]}))
    assert scope.get("/files", params={"path": "/skills/a/SKILL.md"}).status_code == 404
    assert scope.sh(show) == "b\nb1"
    expect(tenant.patch("/v1/skills/b", json={"enabled": False}))
    assert scope.sh(show) == ""
    assert sandboxes.record(stack, scope)["pid"] == guest


BAD = {
    "parent": lambda outside: [entry("../escaped", b"x")],
    "absolute": lambda outside: [entry(f"{outside}/escaped", b"x")],
    "through a link": lambda outside: [
        entry("out", type=tarfile.SYMTYPE, linkname=str(outside)),
        entry("out/escaped", b"x"),
    ],
    "hard link": lambda outside: [entry("twin", type=tarfile.LNKTYPE, linkname=f"{outside}/private")],
    "special": lambda outside: [entry("pipe", type=tarfile.FIFOTYPE)],
}


def test_a_bad_tar_fails_the_call_and_writes_nowhere(tenant, scope, tmp_path):
    (tmp_path / "private").write_text("the host's")
    for name, entries in BAD.items():
        simple_skill(tenant, "s", "good")
        assert scope.sh("ls /skills; cat /skills/s/*") == "s\ngood"
        stored = put_skill(tenant, "s", *entries(tmp_path))
        if stored.status_code != 400:
            record = scope.run("ls /skills")
            assert record["state"] == "failed" and "skill s" in record["error"], (name, record)
    assert [path.name for path in tmp_path.iterdir()] == ["private"]
    assert (tmp_path / "private").stat().st_nlink == 1


@pytest.mark.parametrize("profile", ["standard", "strict"])
def test_memories_are_shared_by_one_subject_and_outlive_its_scopes(stack, tenant, profile):
    before = set(stack.dir.glob("worker/memories/*"))
    scopes = [tenant.scope(subject="ann", memories=True, profile=profile) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda scope: scope.sh("echo x >>/memories/notes"), scopes))
    (disk,) = set(stack.dir.glob("worker/memories/*")) - before
    assert scopes[0].sh("cat /memories/notes; stat -c %U /memories/notes") == "x\nx\nx\nuser\n"
    assert tenant.scope(subject="bob", memories=True).sh("ls -A /memories") == ""
    assert tenant.scope(subject="ann").run("ls /memories/notes")["exit_code"] == 1

    for scope in scopes:
        expect(scope.post("/stop"))
        expect(scope.delete())
    later = tenant.scope(subject="ann", memories=True)
    assert later.sh("cat /memories/notes") == "x\nx\nx\n"
    assert "No space" in later.run(f"fallocate -l {disk.stat().st_size} /memories/big")["stderr"]
    expect(tenant.delete("/v1/subjects/ann"))
    eventually(lambda: not disk.exists())


def test_checking_a_skill_inflates_a_bounded_amount(tenant):
    small = entry("SKILL.md")[0].tobuf() + bytes(1024)
    expect(tenant.put("/v1/skills/once", content=gzip.compress(small)), 200)
    for damaged in gzip.compress(gzip.compress(small)), b"\x1f\x8b", gzip.compress(b""):
        problem(tenant.put("/v1/skills/damaged", content=damaged), 400, "invalid_request")
    # A sparse entry says that it is small, however much is stored for it.
    sparse = {"GNU.sparse.size": "1", "GNU.sparse.numblocks": "1", "GNU.sparse.map": f"0,{4 << 30}"}
    head = entry("hole", size=4 << 30, pax_headers=sparse)[0].tobuf()
    huge = gzip.compress(head) + gzip.compress(bytes(1 << 20)) * 4096
    problem(tenant.put("/v1/skills/huge", content=huge), 413, "too_large")
