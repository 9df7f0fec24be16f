"""Read, edit, list, glob and grep, on files as people save them."""

import base64
import random
import re

import pytest

from harness import expect, problem

BOM = b"\xef\xbb\xbf"
FILE = "/workspace/file"
MIB = 1 << 20
WIDE = ["utf-16le", "utf-16be", "utf-32le", "utf-32be"]


def marked(text, encoding):
    return f"\ufeff{text}".encode(encoding, "surrogatepass")


def on(scope, content, operation, **body):
    scope.put("/files", params={"path": FILE}, content=content).raise_for_status()
    return scope.post(f"/files/{operation}", json={"path": FILE, **body})


def find(scope, operation, path="/workspace", **body):
    found = scope.post(f"/files/{operation}", json={"path": path, **body}).raise_for_status().json()
    return " ".join(item["path"].removeprefix("/workspace/") for item in found["items"]), found["truncated"]


def test_read_gives_the_same_lines_however_they_were_saved(scope):
    text = "café\n\nend\n"
    for saved, remark in (
        (text.encode(), {}),
        (BOM + text.encode(), {}),
        (text.replace("\n", "\r\n").encode(), {}),
        (text.encode("latin-1"), {"file_encoding": "latin-1"}),
        *((marked(text.replace("\n", "\r\n"), name), {"file_encoding": name}) for name in WIDE),
    ):
        assert on(scope, saved, "read").json() == remark | {
            "content": text,
            "encoding": "utf-8",
            "total_lines": 3,
            "next_offset": None,
            "truncated": False,
        }
    for offset, limit, content, following in [
        (0, 1, "a\n", 1),
        (1, 1, "b\n", 2),
        (1, 2, "b\nc", None),
        (9, 1, "", None),
    ]:
        page = on(scope, b"a\nb\nc", "read", offset=offset, limit=limit).json()
        assert (page["content"], page["next_offset"], page["total_lines"]) == (content, following, 3)
    assert on(scope, b"", "read").json()["total_lines"] == 0
    assert on(scope, b"x\n" * 200_000, "read").json()["next_offset"] == 2000


def test_read_bounds_long_lines_and_binaries(scope):
    content = ("short\nx" + "é" * 3 * MIB + "\nlast").encode()
    pages = [on(scope, content, "read", offset=offset).json() for offset in range(3)]
    assert [(page["next_offset"], page["truncated"], page["total_lines"]) for page in pages] == [
        (1, False, 3),
        (2, True, 3),
        (None, False, 3),
    ]
    assert [page["content"] for page in pages] == ["short\n", "x" + "é" * (2 * MIB - 1), "last"]
    binary = b"\x89PNG\r\n\0" + random.Random(1).randbytes(400_000)
    page = on(scope, binary, "read").json()
    assert (page["encoding"], base64.b64decode(page["content"])) == ("base64", binary)
    problem(on(scope, bytes(5 * MIB), "read"), 413, "too_large")


def test_an_edit_changes_only_what_was_matched(scope):
    long = b"x" * 2 * MIB
    for before, old, new, after in [
        (b"a\nb\nc", "b", "$1\\0", b"a\n$1\\0\nc"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "1\n2\n3", b"1\r\n2\r\n3\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\nb\n", "a\r\nb", "1\r\n2", b"1\n2\n"),
        (b"a\r\nb\nc\r\n", "b", "1\n2", b"a\r\n1\n2\nc\r\n"),
        (BOM + b"a\n", "a", "é", BOM + "é\n".encode()),
        (b"caf\xe9\r\nth\xe9\r\n", "café\n", "crème\n", b"cr\xe8me\r\nth\xe9\r\n"),
        (b"caf\xe9 x", "x", "é", b"caf\xe9 \xe9"),
        ("é x\n".encode() + b"\xff\n", "x", "€", "é €\n".encode() + b"\xff\n"),
        ("é\n".encode() + b"\xe8 x\n", "x", "à", "é\n".encode() + b"\xe8 \xe0\n"),
        ("é\n".encode() + b"x\n\xe8\n", "x\nè", "à\nè", "é\n".encode() + b"\xe0\n\xe8\n"),
        ("é\n".encode() + b"\xc3 \n", "Ã", "A", "é\n".encode() + b"A \n"),
        (BOM + b"\xff x", "x", "€", BOM + b"\xff " + "€".encode()),
        (b"x" * 8192 + b"\0b\r\n", "\0", "\n", b"x" * 8192 + b"\r\nb\r\n"),
        (long + b"a" + long, "a", "y" * 200_000, long + b"y" * 200_000 + long),
    ]:
        assert on(scope, before, "edit", old=old, new=new).json() == {"occurrences": 1}, before[:20]
        assert scope.get("/files", params={"path": FILE}).content == after
    assert on(scope, b"a\r\na\na", "edit", old="a", new="\n", replace_all=True).json() == {"occurrences": 3}
    assert scope.get("/files", params={"path": FILE}).content == b"\r\n\r\n\n\n\n"
    for old, new, status, code in [
        ("a", "b", 409, "multiple_occurrences"),
        ("z", "b", 409, "string_not_found"),
        ("é", "€", 400, "invalid_request"),
        ("", "b", 400, "invalid_request"),
    ]:
        problem(on(scope, b"a a \xe9", "edit", old=old, new=new), status, code)
        assert scope.get("/files", params={"path": FILE}).content == b"a a \xe9"


@pytest.mark.parametrize("encoding", ["utf-8", *WIDE])
def test_a_file_with_a_mark_is_text_in_that_encoding(scope, encoding):
    def saved():
        return scope.get("/files", params={"path": FILE}).content

    # In UTF-16, U+0A33 holds the bytes of "3" and of a line end.
    before = marked("n = 3\r\n\u0a33 😀\r\nend", encoding)
    for old, new, after in [
        ("3", "10", "n = 10\r\n\u0a33 😀\r\nend"),
        ("n = ", "", "3\r\n\u0a33 😀\r\nend"),
        ("😀\nend", "é\n𝄞\n", "n = 3\r\n\u0a33 é\r\n𝄞\r\n"),
    ]:
        assert on(scope, before, "edit", old=old, new=new).json() == {"occurrences": 1}
        assert saved() == marked(after, encoding)
    expect(scope.put("/files", params={"path": FILE, "append": True, "text": True}, content="😀 more"))
    assert saved() == marked(f"{after}😀 more", encoding)
    assert on(scope, marked("", encoding), "read").json()["total_lines"] == 0

    # Characters of every size lie across the edges of the blocks in which a file is read.
    text = "".join(f"{number} é€😀😀😀\n" for number in range(30_000))
    assert on(scope, marked(text, encoding), "read", limit=30_000).json()["content"] == text
    found = on(scope, marked(text, encoding), "grep", pattern=r"^29999 |^(?!\d+ é€😀{3}$)").json()["items"]
    assert [(item["line"], item["text"]) for item in found] == [(30_000, "29999 é€😀😀😀")]

    damaged = marked("a\ud800b\n", encoding) + b"\xc3"
    page = on(scope, damaged, "read").json()
    assert re.fullmatch("a\ufffd+b\n\ufffd", page["content"]) and page["malformed"]
    expect(on(scope, damaged, "edit", old="b", new="é"))
    assert saved() == marked("a\ud800é\n", encoding) + b"\xc3"


def test_an_edit_that_would_garble_a_file_is_refused(scope):
    for before, old, new, status, code in [
        (b"\x89PNG\0 3", "3", "10", 409, "binary_file"),
        ("n = 3".encode("utf-16le"), "3", "10", 409, "binary_file"),
        (b"\xff\xfe3\0\0\0", "3", "10", 409, "binary_file"),
        ("é\n".encode() + b"\xe8 x", "x", "€", 400, "invalid_request"),
        ("é\n".encode() + b"\xe8", "\n", " ", 400, "invalid_request"),
    ]:
        problem(on(scope, before, "edit", old=old, new=new), status, code)
        assert scope.get("/files", params={"path": FILE}).content == before


def test_an_edit_replaces_what_a_read_shows_in_lines_of_either_encoding(scope):
    mixed = "é\n".encode() + b"\xe9\n"
    assert "file_encoding" not in on(scope, mixed, "read", limit=1).json()
    assert on(scope, mixed, "read").json()["file_encoding"] == "latin-1"
    assert on(scope, mixed, "edit", old="é", new="à", replace_all=True).json() == {"occurrences": 2}
    assert scope.get("/files", params={"path": FILE}).content == "à\n".encode() + b"\xe0\n"


def test_grep_finds_the_same_lines_however_they_were_saved(scope):
    text = "café one\n\nCAFÉ two"
    for saved in (
        text.encode(),
        BOM + text.encode(),
        text.replace("\n", "\r\n").encode(),
        text.encode("latin-1"),
        *(marked(text, name) for name in WIDE),
    ):
        for search, expected in [
            ({"pattern": "^caf. one$"}, [1]),
            ({"pattern": "^caf"}, [1]),
            ({"pattern": "^$"}, [2]),
            ({"pattern": "$"}, [1, 2, 3]),
            ({"pattern": r"one\s+CAF"}, []),
            ({"pattern": "café", "literal": True, "case_sensitive": False}, [1, 3]),
            ({"pattern": "caf.", "literal": True}, []),
        ]:
            items = on(scope, saved, "grep", **search).json()["items"]
            assert [(item["line"], item["text"]) for item in items] == [
                (line, text.split("\n")[line - 1]) for line in expected
            ], (saved, search)
    (item,) = on(scope, b"\n" + b"x" * 3 * MIB + b"needle" + b"y" * MIB, "grep", pattern="needle").json()[
        "items"
    ]
    assert item["line"] == 2 and "xneedley" in item["text"] and len(item["text"]) == 2000
    assert on(scope, b"needle\0", "grep", pattern="needle").json()["items"] == []
    problem(on(scope, b"a", "grep", pattern="a("), 400, "invalid_pattern")
    problem(on(scope, b"a" * 60 + b"!", "grep", pattern="^(a|aa)+$"), 400, "invalid_pattern")


def test_grep_by_blocks_agrees_with_a_search_line_by_line(scope):
    seeded = random.Random(5)
    lines = ["".join(seeded.choices("ab c", k=seeded.randrange(70))) for _ in range(9000)]
    content = "".join(line + seeded.choice(["\n", "\r\n"]) for line in lines).encode()
    for pattern in [
        "abcabc",
        r"^\s*$",
        r"cc\s+$",
        r"aaa\s+bbb",
        "^[^a]+$",
        "ccc[^ab]{4}",
        "^[^]a]+$",
        r"\Aabc",
        r"\bcab\b",
        "(?<!.)ccc",
        r"bbb(?!\s|\w)",
        "^(a|b)*$",
    ]:
        items = on(scope, content, "grep", pattern=pattern, max_results=10000).json()["items"]
        expected = [(number, line) for number, line in enumerate(lines, 1) if re.search(pattern, line)]
        assert expected and [(item["line"], item["text"]) for item in items] == expected, pattern


def test_walks(scope):
    scope.sh(
        "mkdir -p src/lib .git/x; ln -s . src/self; mkfifo src/pipe;"
        "for f in a.py .env src/b.py src/c.h src/lib/d.py .git/x/e.py; do echo hit > $f; done"
    )
    assert find(scope, "list") == (".env .git a.py src", False)
    assert (
        find(scope, "list", "/workspace/src", depth=2)[0]
        == "src/b.py src/c.h src/lib src/lib/d.py src/pipe src/self"
    )
    for search, expected in [
        ({"pattern": "*.py"}, "a.py src/b.py src/lib/d.py"),
        ({"pattern": "src/*.{py,h}"}, "src/b.py src/c.h"),
        ({"pattern": "src/**/*.py"}, "src/b.py src/lib/d.py"),
        ({"pattern": "lib"}, ""),
        ({"pattern": "lib", "include_dirs": True}, "src/lib"),
        ({"pattern": "*.py", "exclude": ["src", "workspace"]}, ".git/x/e.py a.py"),
        ({"pattern": "*.py", "max_results": 3}, "a.py src/b.py src/lib/d.py"),
    ]:
        assert find(scope, "glob", **search) == (expected, False)
    assert find(scope, "glob", pattern="*.py", max_results=2) == ("a.py src/b.py", True)
    assert find(scope, "glob", "/workspace/.git", pattern="*.py") == (".git/x/e.py", False)
    assert find(scope, "grep", pattern="hit", glob="src/*", max_results=2) == ("src/b.py src/c.h", False)
    assert find(scope, "grep", pattern="hit", max_results=2) == (".env a.py", True)
    assert find(scope, "grep", "/", pattern="^hit$|^VmRSS", glob="{d.py,status}") == ("src/lib/d.py", False)
    assert "/proc/1/status" in find(scope, "glob", "/proc", pattern="1/status")[0]


def test_a_huge_or_deep_folder_is_cut_and_says_so(scope):
    scope.sh(
        "mkdir wide; (cd wide; for i in $(seq 10001); do : > $i; done);"
        " mkdir -p deep/$(yes d/ | head -300 | tr -d '\\n')"
    )
    names, truncated = find(scope, "list", "/workspace/wide")
    assert (len(names.split()), truncated) == (10000, True)
    assert find(scope, "glob", "/workspace/deep", pattern="*") == ("", True)
