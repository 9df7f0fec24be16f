-- Storing what workers report: commands' output and exits, connections, and sandboxes that have ended. See docs/protocols.md.

-- Stores a chunk of output, unless it is a repeat, and returns its cost against the quota. A large chunk becomes several events
-- of 64 KiB. A command may go 64 KiB over its cap, for the end of its output. A service's run has no cap, and loses its oldest
-- output instead; it is restarted before its event numbers run out. An empty chunk marks where a command reached its cap, or a
-- gap in a service's output.
create function paddock.report_output(b paddock.sandboxes, item jsonb, chunk bytea) returns integer language plpgsql as $$
declare
    command_id uuid := item ->> 'id';
    pieces integer := greatest((length(chunk) + 65535) / 65536, 1);
    cost integer := length(chunk) + pieces * paddock.output_cost('');
    event integer;
    so_far bigint;
    overflows boolean;
    ignored text;
begin
    update paddock.commands
    set last_event = last_event + pieces, last_chunk = (item -> 'seq')::bigint, output_bytes = output_bytes + length(chunk),
        stored_output = stored_output + cost, output_at = now(), truncated = truncated or item ? 'truncated',
        cancel = cancel or last_event > 900000000, output_capped = output_capped or chunk = '' and service is null
    where tenant_id = b.tenant_id and id = command_id and scope_id is not distinct from b.scope_id and finished_at is null
      and last_chunk < (item -> 'seq')::bigint and (output_bytes + length(chunk) <= max_output_bytes + 65536 or service is not null)
      and not (output_capped and chunk = '')
    returning last_event, stored_output, service is not null and stored_output > max_output_bytes * 5 / 4 into event, so_far, overflows;
    if not found then
        return 0;
    elsif so_far > 16384 and paddock.output_is_too_fast(b.tenant_id) then
        raise lock_not_available using message = 'its tenant stores output too fast'; -- it waits, as it would for a lock
    end if;
    insert into paddock.command_events
    select b.tenant_id, command_id, event - pieces + n, item ->> 'stream', substring(chunk from (n - 1) * 65536 + 1 for 65536)
    from generate_series(1, pieces) as n;
    ignored := paddock.effect('command:' || command_id);
    if overflows then
        perform paddock.output_drop_oldest(b.tenant_id, command_id, null);
    end if;
    return cost;
end
$$;

-- Returns what a waiting client needs, so that the server can answer it without asking again.
create function paddock.report_exit(b paddock.sandboxes, item jsonb) returns jsonb language plpgsql as $$
declare
    m paddock.commands := paddock.command_finish(b.tenant_id, (item ->> 'id')::uuid, item, b.scope_id);
begin
    -- The sandbox's processes were reported lost after this command was admitted, so this command tells its caller.
    if b.lost_processes and item ? 'seq' and m.id is not null and m.service is null and m.context is null then
        m := paddock.command_note_restart(m.tenant_id, m.id);
    end if;
    return case when m.output_bytes <= 16384 then jsonb_build_object('record', paddock.show(m), 'output', paddock.command_output(m)) end;
end
$$;

-- A sandbox that died while in use keeps its place: the worker replaces it at the next call.
create function paddock.report_ended(b paddock.sandboxes, ended bigint, died boolean) returns void language plpgsql as $$
begin
    select * into b from paddock.sandboxes where scope_id = b.scope_id for no key update;
    if b.generation = ended and (b.state = 'stopping' and not died or b.state = 'live' and not paddock.in_use(b)) then
        update paddock.sandboxes set state = 'stopped', busy = false where scope_id = b.scope_id;
        perform paddock.emit(b.tenant_id, 'sandbox.stopped', id, subject, jsonb_build_object('id', id, 'died', died), 'scope:' || id)
        from paddock.scopes where tenant_id = b.tenant_id and id = b.scope_id;
    elsif died then
        return;
    end if;
    update paddock.sandboxes set stopped_generation = greatest(stopped_generation, least(ended, generation)) where scope_id = b.scope_id;
    perform paddock.effect('scope:' || b.scope_id);
end
$$;

-- The disk is a scope's, or a subject's memories.
create function paddock.report_writes_lost(worker uuid, disk_id uuid) returns void language plpgsql as $$
begin
    perform paddock.emit(s.tenant_id, 'scope.writes_lost', s.id, s.subject, jsonb_build_object('id', s.id))
    from paddock.placed(worker, jsonb_build_object('scope_id', disk_id)) b,
        lateral (select * from paddock.scopes where tenant_id = b.tenant_id and id = b.scope_id and deleted_at is null) s;
    perform paddock.emit(tenant_id, 'subject.writes_lost', null, subject, jsonb_build_object('subject', subject))
    from paddock.disks where id = disk_id and worker_id is not distinct from worker and kind = 'memories';
end
$$;

-- Records all of a report's connections in one statement, since there may be hundreds. A later item about a connection
-- replaces the row, until its true end is known. A worker that a scope has left may still tell what it did there.
create function paddock.report_egress(worker uuid, items jsonb) returns void language plpgsql as $$
declare
    traffic record;
begin
    for traffic in
        with stored as (
            insert into paddock.egress as known
            select distinct on (e.id)
                   b.tenant_id, e.id, b.scope_id, (select subject from paddock.scopes where tenant_id = b.tenant_id and id = b.scope_id),
                   e.command_id, coalesce(e.host, ''), coalesce(e.port, 0), e.allowed, e.reason, e.approval_id, e.grant_id,
                   e.address, e.bytes_sent, e.bytes_received, to_timestamp(e.started_at), to_timestamp(e.ended_at), e.open is true,
                   e.bytes_sent, e.bytes_received
            from rows from (jsonb_to_recordset(jsonb_path_query_array(items, '$[*] ? (@.kind == "egress")')) as (
                     id uuid, scope_id uuid, command_id uuid, host text, port integer, allowed boolean, reason text,
                     approval_id uuid, grant_id uuid, address text, bytes_sent bigint, bytes_received bigint,
                     started_at double precision, ended_at double precision, open boolean)) with ordinality as e,
                 lateral (select tenant_id, scope_id, worker_id from paddock.sandboxes where scope_id = e.scope_id offset 0) as b
            where b.worker_id = worker or exists (select from paddock.leftovers where worker_id = worker and disk_id = b.scope_id offset 0)
            order by e.id, e.ordinality desc
            on conflict (tenant_id, id) do update
            set reason = excluded.reason, grant_id = excluded.grant_id, bytes_sent = excluded.bytes_sent,
                bytes_received = excluded.bytes_received, ended_at = excluded.ended_at, open = excluded.open,
                newly_sent = excluded.bytes_sent - known.bytes_sent, newly_received = excluded.bytes_received - known.bytes_received
            where known.scope_id = excluded.scope_id and (known.open or known.reason = 'worker_lost')
            returning *, case when known.xmax = 0 then paddock.record_cost(known) else 0 end as cost) -- xmax is 0 in a new row
        select tenant_id, scope_id, max(ended_at) as moment, sum(newly_sent) as sent, sum(newly_received) as received, sum(cost) as cost
        from stored group by tenant_id, scope_id, date_trunc('hour', ended_at, 'UTC')
    loop
        perform paddock.records_count(traffic.tenant_id, traffic.cost);
        if traffic.sent <> 0 or traffic.received <> 0 then
            perform paddock.usage_add_traffic(traffic.tenant_id, traffic.scope_id, traffic.moment, traffic.sent, traffic.received);
        end if;
    end loop;
end
$$;

-- Stores these items in order. Gives report_exit's value for each exit, and the commands that must be truncated.
create function paddock.report_items(worker uuid, items jsonb, input bytea, out finished jsonb[], out too_long jsonb[])
language plpgsql as $$
declare
    item jsonb;
    b paddock.sandboxes;
    payer uuid; -- the tenant whose output `added` counts; a report usually has only one
    added bigint := 0;
begin
    if items @> '[{"kind": "egress"}]' then
        perform paddock.report_egress(worker, items);
    end if;
    for i in 0 .. jsonb_array_length(items) - 1 loop
        item := items -> i;
        continue when item ->> 'kind' = 'egress';
        b := paddock.placed(worker, item);
        if item ->> 'kind' = 'exit' and b.scope_id is not null then
            finished := finished || paddock.report_exit(b, item);
            continue;
        end if;
        case when item ->> 'kind' = 'image' then
            perform paddock.report_image(worker, item);
        when item ->> 'kind' = 'image_tag' then
            perform paddock.report_image_tag(item);
        when item ->> 'kind' = 'requests' then
            perform paddock.report_requests(worker, (item ->> 'scope_id')::uuid,
                                            substring(input from (item -> 'offset')::integer + 1 for (item -> 'size')::integer));
        when item ->> 'kind' = 'usage' then
            perform paddock.report_usage(worker, item);
        when item ->> 'kind' = 'writes_lost' then
            perform paddock.report_writes_lost(worker, (item ->> 'id')::uuid);
        when b.scope_id is null and item ->> 'kind' in ('exit', 'output', 'ready', 'stopped', 'died', 'deleted', 'job_ended', 'network',
                                                        'holds', 'refusals', 'processes') then
            continue; -- the scope has left this worker
        when item ->> 'kind' = 'output' then
            if b.tenant_id <> payer then
                too_long := too_long || paddock.output_settle(payer, worker, added);
                added := 0;
            end if;
            payer := b.tenant_id;
            added := added + paddock.report_output(b, item, coalesce(
                substring(input from (item -> 'offset')::integer + 1 for (item -> 'size')::integer), ''));
        when item ->> 'kind' = 'refusals' then
            update paddock.commands set refusals = paddock.refusals_merge(tenant_id, refusals, item -> 'refusals')
            where tenant_id = b.tenant_id and id = (item ->> 'id')::uuid and scope_id is not distinct from b.scope_id
              and finished_at is null;
        when item ->> 'kind' = 'ready' then
            perform paddock.report_ready(b, (item ->> 'id')::uuid);
        when item ->> 'kind' in ('stopped', 'died') then
            perform paddock.report_ended(b, (item -> 'generation')::bigint, item ->> 'kind' = 'died');
        when item ->> 'kind' = 'processes' then
            perform paddock.report_processes(b.scope_id, item ->> 'state', (item ->> 'as_of')::bigint);
        when item ->> 'kind' = 'deleted' then
            perform paddock.scope_finish_deleting(b.tenant_id, b.scope_id);
        when item ->> 'kind' = 'job_ended' then
            perform paddock.job_end(tenant_id, id) from paddock.snapshot_jobs
            where tenant_id = b.tenant_id and id = (item ->> 'id')::uuid and b.scope_id in (scope_id, fork_id);
        when item ->> 'kind' = 'holds' then
            perform paddock.report_holds(b, item -> 'holds');
        when item ->> 'kind' = 'network' then
            update paddock.sandboxes set applied_policy = (item -> 'revision')::bigint where scope_id = b.scope_id;
            perform paddock.effect('policy:' || b.tenant_id);
        else
            raise data_exception using message = 'its kind is unknown';
        end case;
    end loop;
    if added > 0 then
        too_long := too_long || paddock.output_settle(payer, worker, added);
    end if;
end
$$;

-- Stores what it can of these items, one by one. One that can never be stored is skipped. One that meets a lock, or fails
-- in a way that may pass, is deferred for the worker to send again, and so are those that follow it in its chain.
create function paddock.report_each(worker uuid, items jsonb, input bytea) returns paddock.reply language plpgsql as $$
declare
    item jsonb;
    chain text;
    stored record;
    waiting_chains text[] := '{}';
    deferred integer[] := '{}';
    finished jsonb[] := '{}';
    too_long jsonb[] := '{}';
    failures jsonb[] := '{}';
    skipped boolean;
begin
    set local lock_timeout = '20ms';
    for i in 0 .. jsonb_array_length(items) - 1 loop
        item := items -> i;
        chain := concat(item ->> 'scope_id', '/', coalesce(item ->> 'id', item ->> 'kind'));
        if chain = any (waiting_chains) then
            deferred := deferred || i;
            continue;
        end if;
        begin
            stored := paddock.report_items(worker, jsonb_build_array(item), input);
            finished := finished || stored.finished;
            too_long := too_long || stored.too_long;
        exception when others then
            if paddock.is_outage(sqlstate) then
                raise;
            end if;
            skipped := left(sqlstate, 2) in ('22', '23'); -- a bad value, or a broken constraint
            if not skipped then
                waiting_chains := waiting_chains || chain;
                deferred := deferred || i;
            end if;
            if sqlstate <> '55P03' then -- lock_not_available
                failures := failures || jsonb_build_object('skipped', skipped, 'worker_id', worker, 'kind', left(item ->> 'kind', 64),
                                                           'scope_id', left(item ->> 'scope_id', 64), 'reason', left(sqlerrm, 200));
            elsif cardinality(waiting_chains) >= 3 then
                set local lock_timeout = '1ms';
            end if;
        end;
    end loop;
    return paddock.reply(200, jsonb_build_object('deferred', deferred, 'truncate', too_long),
                         jsonb_build_object('finished', finished, 'failures', failures));
end
$$;

-- The items are first tried all together, unless they have been deferred before.
create function api.worker_report(request jsonb, input bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    worker uuid := paddock.worker_of(request);
    stored record;
    each_alone paddock.reply;
    ignored text;
begin
    if worker is null then
        reply := paddock.unauthenticated();
        return;
    end if;
    if request #> '{body,again}' is null then
        begin
            ignored := set_config('lock_timeout', '100ms', true);
            stored := paddock.report_items(worker, request #> '{body,items}', input);
            reply := paddock.answer(paddock.reply(200, jsonb_build_object('deferred', '[]'::jsonb, 'truncate', coalesce(stored.too_long, '{}')),
                                                  jsonb_build_object('finished', coalesce(stored.finished, '{}'), 'failures', '[]'::jsonb)));
            return;
        exception when others then
            if paddock.is_outage(sqlstate) then
                raise;
            end if;
        end;
    end if;
    each_alone := paddock.report_each(worker, request #> '{body,items}', input);
    reply := paddock.answer(each_alone);
end
$$;
