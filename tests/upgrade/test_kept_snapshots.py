"""After an upgrade, a release's snapshots and forks can be read, forked, merged and restored."""

import pytest

from harness import expect
from workspaces import changes, entries, fingerprint, fork, merge, patch, restore, snap


def test_a_snapshot_lists_the_same_entries(stored):
    old, new = stored.snapshot_entries, entries(stored.acme, stored.snapshot)
    assert len(old) > 10
    assert [{field: entry[field] for field in was} for was, entry in zip(old, new, strict=True)] == old


def test_an_unchanged_workspace_has_the_same_revision(stored):
    assert changes(stored.unchanged, against=stored.snapshot["id"]) == {}
    assert snap(stored.unchanged)["revision"] == stored.snapshot["revision"]


def test_a_snapshot_is_restored(stored):
    assert fingerprint(stored.spoiled) != stored.unspoiled_tree
    expect(restore(stored.spoiled, stored.before_spoiling))
    assert fingerprint(stored.spoiled) == stored.unspoiled_tree


def test_a_snapshot_that_the_worker_had_unpacked_is_forked_again(stored):
    assert fingerprint(fork(stored.unchanged, stored.snapshot)) == stored.snapshot_tree


def test_a_snapshot_that_only_the_store_holds_is_forked(stored):
    assert fingerprint(stored.acme.scope(from_snapshot=stored.orphan["id"])) == stored.orphan_tree


@pytest.mark.parametrize("left", ["warm", "stopped"])
def test_a_fork_keeps_its_own_changes(stored, left):
    child = stored.forks[left]
    assert (fingerprint(child), changes(child), patch(child)) == stored.fork_views[left]
    assert changes(child)["private/key"] == "deleted"


@pytest.mark.parametrize("left", ["warm", "stopped"])
def test_a_fork_is_merged(stored, left):
    target = fork(stored.unchanged, stored.snapshot)
    target.sh("sed -i s/five/FIVE/ notes.txt")
    expect(merge(target, stored.forks[left]))
    assert target.sh("cat notes.txt added; ls private") == "ONE\ntwo\nthree\nfour\nFIVE\nnew\n"


def test_a_second_merge_starts_from_the_one_that_the_release_made(stored):
    expect(merge(stored.trunk, stored.branch))
    assert stored.trunk.sh("cat notes.txt added; [ ! -L shortcut ]") == "one\ntwo\nTHREE\nfour\nFIVE\nnew\n"


def test_a_snapshot_under_a_fork_still_cannot_be_deleted(stored):
    expect(stored.acme.delete(f"/v1/snapshots/{stored.snapshot['id']}"), 409)
