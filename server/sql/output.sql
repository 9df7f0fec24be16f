-- Keeping a tenant's stored output within its quotas. Three things do it:
--
--   * The output of finished commands is pruned, oldest first.
--   * Running commands that would fill the room by themselves are truncated. Their guests keep the tails, so what is
--     dropped is never written here. A service's run loses its oldest output instead.
--   * A deleted row takes room until autovacuum's next round, so a tenant that stores output very fast is paused.

-- A row's header and index entry count too, or output that comes a byte at a time would be nearly free.
create function paddock.output_cost(data bytea) returns integer language sql immutable
return length(data) + 160;

-- How much output the tenant may store, or null for any amount. Disks count at their full size, and often use up
-- max_stored_bytes exactly, so that quota always leaves a little.
create function paddock.output_room(t paddock.tenants) returns bigint language plpgsql stable as $$
begin
    if t.quotas ->> 'max_stored_bytes' is null then
        return (t.quotas ->> 'max_output_stored_bytes')::numeric;
    end if;
    return (select least((t.quotas ->> 'max_output_stored_bytes')::numeric,
                         greatest((t.quotas ->> 'max_stored_bytes')::numeric - stored_bytes, 1024 * 1024))
            from paddock.usage where tenant_id = t.id);
end
$$;

-- How much of that room running commands may fill. The rest is for the ends of truncated output, and for output that workers have
-- yet to report.
create function paddock.output_running_room(room bigint) returns bigint language sql immutable
return case when room is not null then greatest(room - room / 16 - 64 * 1024, 16 * 1024) end;

create function paddock.output_stored(tenant uuid) returns bigint language plpgsql as $$
begin
    return (select coalesce(sum(bytes), 0) from paddock.output_counters where tenant_id = tenant);
end
$$;

-- A counter's `recent` fades with time. Summed over the counters, it is about what was stored in the last minute.
create function paddock.output_recent(n paddock.output_counters) returns double precision language sql stable
return (n).recent * exp(least(greatest(date_part('epoch', now() - (n).counted_at), 0), 3600) / -60);

-- Takes a counter that no other transaction has, or makes one, so it never waits.
create function paddock.output_count(tenant uuid, added bigint, removed bigint) returns void language plpgsql as $$
begin
    update paddock.output_counters n
    set bytes = bytes + added - removed, recent = floor(paddock.output_recent(n)) + added, counted_at = now()
    where tenant_id = tenant
      and id = (select id from paddock.output_counters where tenant_id = tenant limit 1 for no key update skip locked);
    if not found then
        insert into paddock.output_counters (tenant_id, bytes, recent) values (tenant, added - removed, added);
    end if;
end
$$;

-- Whether the tenant has lately stored more than its whole room, and more than 128 MiB.
create function paddock.output_is_too_fast(tenant uuid) returns boolean language plpgsql as $$
declare
    recent double precision := (select sum(paddock.output_recent(n)) from paddock.output_counters n where tenant_id = tenant);
begin
    if recent > 128 * 1024 * 1024 then
        return coalesce(recent > (select paddock.output_room(t) from paddock.tenants t where id = tenant), false);
    end if;
    return false;
end
$$;

-- Marks a command's output as pruned, which hides all of it, and deletes its rows until `wanted` bytes are freed or a
-- batch is done. The caller holds the command's row, and takes the result off the counters.
create function paddock.output_prune(m paddock.commands, wanted bigint) returns bigint language plpgsql as $$
declare
    e record;
    doomed tid[] := '{}';
    freed bigint := 0;
    some_left boolean := false;
begin
    for e in select ctid, paddock.output_cost(data) as cost from paddock.command_events
             where tenant_id = m.tenant_id and command_id = m.id order by seq loop
        some_left := freed >= least(wanted, 16 * 1024 * 1024) or cardinality(doomed) = 5000;
        exit when some_left;
        doomed := doomed || e.ctid;
        freed := freed + e.cost;
    end loop;
    delete from paddock.command_events where ctid = any (doomed);
    freed := case when some_left then freed else m.stored_output end;
    update paddock.commands set output_pruned = true, stored_output = stored_output - freed, holds_output = holds_output and some_left
    where tenant_id = m.tenant_id and id = m.id;
    return freed;
end
$$;

-- Cuts a service's run down to its latest `kept` bytes, or to its cap.
create function paddock.output_drop_oldest(tenant uuid, run uuid, kept bigint) returns void language plpgsql as $$
declare
    m paddock.commands;
    e record;
    doomed tid[] := '{}';
    freed bigint := 0;
    bytes bigint := 0;
begin
    select * into m from paddock.commands where tenant_id = tenant and id = run for no key update skip locked;
    for e in select ctid, paddock.output_cost(data) as cost, case when kind in ('stdout', 'stderr') then length(data) else 0 end as size
             from paddock.command_events where tenant_id = tenant and command_id = m.id order by seq loop
        exit when m.stored_output - freed - e.cost < coalesce(kept, m.max_output_bytes);
        doomed := doomed || e.ctid;
        freed := freed + e.cost;
        bytes := bytes + e.size;
    end loop;
    if freed > 0 then
        delete from paddock.command_events where ctid = any (doomed);
        update paddock.commands set truncated = true, stored_output = stored_output - freed, output_bytes = output_bytes - bytes
        where tenant_id = tenant and id = run;
        perform paddock.output_count(tenant, 0, freed);
    end if;
end
$$;

-- Prunes finished commands' output, oldest first, for a twentieth of a second at most: all that finished before `expiry`,
-- and then as much as brings the tenant within its room, up to `most` bytes.
create function paddock.output_make_room(t paddock.tenants, expiry timestamptz, most bigint default null) returns void
language plpgsql as $$
declare
    room bigint := paddock.output_room(t);
    deadline timestamptz;
    stored bigint;
    excess bigint;
    reached timestamptz := '-infinity';
    freed bigint := 0;
    wanted bigint;
    m paddock.commands;
begin
    -- Two at once would each free the whole excess, and the second would take newer output for it.
    perform paddock.take_turn(t.id, 'output');
    deadline := clock_timestamp() + interval '50 milliseconds';
    stored := paddock.output_stored(t.id);
    excess := coalesce(stored - room, 0);
    -- Running commands can go over their part of the room with output that was already on its way when they were truncated. That
    -- excess counts only once they end. Otherwise it would leave no room at all, and another command's output would be pruned
    -- before its caller could read it.
    if excess > 0 then
        excess := excess - (select greatest(sum(stored_output) - paddock.output_running_room(room), 0)
                            from paddock.commands where tenant_id = t.id and state = 'running');
    end if;
    loop
        select * into m from paddock.commands where tenant_id = t.id and holds_output and finished_at >= reached
        order by finished_at limit 1 for no key update skip locked;
        exit when not found;
        reached := m.finished_at;
        if m.finished_at < expiry or m.output_pruned and most is null then
            wanted := m.stored_output;
        else
            wanted := least(excess, most) - freed;
            -- A command that was truncated for the quota may end a little above it, and still keeps its start and tail.
            exit when wanted <= 0 or m.truncated and m.stored_output = stored - freed and excess - freed < 1024 * 1024;
        end if;
        freed := freed + paddock.output_prune(m, wanted);
        exit when clock_timestamp() > deadline;
    end loop;
    perform paddock.output_count(t.id, 0, freed) where freed > 0;
end
$$;

-- Counts what a worker's report has added, and makes room for it. Returns that worker's commands that must be truncated.
create function paddock.output_settle(tenant uuid, worker uuid, added bigint) returns jsonb[] language plpgsql as $$
declare
    ignored text := paddock.output_count(tenant, added, 0);
    stored bigint := paddock.output_stored(tenant);
    t paddock.tenants;
    room bigint;
    m record;
    too_long jsonb[] := '{}';
begin
    select * into t from paddock.tenants where id = tenant;
    room := paddock.output_room(t);
    if room is null or stored <= least(room, paddock.output_running_room(room)) then
        return '{}';
    elsif stored > room then
        -- A larger excess comes from a lowered quota, and is the sweep's work.
        perform paddock.output_make_room(t, null, added + 1024 * 1024);
    end if;
    for m in select * from (select scope_id, id, worker_id, service, stored_output, sum(stored_output) over () as together
                            from paddock.commands where tenant_id = tenant and state = 'running') as running
             where together > paddock.output_running_room(room) and worker_id = worker and stored_output > 64 * 1024 loop
        if m.service is null then
            too_long := too_long || jsonb_build_object('scope_id', m.scope_id, 'id', m.id);
        else
            perform paddock.output_drop_oldest(tenant, m.id, 16 * 1024);
        end if;
    end loop;
    return too_long;
end
$$;

-- Prunes what has expired, what a report left half pruned, and what is in excess since a quota fell or other storage grew.
create function paddock.sweep_output(expiry timestamptz, deadline timestamptz) returns void language plpgsql as $$
begin
    perform paddock.attempt('select paddock.output_make_room($1, $2)', t, expiry) from (
        select t from (select tenant_id, sum(bytes) as stored from paddock.output_counters group by tenant_id having sum(bytes) > 0) as n
            join paddock.tenants t on t.id = n.tenant_id,
            lateral (select finished_at, output_pruned from paddock.commands where tenant_id = t.id and holds_output
                     order by finished_at limit 1) as oldest
        where t.deleted_at is null and (oldest.finished_at < expiry or oldest.output_pruned or stored > paddock.output_room(t))
        order by random() offset 0) as due
    where clock_timestamp() < deadline;
end
$$;
