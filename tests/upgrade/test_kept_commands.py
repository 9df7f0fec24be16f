"""After an upgrade, stored output can be read, and the commands that ran through it finish with all of theirs."""

import base64

import pytest

from harness import events, expect, sql
from stored import BLOB


def output(stream, name):
    return b"".join(event.bytes for event in stream if event.event == name)


@pytest.mark.parametrize("kind", ["text", "binary", "truncated", "timed out"])
def test_an_old_command_has_its_outcome_and_output(stored, kind):
    old = stored.commands[kind]
    new = expect(stored.acme.get(f"/v1/commands/{old['id']}"))
    assert {field: new[field] for field in old} == old


def test_old_output_is_exact_as_a_record_and_as_a_stream(stored):
    path = f"/v1/commands/{stored.commands['binary']['id']}"
    record = expect(stored.acme.get(path, params={"encoding": "base64"}))
    with stored.acme.stream("GET", f"{path}/events") as response:
        assert output(events(response), "stdout") == base64.b64decode(record["stdout"]) == BLOB[:300_000]


def test_old_output_counts_against_the_new_quota(stored):
    assert expect(stored.acme.get("/v1/tenant"))["quotas"]["max_output_stored_bytes"] == 2 << 30
    totals = sql(
        stored.host.database_url,
        """select sum(length(data) + 160) as rows,
                  (select sum(bytes) from paddock.output_counters where tenant_id = e.tenant_id) as counted,
                  (select sum(stored_output) from paddock.commands
                   where tenant_id = e.tenant_id and (holds_output or state = 'running')) as prunable
           from paddock.command_events e group by tenant_id""",
    )
    assert totals and all(each["rows"] == each["counted"] == each["prunable"] for each in totals)


def test_old_connections_count_against_the_new_quota(stored):
    assert expect(stored.acme.get("/v1/tenant"))["quotas"]["max_network_record_bytes"] == 16 << 30
    totals = sql(
        stored.host.database_url,
        """select sum(paddock.record_cost(e)) as rows, paddock.records_stored(tenant_id) as counted
           from paddock.egress e group by tenant_id""",
    )
    assert totals and all(each["counted"] >= each["rows"] for each in totals)


@pytest.fixture(scope="session")
def through(upgrade):
    """The command that printed at every step. It prints once more, reads its input, and ends."""
    narrator = upgrade.through
    assert expect(narrator.scope.client.get(narrator.path))["state"] == "running"
    narrator.cue("after")
    narrator.end()
    # Its sandbox still runs the release's guest, which must serve calls that carry a key.
    scope, once = narrator.scope, {"Idempotency-Key": "once"}
    for _ in range(2):
        expect(scope.put("/files", params={"path": "/tmp/a", "append": True}, content="x", headers=once))
    for _ in range(2):
        moved = expect(scope.post("/files/move", json={"from": "/tmp/a", "to": "/tmp/b"}, headers=once))
        assert moved["size"] == 1
    for _ in range(2):
        expect(scope.client.post(f"{narrator.path}/stdin?close=true", content=b"goodbye\n", headers=once))
    return narrator


def test_a_running_command_finishes_with_all_of_its_output_once(through):
    assert through.cues == [
        "before",
        "no worker",
        "new worker",
        "new schema",
        "no server",
        "new server",
        "after",
    ]
    record = through.scope.wait(through.command)
    assert (record["state"], record["exit_code"], record["truncated"]) == ("exited", 3, False)
    assert (record["stdout"], record["stderr"]) == (through.stdout + "goodbye\n", through.stderr)


def test_a_reader_goes_on_from_the_last_event_that_the_release_sent(upgrade, through):
    rest = output(through.follow(upgrade.last_event_id), "stdout")
    assert upgrade.read_before and (upgrade.read_before + rest).decode() == through.stdout + "goodbye\n"


def test_a_retry_finds_the_command_and_does_not_run_it_again(through):
    assert through.scope.run(**through.request)["id"] == through.command["id"]
    assert through.scope.sh("cat starts") == "started\n"


def test_a_command_that_ended_while_no_worker_ran_has_its_outcome_and_output(upgrade):
    narrator = upgrade.ending
    record = narrator.scope.wait(narrator.command)
    assert (record["state"], record["exit_code"]) == ("exited", 3)
    assert (record["stdout"], record["stderr"]) == (narrator.stdout + "done\n", narrator.stderr)


def test_a_command_that_had_megabytes_to_print_while_no_worker_ran_loses_none(upgrade):
    narrator = upgrade.flooding
    record = narrator.scope.wait(narrator.command)
    assert (record["state"], record["exit_code"]) == ("exited", 3)
    whole = record["stdout"] == narrator.stdout + "".join(f"{line}\n" for line in range(1, 1_000_001))
    assert whole, f"its {len(record['stdout'])} characters are not what it printed"


def test_output_that_a_quota_would_not_hold_is_kept(stored):
    for _ in range(2):  # a second passes between them, and with it a sweep
        stored.host.await_worker()
    for old in stored.beyond_quota:
        new = expect(stored.full.get(f"/v1/commands/{old['id']}"))
        assert not new["output_pruned"] and new["stdout"] == old["stdout"]
    quotas = expect(stored.full.get("/v1/tenant"))["quotas"]
    assert 18 << 20 < quotas["max_stored_bytes"] < 20 << 20
