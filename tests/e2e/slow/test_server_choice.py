"""Which of its servers a worker uses, when one stalls or refuses."""

import itertools
import signal

import pytest

from chaos.fleet import Fleet
from fleet import save
from harness import Scope, eventually, expect

# A sync through a server in `refusing` finds no worker with its key, as it would in another database.
NOTE_SYNCS = """
create table public.syncs (via text); create table public.refusing (via text);
create function public.note() returns trigger language plpgsql as $$
begin
    if host(inet_client_addr()) in (table public.refusing) then return null; end if;
    insert into public.syncs values (host(inet_client_addr())); return new;
end $$;
grant usage on schema public to public; grant all on public.syncs, public.refusing to public;
create trigger note before update of seen_at on paddock.workers for each row execute function public.note()
"""
REFUSE_OPENING = """
create function public.refuse() returns trigger language plpgsql as $$
begin perform paddock.refuse('{code}', 'planted'); end $$;
create trigger refuse before update on paddock.disks for each row
when (old.changed_at is null and new.changed_at is not null) execute function public.refuse()
"""


def await_syncs(fleet, count):
    """The servers through which the worker has synced, once it has done so `count` times more."""
    wanted = len(fleet.sql("table public.syncs")) + count
    eventually(lambda: len(fleet.sql("table public.syncs")) >= wanted)
    return {row["via"] for row in fleet.sql("table public.syncs")}


@pytest.mark.parametrize("code", ["conflict", "rate_limited"])
def test_refusals_of_one_tenants_calls_do_not_touch_the_workers_syncs(code):
    with Fleet(servers=2, workers=1) as fleet:
        scope, [worker] = fleet.client().scope(), fleet.workers
        scope.sh("touch file")
        save(scope)
        fleet.sql(NOTE_SYNCS)
        fleet.sql(REFUSE_OPENING.format(code=code))
        before = await_syncs(fleet, 1)
        assert "planted" in scope.post("/commands", json={"command": "true"}).text
        assert await_syncs(fleet, 2) == before and len(before) == 1
        assert "Slow down" not in worker.output()


def test_a_worker_leaves_a_server_that_refuses_its_syncs():
    with Fleet(servers=2, workers=1) as fleet:
        fleet.sql(NOTE_SYNCS)
        [first] = await_syncs(fleet, 1)
        fleet.sql("insert into public.refusing values (%s)", first)
        assert await_syncs(fleet, 2) == {server.host.address for server in fleet.servers}


def test_a_worker_waits_only_once_for_a_stalled_server_and_goes_back_to_it():
    with Fleet(servers=2, workers=1) as fleet:
        fleet.sql("alter table paddock.command_events add via text default host(inet_client_addr())")
        scope, [_, stalled], [worker] = fleet.client().scope(), fleet.servers, fleet.workers
        script = "for n in $(seq 10000); do until [ -e $n ]; do sleep 0.02; done; echo $n; done"
        Scope(fleet.client(server=1), scope.record).run(script, background=True)
        numbers, syncs = itertools.count(1), set()

        def server_of_next_line():
            number = next(numbers)
            expect(scope.put("/files", params={"path": f"/workspace/{number}"}, content=b""))
            query = "select via from paddock.command_events order by seq offset %s limit 1"
            return eventually(lambda: fleet.sql(query, number - 1), 90)[0]["via"]

        def has_outlasted_a_recheck():
            """That begins after 2 s and fails after 10 more. The worker syncs once a second."""
            server_of_next_line()
            syncs.add(fleet.sql("select seen_at from paddock.workers")[0]["seen_at"])
            return len(syncs) > 15

        eventually(lambda: server_of_next_line() == stalled.host.address)
        stalled.send(signal.SIGSTOP)
        try:
            eventually(has_outlasted_a_recheck, 180)
        finally:
            stalled.send(signal.SIGCONT)
        assert worker.output().count(f"report to {stalled.url}") == 1
        eventually(lambda: server_of_next_line() == stalled.host.address)
