-- What each scope has used, by the hour, and its recent samples.
--
-- A scope's row of `meters` records what has been counted: each worker's last report, and the last command. A report that is no
-- later than that worker's last is a repeat, and is ignored. Reports carry the kernel's running totals, so what is added is their
-- growth since the last report from the same container.
--
-- A subject's memories have a meter and hours too, under their own id. They count as their last checkpoint.

create function paddock.usage_add(u paddock.usage_hours) returns void language plpgsql as $$
begin
    insert into paddock.usage_hours as known
    select u.tenant_id, u.scope_id, date_trunc('hour', u.hour, 'UTC'), subject, (select name from paddock.images where id = image_id),
           coalesce(u.cpu_seconds, 0), coalesce(u.memory_mb_seconds, 0), coalesce(u.sandbox_seconds, 0), coalesce(u.stored_bytes, 0),
           coalesce(u.bytes_sent, 0), coalesce(u.bytes_received, 0), coalesce(u.commands, 0), coalesce(u.memory_kills, 0)
    from (select subject, image_id from paddock.scopes where tenant_id = u.tenant_id and id = u.scope_id
          union all
          select subject, null from paddock.memories where tenant_id = u.tenant_id and id = u.scope_id) as metered
    on conflict (tenant_id, scope_id, hour) do update
    set image = excluded.image, cpu_seconds = known.cpu_seconds + excluded.cpu_seconds,
        memory_mb_seconds = known.memory_mb_seconds + excluded.memory_mb_seconds,
        sandbox_seconds = known.sandbox_seconds + excluded.sandbox_seconds,
        stored_bytes = greatest(known.stored_bytes, excluded.stored_bytes), bytes_sent = known.bytes_sent + excluded.bytes_sent,
        bytes_received = known.bytes_received + excluded.bytes_received, commands = known.commands + excluded.commands,
        memory_kills = known.memory_kills + excluded.memory_kills;
end
$$;

-- Divides a report's usage among the hours that it spans. The report covers the `sandbox_seconds` that end at `hour`.
create function paddock.usage_spread(whole paddock.usage_hours) returns void language plpgsql as $$
declare
    part paddock.usage_hours := whole;
    until timestamptz := whole.hour;
    remaining double precision := whole.sandbox_seconds;
    share double precision;
begin
    loop
        part.hour := date_trunc('hour', until - interval '1 microsecond', 'UTC');
        part.sandbox_seconds := case when until < whole.hour - interval '31 days' then remaining
                                     else least(remaining, extract(epoch from until - part.hour)) end;
        share := coalesce(part.sandbox_seconds / nullif(whole.sandbox_seconds, 0), 1);
        part.cpu_seconds := whole.cpu_seconds * share;
        part.memory_mb_seconds := whole.memory_mb_seconds * share;
        perform paddock.usage_add(part);
        remaining := remaining - part.sandbox_seconds;
        exit when remaining <= 0;
        until := part.hour;
        part.memory_kills := 0;
    end loop;
end
$$;

create function paddock.meter_lock(tenant uuid, scope uuid) returns paddock.meters language plpgsql as $$
declare
    m paddock.meters;
begin
    loop
        select * into m from paddock.meters where tenant_id = tenant and scope_id = scope for no key update;
        exit when found;
        insert into paddock.meters (tenant_id, scope_id) values (tenant, scope) on conflict do nothing;
    end loop;
    return m;
end
$$;

-- Counts the commands since the meter's last, and gives the new last. A command is recorded under its scope's lock, so
-- none with a lower number can come later.
create function paddock.usage_count_commands(m paddock.meters) returns bigint language plpgsql as $$
declare
    u paddock.usage_hours;
    newest bigint;
begin
    u.tenant_id := m.tenant_id;
    u.scope_id := m.scope_id;
    for u.hour, u.commands, newest in
        select date_trunc('hour', started_at, 'UTC'), count(*), max(seq) from paddock.commands
        where tenant_id = m.tenant_id and scope_id = m.scope_id and seq > m.last_command group by 1
    loop
        perform paddock.usage_add(u);
        m.last_command := greatest(m.last_command, newest);
    end loop;
    return m.last_command;
end
$$;

-- A scope's samples are kept in a ring of 720 rows, which is an hour's worth while it is at work.
create function paddock.sample_add(m paddock.meters, item jsonb, u paddock.usage_hours) returns void language plpgsql as $$
begin
    insert into paddock.samples
    values (m.tenant_id, m.scope_id, m.samples % 720, u.hour, coalesce(u.cpu_seconds / u.sandbox_seconds, 0),
            (item -> 'memory_bytes')::bigint, (item -> 'cache_bytes')::bigint, (item -> 'processes')::integer, u.stored_bytes)
    on conflict (tenant_id, scope_id, slot) do update
    set (taken_at, cpus_used, memory_bytes, cache_bytes, processes, disk_bytes) = (
        excluded.taken_at, excluded.cpus_used, excluded.memory_bytes, excluded.cache_bytes, excluded.processes, excluded.disk_bytes);
end
$$;

-- A worker that a scope has left may still tell what it used there.
create function paddock.report_usage(worker uuid, item jsonb) returns void language plpgsql as $$
declare
    b paddock.sandboxes;
    m paddock.meters;
    u paddock.usage_hours;
    last jsonb;
    unreported double precision := 0;
    is_sample boolean := (item -> 'awake')::boolean and (item -> 'seconds')::double precision > 0;
begin
    select * into b from paddock.sandboxes where scope_id = (item ->> 'scope_id')::uuid;
    if not found or b.worker_id <> worker and not exists (select from paddock.leftovers where worker_id = worker and disk_id = b.scope_id)
                    and (select reports ? worker::text from paddock.meters where tenant_id = b.tenant_id and scope_id = b.scope_id) is not true
    then
        return;
    end if;
    m := paddock.meter_lock(b.tenant_id, b.scope_id);
    last := m.reports -> worker::text;
    if item -> 'at' <= last -> 'at' then
        return;
    elsif last -> 'run' is distinct from item -> 'run' then
        last := '{"cpu_seconds": 0, "memory_kills": 0}';
    elsif (item -> 'inherited')::boolean and (last -> 'awake')::boolean then
        unreported := greatest(0, (item -> 'at')::numeric - (item -> 'seconds')::numeric - (last -> 'at')::numeric);
    end if;
    u.tenant_id := b.tenant_id;
    u.scope_id := b.scope_id;
    u.hour := to_timestamp((item -> 'at')::double precision);
    u.sandbox_seconds := greatest(0, (item -> 'seconds')::double precision) + unreported;
    u.cpu_seconds := greatest(0, (item -> 'cpu_seconds')::numeric - (last -> 'cpu_seconds')::numeric);
    u.memory_kills := greatest(0, (item -> 'memory_kills')::integer - (last -> 'memory_kills')::integer);
    u.memory_mb_seconds := (item -> 'memory_mb_seconds')::double precision
        + coalesce(unreported * ((last -> 'memory_bytes')::bigint + (item -> 'memory_bytes')::bigint) / 2 / 1048576, 0);
    u.stored_bytes := coalesce((item -> 'disk_bytes')::bigint, paddock.checkpoint_bytes(b.tenant_id, b.scope_id));
    perform paddock.usage_spread(u);
    if is_sample then
        perform paddock.sample_add(m, item, u);
    end if;
    m.last_command := paddock.usage_count_commands(m);
    update paddock.meters
    set reports = reports || jsonb_build_object(worker, jsonb_build_object(
            'run', item -> 'run', 'at', item -> 'at', 'awake', item -> 'awake', 'memory_bytes', item -> 'memory_bytes',
            'cpu_seconds', greatest((last -> 'cpu_seconds')::numeric, (item -> 'cpu_seconds')::numeric),
            'memory_kills', (last -> 'memory_kills')::integer + u.memory_kills)),
        last_command = m.last_command, samples = samples + is_sample::integer,
        stored_bytes = case when b.worker_id = worker then u.stored_bytes else stored_bytes end
    where tenant_id = m.tenant_id and scope_id = m.scope_id;
end
$$;

create function paddock.checkpoint_bytes(tenant uuid, scope uuid) returns bigint language plpgsql stable as $$
begin
    return coalesce((select size_bytes from paddock.checkpoints where tenant_id = tenant
                         and id = (select checkpoint_id from paddock.disks where tenant_id = tenant and id = scope)), 0);
end
$$;

create function paddock.usage_add_traffic(tenant uuid, scope uuid, moment timestamptz, sent numeric, received numeric) returns void
language plpgsql as $$
declare
    u paddock.usage_hours;
begin
    select tenant, scope, moment, sent, received into u.tenant_id, u.scope_id, u.hour, u.bytes_sent, u.bytes_received;
    perform paddock.usage_add(u);
end
$$;

create function paddock.meter_memories(tenant uuid, memories uuid, size bigint) returns void language plpgsql as $$
declare
    u paddock.usage_hours;
begin
    insert into paddock.meters (tenant_id, scope_id, stored_bytes) values (tenant, memories, size)
    on conflict (tenant_id, scope_id) do update set stored_bytes = size;
    select tenant, memories, now(), size into u.tenant_id, u.scope_id, u.hour, u.stored_bytes;
    perform paddock.usage_add(u) where size > 0;
end
$$;

-- The scope, or the memories, have been deleted. The hours stay.
create function paddock.meter_close(tenant uuid, scope uuid) returns void language plpgsql as $$
begin
    perform paddock.usage_count_commands(paddock.meter_lock(tenant, scope));
    delete from paddock.meters where tenant_id = tenant and scope_id = scope;
    delete from paddock.samples where tenant_id = tenant and scope_id = scope;
end
$$;

-- Files take room while no sandbox runs, so each scope gets a row in the first hour of each day.
create function paddock.meter_open_day(m paddock.meters) returns void language plpgsql as $$
declare
    u paddock.usage_hours;
begin
    select m.tenant_id, m.scope_id, m.next_day, m.stored_bytes into u.tenant_id, u.scope_id, u.hour, u.stored_bytes;
    perform paddock.usage_add(u) where m.stored_bytes > 0;
    m.last_command := paddock.usage_count_commands(m);
    delete from paddock.samples where tenant_id = m.tenant_id and scope_id = m.scope_id and taken_at < now() - interval '1 day';
    update paddock.meters set next_day = next_day + interval '24 hours', last_command = m.last_command
    where tenant_id = m.tenant_id and scope_id = m.scope_id;
end
$$;

create function paddock.sweep_meters() returns void language plpgsql as $$
begin
    perform paddock.attempt('select paddock.meter_open_day($1)', m) from (
        select r as m from paddock.meters r where next_day <= now() order by next_day limit 100 for no key update skip locked) as due;
end
$$;

create function op.scope_metrics(c paddock.call) returns paddock.reply language plpgsql stable as $$
declare
    limits jsonb := (c.scope).limits;
begin
    return paddock.reply(200, jsonb_build_object('items', array(
        select jsonb_build_object(
            'taken_at', paddock.rfc3339(taken_at), 'cpus_used', round(cpus_used::numeric, 4), 'cpus', limits -> 'cpus',
            'memory_bytes', memory_bytes, 'cache_bytes', cache_bytes, 'memory_limit_bytes', (limits -> 'memory_mb')::bigint * 1048576,
            'processes', processes, 'disk_bytes', disk_bytes, 'disk_limit_bytes', (limits -> 'disk_mb')::bigint * 1048576)
        from (select * from paddock.samples
              where tenant_id = c.tenant_id and scope_id = (c.scope).id
                and taken_at >= coalesce((c.params ->> 'from')::timestamptz, '-infinity')
                and taken_at < coalesce((c.params ->> 'to')::timestamptz, 'infinity')
              order by taken_at desc limit (c.params ->> 'limit')::integer) as newest
        order by taken_at)));
end
$$;

-- A group's `place` is its cursor: a dot, since it may have no subject, and then its key.
create function op.usage_list(c paddock.call) returns paddock.reply
language plpgsql stable set plan_cache_mode = force_custom_plan as $$
declare
    until timestamptz := coalesce((c.params ->> 'to')::timestamptz, now() + interval '1 hour');
    since timestamptz := coalesce((c.params ->> 'from')::timestamptz, until - interval '30 days');
    kind text := c.params ->> 'group_by';
    size integer := paddock.page_size(c.params);
    items jsonb[];
    keys text[];
begin
    if since > until and c.params ? 'to' then
        perform paddock.refuse('invalid_request', '"from" must not be later than "to".');
    elsif c.params ->> 'after' !~ '^([0-9a-f]{2})*$' then
        perform paddock.refuse('invalid_request', '"after" must be the "next" of an earlier page of this list.');
    end if;
    select array_agg(item order by place), array_agg(encode(place, 'hex') order by place) into items, keys from (
        select place, case kind when 'subject' then jsonb_build_object('subject', min(subject))
                                when 'scope' then jsonb_build_object('scope_id', min(scope_id::text) filter (where is_scope),
                                                                     'subject', min(subject))
                                when 'hour' then jsonb_build_object('hour', paddock.rfc3339(min(hour)))
                                when 'day' then jsonb_build_object('day', (min(hour) at time zone 'UTC')::date)
                                else '{}' end || jsonb_build_object(
                   'cpu_seconds', round(sum(cpu_seconds)::numeric, 3), 'memory_mb_seconds', round(sum(memory_mb_seconds)::numeric, 3),
                   'sandbox_seconds', round(sum(sandbox_seconds)::numeric, 3), 'stored_bytes', sum(stored_bytes),
                   'bytes_sent', sum(bytes_sent), 'bytes_received', sum(bytes_received), 'commands', sum(commands),
                   'memory_kills', sum(memory_kills)) as item
        from (select convert_to(concat('.', case kind when 'subject' then subject when 'scope' then scope_id::text
                                                      when 'hour' then paddock.rfc3339(hour)
                                                      when 'day' then left(paddock.rfc3339(hour), 10) end), 'UTF8') as place,
                     scope_id, count(image) > 0 as is_scope, min(subject) as subject, min(hour) as hour,
                     sum(cpu_seconds) as cpu_seconds, sum(memory_mb_seconds) as memory_mb_seconds,
                     sum(sandbox_seconds) as sandbox_seconds, max(stored_bytes) as stored_bytes, sum(bytes_sent) as bytes_sent,
                     sum(bytes_received) as bytes_received, sum(commands) as commands, sum(memory_kills) as memory_kills
              from paddock.usage_hours
              where tenant_id = c.tenant_id and hour > since - interval '1 hour' and hour < until
                and (c.only_scope is null or scope_id = c.only_scope) and (c.only_subject is null or subject = c.only_subject)
              group by 1, scope_id) as by_scope
        where place > decode(coalesce(c.params ->> 'after', ''), 'hex')
        group by place order by place limit size + 1) as groups;
    return paddock.reply(200, jsonb_build_object('items', coalesce(items[:size], '{}'),
                                                 'next', case when cardinality(items) > size then keys[size] end));
end
$$;
