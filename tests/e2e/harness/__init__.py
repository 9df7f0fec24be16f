"""What end-to-end tests import. The fixtures are in conftest.py."""

from .client import SHARED_BY_THREADS, Client, Scope, Tenant, events, expect, problem
from .postgres import Postgres, role, sql
from .programs import BUILD, PROTOCOL, ROOT, Daemon, eventually, find, free_port, run
from .stack import Stack

__all__ = [
    "BUILD",
    "PROTOCOL",
    "ROOT",
    "SHARED_BY_THREADS",
    "Client",
    "Daemon",
    "Postgres",
    "Scope",
    "Stack",
    "Tenant",
    "events",
    "eventually",
    "expect",
    "find",
    "free_port",
    "problem",
    "role",
    "run",
    "sql",
]
