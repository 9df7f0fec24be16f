"""After an upgrade, sandboxes hold what they held: files, packages, variables, memories and skills."""

import pytest

from harness import eventually, expect
from stored import BLOB, DETAILS, VARIABLES, stop


@pytest.fixture(params=["warm", "stopped"])
def left(request):
    """How the release left the sandbox."""
    return request.param


@pytest.fixture
def scope(stored, left):
    return stored.workspaces[left]


def test_files_keep_their_contents_modes_owners_times_and_links(stored, scope, left):
    assert scope.sh(DETAILS) == stored.details[left]
    assert scope.sh("./shortcut; cat ~/.profile") == "ran\nmine\n"


def test_a_file_is_downloaded_whole(scope):
    assert scope.get("/files", params={"path": "/workspace/blob"}).content == BLOB


def test_an_installed_package_is_listed_and_runs(scope):
    assert scope.sh("dpkg -l | grep greeter").split()[:3] == ["ii", "greeter", "1.2"]
    assert scope.sh("greet; stat -c %u:%g /etc/greeting") == "hello from the package\n7:8\n"


def test_what_was_removed_from_the_image_stays_removed(stored, scope):
    assert scope.sh("ls /bin | grep -x -e vi -e sh") == "sh\n"
    assert stored.bobs.sh("ls /bin | grep -x -e vi -e sh") == "sh\nvi\n"


def test_sealed_variables_reach_commands(scope):
    assert scope.sh('printf %s "$TOKEN,${EMPTY-unset}"') == f"{VARIABLES['TOKEN']},"


def test_the_same_request_still_finds_its_scope(stored, scope, left):
    assert stored.acme.scope(thread_id=left, env=VARIABLES).id == scope.id


def test_old_and_new_files_outlast_another_stop(stored, scope, left):
    scope.sh("echo later >~/later")
    stop(scope)
    assert scope.sh(DETAILS) == stored.details[left]
    assert scope.sh("cat ~/later; greet") == "later\nhello from the package\n"


def test_memories_are_shared_by_an_old_scope_and_a_new_one(stored):
    new = stored.acme.scope(subject="cleo", memories=True)
    new.sh("echo with milk >>/memories/taste")
    assert stored.cleos.sh("cat /memories/taste") == "prefers tea\nwith milk\n"


def test_memories_that_outlived_their_scope_are_there(stored):
    assert stored.acme.scope(subject="dave", memories=True).sh("cat /memories/taste") == "prefers coffee\n"


def test_skills_run_and_a_subjects_own_hides_the_tenants(stored):
    assert stored.acme.scope().sh("/skills/review/run.sh") == "for all\n"
    assert stored.cleos.sh("/skills/review/run.sh") == "for cleo\n"


def test_skills_are_measured_and_one_that_does_not_unpack_is_left_out(stored):
    def measured():
        skills = expect(stored.acme.get("/v1/skills"))["items"]
        return all(skill["unpacked_size"] is not None for skill in skills) and skills

    assert "review" in stored.acme.scope(subject="erin").sh("test ! -e /skills/broken && ls /skills")
    for skill in eventually(measured):
        assert "hard link" in skill["error"] if skill["name"] == "broken" else skill["unpacked_size"] > 8192


def test_a_disabled_skill_stays_out_until_it_is_enabled(stored):
    assert stored.bobs.sh("ls /skills") == "review\n"
    expect(stored.acme.patch("/v1/skills/retired", json={"enabled": True}))
    assert stored.bobs.sh("/skills/retired/run.sh") == "for nobody\n"
