"""Runs layers.py on small trees, each with one kind of fault."""

import subprocess
import sys
from pathlib import Path

import pytest

LINT = Path(__file__).with_name("layers.py")


def module(defines, uses=None):
    return (
        f"int {uses}(void); int {defines}(void) {{ return {uses}(); }}"
        if uses
        else f"int {defines}(void) {{}}"
    )


def lint(tree, sources, *prefixes):
    for name, text in sources.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text + "\n")
    for name in sources:
        if name.endswith(".c"):
            built = (tree / "build/obj" / ("static" if "guest" in name else "") / name).with_suffix(".o")
            built.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run(["cc", "-w", "-I.", "-Iinclude", "-c", "-o", built, name], cwd=tree, check=True)
    result = subprocess.run(
        [sys.executable, LINT, *prefixes], cwd=tree, capture_output=True, text=True, check=False
    )
    assert result.stderr == ""
    assert result.returncode == (1 if result.stdout else 0)
    return result.stdout.splitlines()


def test_uses_that_go_down_pass(tmp_path):
    sources = {
        "server/main.c": module("main", "handle"),
        "server/api/files/get.c": module("handle", "check"),
        "server/api/keys.c": '#include "paddock/base/log.h"\n' + module("check", "say"),
        "include/paddock/base/log.h": "",
        "common/base/log.c": module("say", "getaddrinfo"),
        "worker/guest/no_resolver.c": module("getaddrinfo"),
        "cli/main.c": module("main", "handle"),
        "cli/client/client.c": module("handle"),
    }
    assert lint(tmp_path, sources) == []


@pytest.mark.parametrize(
    ("user", "used", "why"),
    [
        ("server/database/a", "server/call/b", "above it"),
        ("server/api/files/a", "server/b", "above it"),
        ("server/store/a", "server/workers/b", "beside it"),
        ("cli/a", "server/database/b", "in another program"),
        ("worker/guest/a", "worker/base/b", "in another program"),
        ("worker/a", "worker/guest/b", "in another program"),
        ("common/base/a", "server/database/b", "in another program"),
    ],
)
def test_an_include_or_a_call_that_goes_the_wrong_way_fails(tmp_path, user, used, why):
    sources = {f"{user}.h": f'#include "{used}.h"', f"{used}.h": "", f"{user}.c": module("a", "b")}
    assert lint(tmp_path, {**sources, f"{used}.c": module("b")}) == [
        f"{user}.h includes {used}.h, which is {why}",
        f"{user}.c uses b of {used}.c, which is {why}",
    ]


@pytest.mark.parametrize(
    ("user", "spelling", "used", "why"),
    [
        ("server/call/a.c", '"../api/b.h"', "server/api/b.h", "above it"),
        ("include/paddock/base/a.h", "<paddock/http/b.h>", "include/paddock/http/b.h", "above it"),
        ("cli/a.c", '"common/http/private.h"', "common/http/private.h", "private to common"),
    ],
)
def test_other_kinds_of_include_fail(tmp_path, user, spelling, used, why):
    assert lint(tmp_path, {user: f"#include {spelling}", used: "", "cli/main.c": ""}) == [
        f"{user} includes {used}, which is {why}"
    ]


def test_an_extern_table_hides_nothing(tmp_path):
    sources = {
        "server/routes.c": "int table[2] = {1};",
        "server/call/a.c": "extern int table[]; int *a = table;",
    }
    assert lint(tmp_path, sources) == ["server/call/a.c uses table of server/routes.c, which is above it"]


def test_a_circle_within_a_folder_fails(tmp_path):
    sources = {"cli/a.c": module("a", "b"), "cli/b.c": module("b", "c"), "cli/c.c": module("c", "a")}
    [fault] = lint(tmp_path, {**sources, "cli/main.c": module("main", "a")})
    assert sorted(fault.removeprefix("a circle: ").split("; ")) == [
        "cli/a.c uses b of cli/b.c",
        "cli/b.c uses c of cli/c.c",
        "cli/c.c uses a of cli/a.c",
    ]


def test_a_folder_that_the_table_does_not_name_fails_and_prefixes_choose_among_faults(tmp_path):
    sources = {"server/call/more/a.c": "", "worker/utils/b.h": "", "cli/main.c": ""}
    assert len(lint(tmp_path, sources)) == 2
    assert lint(tmp_path, sources, "cli/") == []
    assert lint(tmp_path, sources, "cli/", "worker/") == [
        "worker/utils/b.h is in a folder that tests/lint/layers.py does not name"
    ]
