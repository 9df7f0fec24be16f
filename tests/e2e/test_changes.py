"""Choosing among a workspace's changes: patterns, .gitignore files, folded folders and pages."""

import base64
import io
import json
import random
import subprocess
import tarfile

import pytest

from harness import expect, problem
from paddock_sandbox import Client
from workspaces import changes, fork, patch, snap

NAMES = ["a", "b", "a.log", "b.o", "build", "x y", "é"]
RULES = [
    *NAMES,
    "*.log",
    "*.o",
    "a/",
    "/b",
    "a/b",
    "**/build",
    "a/**",
    "build/*",
    "?",
    "[ab].*",
    "*",
    "*/",
    "# a",
]
MODULES = (
    "for p in $(seq 110); do mkdir -p app/node_modules/$p; (cd app/node_modules/$p; touch $(seq 10)); done"
)


def listed(scope, **params):
    return expect(scope.get("/changes", params=params), 200)


def upload(scope, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    expect(scope.put("/archive", params={"path": "/workspace"}, content=packed.getvalue()))


def random_files(chance, folder, depth):
    files = {}
    if chance.random() < 0.7:
        rules = [
            chance.choice(["", "", "!"]) + rule for rule in chance.choices(RULES, k=chance.randint(1, 4))
        ]
        files[f"{folder}.gitignore"] = chance.choice(["\n", "\r\n"]).join(rules)
    for name in chance.sample(NAMES, 4):
        is_folder = depth and chance.random() < 0.6
        files |= random_files(chance, f"{folder}{name}/", depth - 1) if is_folder else {folder + name: ""}
    return files


def test_gitignore_files_leave_out_what_git_does(scope, tmp_path):
    chance = random.Random(1)
    files = {".gitignore": "\ufeffvendor/\n", "own/.gitignore": "!vendor", "own/vendor/f": "", "vendor/f": ""}
    for n in range(60):
        files |= random_files(chance, f"{n}/", 3)
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(text.encode())
    listing = "git init -q && git ls-files -z --others --exclude-per-directory=.gitignore"
    shown = set(subprocess.check_output(listing, shell=True, cwd=tmp_path, text=True).split("\0")[:-1])
    empty = snap(scope)["id"]
    upload(scope, files)
    answer = listed(scope, against=empty, gitignore=True)
    assert {item["path"] for item in answer["items"]} == shown
    assert "own/vendor/f" in shown and answer["excluded"] == len(files) - len(shown) > 300
    assert listed(scope, against=empty)["total"] == len(files)


def test_what_git_tracks_is_not_left_out(scope, tmp_path):
    (tmp_path / "kept.log").write_text("old")
    subprocess.run("git init -q && git add kept.log", shell=True, cwd=tmp_path, check=True)
    archive = subprocess.check_output(["tar", "-cC", tmp_path, "."])
    expect(scope.put("/archive", params={"path": "/workspace"}, content=archive))
    scope.sh("echo '*.log' > .gitignore; echo old > other.log; touch gone.log")
    child = fork(scope)
    child.sh("echo new | tee kept.log other.log new.log; rm gone.log")
    assert changes(child, gitignore=True) == {"kept.log": "modified"}
    assert changes(child, gitignore=True, exclude="kept.*") == {}


def test_a_hostile_gitignore_is_passed_over_or_refused(scope):
    child = fork(scope)
    child.sh("mkdir pipe link; mkfifo pipe/.gitignore; echo '*' > all; ln -s ../all link/.gitignore")
    child.sh("touch pipe/f link/f")
    assert set(changes(child, gitignore=True)) == {"all", "link/.gitignore", "link/f", "pipe/f"}
    child.sh("head -c 300000 /dev/zero > .gitignore")
    refusal = problem(child.get("/changes", params={"gitignore": True}), 413, "too_large")
    assert ".gitignore is over 256 KiB" in refusal["detail"]


def test_modes_links_and_exact_names(scope):
    scope.sh(r"touch run was-file; ln -s a moved; echo old > $(printf 'caf\351')")
    child = fork(scope)
    child.sh(
        r"chmod 755 run; ln -sf b moved; ln -sf $(printf '\377') was-file; echo new > $(printf 'caf\351')"
    )
    name = base64.b64encode(b"caf\xe9").decode()
    file, link = {"change": "modified", "kind": "regular"}, {"change": "modified", "kind": "symlink"}
    odd = {"symlink_target": "\ufffd", "symlink_target_base64": "/w=="}
    assert listed(child)["items"] == [
        file | {"path": "caf\ufffd", "path_base64": name, "mode": 0o644},
        link | {"path": "moved", "symlink_target": "b", "old_symlink_target": "a"},
        file | {"path": "run", "mode": 0o755, "old_mode": 0o644},
        link | odd | {"path": "was-file", "old_kind": "regular", "old_mode": 0o644},
    ]
    assert patch(child, path_base64=name).endswith(b"-old\n+new\n")
    for wrong in {"path_base64": name, "path": "run"}, {"path_base64": "AA=="}, {"after": "A"}:
        problem(child.get("/changes", params=wrong), 400, "invalid_request")


@pytest.fixture
def busy_fork(scope):
    scope.sh("mkdir app; touch app/main.js app/z.js")
    child = fork(scope, thread_id="task")
    child.sh(f"{MODULES}; echo edit > app/main.js; chmod +x app/z.js")
    return child


def test_folding_paging_and_patterns(busy_fork):
    def rows(**params):
        return [(item["path"], item.get("folded")) for item in listed(busy_fork, **params)["items"]]

    edits = [("app/main.js", None), ("app/z.js", None)]
    assert rows(fold=20) == [edits[0], ("app/node_modules", 1100), edits[1]]
    assert rows(fold=2) == [("app", 1102)]
    assert rows(fold=9, path="app/node_modules/") == sorted(
        (f"app/node_modules/{n}", 10) for n in range(1, 111)
    )
    for params in {"limit": 400}, {"limit": 1, "fold": 20}:
        pages = [listed(busy_fork, **params)]
        while pages[-1]["truncated"]:
            pages.append(listed(busy_fork, after=pages[-1]["next"], **params))
        assert len(pages) == 3 and pages[-1]["next"] is None
        assert [item["path"] for page in pages for item in page["items"]] == list(
            changes(busy_fork, **params | {"limit": 2000})
        )
    for pattern in " node_modules/ ", "./app/node_modules", "/workspace/app/node_modules":
        assert rows(exclude=pattern) == edits
    assert rows(exclude=["[0-9]*", "*.js", "!z.js"]) == edits[1:]
    assert patch(busy_fork, exclude="node_modules").count(b"diff --git") == 2
    problem(busy_fork.get("/changes", params={"exclude": ["a"] * 65}), 400, "invalid_request")


def test_the_cli_and_the_sdk_choose_changes_too(stack, tenant, busy_fork):
    def diff(*args):
        return stack.cli("diff", "task", *args, key=tenant.key)

    busy_fork.sh(r"ln -s app link; echo odd > $(printf 'caf\351'); echo node_modules > .gitignore")
    assert [" ".join(line.split()) for line in diff("--fold", "20").stdout.splitlines()[2:]] == [
        "modified app/main.js",
        "added app/node_modules 1100 changes in this folder",
        "modified app/z.js mode 755, was 644",
        r"added caf\xe9",
        "added link link to app",
    ]
    assert diff("--exclude", "node_modules,link", "--exclude", "caf*").stdout.count("diff --git") == 3
    assert "left out: 1100" in diff("--gitignore", "--names").stderr
    assert len(json.loads(diff("--limit", "7", "--json").stdout)["items"]) == 7
    with Client(stack.url, tenant.key) as client:
        task = client.scope(busy_fork.id)
        assert [change.folded for change in task.changes(fold=20, exclude=["*.js", ".*", "[cl]*"]).items] == [
            1100
        ]
        *_, odd, link = task.changes(gitignore=True).items
        assert link.symlink_target == "app" and task.diff(path=odd.path).endswith(b"+odd\n")
