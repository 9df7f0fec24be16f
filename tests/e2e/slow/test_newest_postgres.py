"""Backups, roles and upgrades on the newest PostgreSQL. Version 16 changed what CREATEROLE allows."""

import pytest
from test_backup import *  # noqa: F403

from harness.postgres import NEWEST
from upgrade.test_schema import *  # noqa: F403


@pytest.fixture(scope="module")
def programs():
    assert (NEWEST / "initdb").exists(), "run `deploy/setup.sh postgres`"
    return NEWEST
