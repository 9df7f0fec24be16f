"""After an upgrade, what the release stored is saved without being used."""

from harness import eventually, expect, sql
from stored import DETAILS


def test_every_disk_is_saved_unasked_and_can_be_put_back(stored):
    query = """select id from paddock.disks d where checkpoint_id is null and state = 'made'"""
    eventually(lambda: not sql(stored.host.database_url, query), 120)
    kinds = sql(stored.host.database_url, "select distinct kind from reporting.disks where saved order by 1")
    assert kinds == [{"kind": "memories"}, {"kind": "scope"}]

    scope = stored.workspaces["stopped"]
    taken = expect(scope.get())["checkpoint"]
    expect(scope.post("/restore", json={"checkpoint_id": taken["id"]}), 200)
    assert scope.sh(DETAILS) == stored.details["stopped"]
    assert scope.sh("greet; ls /bin | grep -x -e vi -e sh") == "hello from the package\nsh\n"
