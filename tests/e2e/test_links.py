"""File links: one file, with no key."""

import random

import httpx
import pytest

from harness import SHARED_BY_THREADS, Scope, expect, problem


@pytest.fixture(scope="module")
def scope(stack):
    with stack.tenant() as tenant:
        yield tenant.scope()


@pytest.fixture(scope="module")
def anybody():
    with httpx.Client(limits=SHARED_BY_THREADS, timeout=120, trust_env=False, verify=False) as client:
        yield client


def link(scope, name, **fields):
    return expect(scope.post("/links", json={"path": f"/workspace/{name}"} | fields), 201)


def test_a_download_has_its_name_type_length_and_ranges(scope, anybody):
    name, content = 'Résumé "1".PDF', random.Random(1).randbytes(300_000)
    expect(scope.put("/files", params={"path": f"/workspace/{name}"}, content=content))
    url = link(scope, name)["url"]
    whole = anybody.get(url)
    assert whole.content == content
    for answer in whole, anybody.head(url):
        assert (answer.headers["Content-Type"], answer.headers["Content-Length"]) == (
            "application/pdf",
            "300000",
        )
        assert answer.headers["Content-Disposition"] == (
            "attachment; filename=\"R__sum__ _1_.PDF\"; filename*=UTF-8''R%C3%A9sum%C3%A9%20%221%22.PDF"
        )
    part = anybody.get(url, headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, content[10:20])
    assert part.headers["Content-Range"] == "bytes 10-19/300000"
    problem(anybody.get(url, headers={"Range": "bytes=300000-"}), 416, "range_not_satisfiable")


def test_a_link_opens_only_its_own_file_and_never_as_a_page(scope, anybody):
    scope.sh("echo '<script>1</script>' | tee page.html > code.js; echo secret > other")
    made = link(scope, "page.html")
    headers = anybody.get(made["url"]).headers
    assert headers["Content-Security-Policy"].startswith("sandbox") and "scripts" not in str(headers)
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert anybody.get(link(scope, "code.js")["url"]).headers["Content-Type"] == "text/plain"
    base = made["url"].rpartition("/")[0]
    assert anybody.get(f"{base}/other?path=/workspace/other&user=root").text == "<script>1</script>\n"
    problem(anybody.put(made["url"], content=b"x"), 405, "method_not_allowed")
    problem(anybody.get(base[:-32] + "0" * 32), 404, "not_found")
    missing = anybody.get(link(scope, "<b>")["url"], headers={"Accept": "text/html"})
    assert missing.status_code == 404 and "<b>" not in missing.text
    problem(scope.post("/links", json={"path": "/workspace/"}), 409, "is_directory")


def test_an_upload_keeps_to_its_limit(scope, anybody):
    assert link(scope, "up", method=" put")["max_bytes"] == 100 << 20
    url = link(scope, "up", method="PUT", max_bytes=400_000)["url"]
    expect(anybody.put(url, content=b"a" * 400_000), 200)
    problem(anybody.put(url, content=b"b" * 400_001), 413, "too_large")
    problem(anybody.put(url, content=iter([b"c" * 200_001] * 2)), 413, "too_large")
    assert scope.sh("head -c 1 up; wc -c < up") == "a400000\n"
    problem(anybody.get(url), 405, "method_not_allowed")
    assert (
        anybody.options(url, headers={"Origin": "https://a.test"}).headers["Access-Control-Allow-Origin"]
        == "*"
    )


@pytest.mark.parametrize("cause", ["deletion", "key", "expiry"])
def test_a_link_ends_with_its_transfers(stack, scope, anybody, cause):
    scope.sh("truncate -s 1000G large")
    maker = scope.client.with_key(role="admin")
    made = link(Scope(maker, scope.record), "large")
    with anybody.stream("GET", made["url"]) as response:
        assert response.status_code == 200
        if cause == "expiry":
            stack.sql("update paddock.shares set expires_at = now() where id = %s", made["id"])
            expect(scope.client.delete(f"/v1/links/{link(scope, 'x')['id']}"))  # so that it is looked at now
        else:
            expect(
                scope.client.delete(
                    f"/v1/keys/{maker.key_id}" if cause == "key" else f"/v1/links/{made['id']}"
                )
            )
        problem(anybody.get(made["url"]), 404, "not_found")
        with pytest.raises(httpx.TransportError):
            for _ in response.iter_raw():
                pass


def test_an_id_names_its_tenants_lane(scope):
    """The server has only the id to tell whose turn at the database a visit takes."""
    for kind, body in ("links", {"path": "/workspace/a"}), ("previews", {"port": 80}):
        assert expect(scope.post(f"/{kind}", json=body), 201)["id"][:4] == scope.client.id[:4]
