"""Fixtures of the upgrade tests. For each release, one host is filled and upgraded, and the tests share it."""

import os

import pytest

import inventory
from harness import BUILD, Postgres, eventually, expect
from host import Host
from origins import Web
from releases import RELEASES
from running import Narrator
from stored import HOSTS, Stored

RUNNING_HOSTS = []


def pytest_configure(config):
    built = [BUILD, *(release.programs for release in RELEASES)]
    if os.geteuid() or not all((folder / "paddock").exists() for folder in built):
        raise pytest.UsageError(
            "these tests need root and the built releases: run them with `make test-upgrade`"
        )
    os.environ["PATH"] += ":/usr/sbin:/sbin"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A failure comes with the end of each running host's logs."""
    report = yield
    if report.failed:
        for log in [log for host in RUNNING_HOSTS for log in host.root.glob("*.log")]:
            lines = log.read_text(errors="replace").splitlines()[-8:]
            report.sections.append((str(log), "\n".join(line[:400] for line in lines)))
    return report


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: release.version)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def web():
    """The origin, on loopback, to which the host's worker sends every name that a test asks for."""
    with Web() as origin:
        yield origin


@pytest.fixture(scope="session")
def host(release, web):
    """It has a cluster to itself, since roles belong to a cluster and must be those that the release made."""
    pins = web.pins("packages.example", *(f"{name}.test" for name in HOSTS))
    with Postgres() as cluster, Host(release, cluster.database(), *pins) as host:
        RUNNING_HOSTS.append(host)
        yield host
        RUNNING_HOSTS.remove(host)


class Upgrade:
    """Making one carries it out, and notes what can be seen only on the way."""

    def __init__(self, stored):
        host, acme = stored.host, stored.acme
        self.through = Narrator(host, acme, "cat", open_stdin=True)
        self.ending = Narrator(host, acme, "echo done")
        self.flooding = Narrator(host, acme, "seq 1000000")
        for narrator in self.through, self.ending, self.flooding:
            narrator.cue("before")
        self.read_before, self.last_event_id = self.through.read_so_far()

        eventually(lambda: not expect(acme.get("/v1/scopes?state=deleting"))["items"])
        self.before = inventory.take(stored)
        _, self.feed_cursor = inventory.pages(acme, "/v1/events")

        for state in host.upgrade():
            self.through.cue(state)
            if state == "no worker":
                self.flooding.end()
                self.ending.cue(state)
                self.ending.end()
                self.ending.await_exit()
        self.after = inventory.take(stored)


@pytest.fixture(scope="session")
def _stored_by_the_release(host):
    return Stored(host)


@pytest.fixture(scope="session")
def upgrade(_stored_by_the_release):
    return Upgrade(_stored_by_the_release)


@pytest.fixture(scope="session")
def stored(_stored_by_the_release, upgrade):
    """What the release stored, on a host that has since been upgraded."""
    return _stored_by_the_release
