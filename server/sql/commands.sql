-- Commands and their output.

create function paddock.limits_hit(m paddock.commands) returns text[] language sql immutable
return coalesce((m).limits_hit, case when (m).oom_killed then '{memory}'::text[] else '{}' end)
    || case when (m).truncated then '{output}'::text[] else '{}' end;

create function paddock.show(m paddock.commands) returns jsonb language plpgsql stable as $$
declare
    shown jsonb := jsonb_build_object(
        'id', m.id, 'scope_id', m.scope_id, 'subject', m.subject, 'owner_id', m.owner_id, 'command', m.command,
        'state', m.state, 'exit_code', m.exit_code, 'oom_killed', m.oom_killed, 'truncated', m.truncated,
        'restarted', m.restarted, 'error', m.error, 'approvals', m.approvals, 'timeout_seconds', m.timeout_seconds,
        'limits_hit', paddock.limits_hit(m), 'notice', paddock.notice(m),
        'refusals', m.refusals, 'service', m.service, 'pty', m.pty, 'pid', m.pid, 'last_event_id', m.last_event::text,
        'output_capped', m.output_capped, 'output_pruned', m.output_pruned, 'started_at', paddock.rfc3339(m.started_at),
        'finished_at', paddock.rfc3339(m.finished_at));
begin
    if m.context is null then
        return shown;
    end if;
    return shown || jsonb_build_object('context', m.context, 'language', m.language, 'execution_count', m.execution_count);
end
$$;

-- Small output comes with the record, in base64. The server reads the rest in pages, up to `last_event`.
create function paddock.command_output(m paddock.commands) returns jsonb language plpgsql stable as $$
begin
    if m.output_bytes = 0 or m.output_pruned then
        return '{"stdout": "", "stderr": ""}';
    elsif m.output_bytes > (case when m.context is null then 64 else 16 end) * 1024 then -- a cell's results must be parsed
        return jsonb_build_object('last_event', m.last_event);
    end if;
    return (select jsonb_build_object(
                'stdout', coalesce(encode(string_agg(data, '' order by seq) filter (where kind = 'stdout'), 'base64'), ''),
                'stderr', coalesce(encode(string_agg(data, '' order by seq) filter (where kind = 'stderr'), 'base64'), ''),
                'result', encode(string_agg(data, '' order by seq) filter (where kind = 'result'), 'base64'))
            from paddock.command_events where tenant_id = m.tenant_id and command_id = m.id and seq <= m.last_event);
end
$$;

-- Merges a worker's new refusals into a command's. Each destination appears once, in the order of first mention, with its latest
-- reason. A null reason means that the connection was held and then let through, so it is dropped.
create function paddock.refusals_merge(tenant uuid, known jsonb, news jsonb) returns jsonb language plpgsql stable as $$
begin
    return to_jsonb(array(
        select jsonb_build_object(
            'host', r -> 'host', 'port', r -> 'port', 'approval_id', r -> 'approval_id', 'note', denial.reason,
            'reason', case when r ->> 'reason' = 'approval_pending' and denial.id is not null then 'denied' else r ->> 'reason' end)
            || jsonb_strip_nulls(jsonb_build_object('method', r -> 'method', 'path', r -> 'path'))
        from (select (array_agg(each_one order by place desc))[1] as r, min(place) as first_place
              from jsonb_array_elements(known || news) with ordinality as mentions (each_one, place)
              group by each_one -> 'host', each_one -> 'port', each_one -> 'method', each_one -> 'path') as latest
            left join lateral (select id, reason from paddock.approvals
                               where tenant_id = tenant and id = (r ->> 'approval_id')::uuid
                                 and decision = 'deny' and decided_key_id is not null offset 0) as denial on true
        where r ->> 'reason' is not null order by first_place limit 20));
end
$$;

-- The one way out of `running`. Returns null if the command had already ended, or is not in the scope given.
create function paddock.command_finish(tenant uuid, command_id uuid, outcome jsonb, in_scope uuid default null)
returns paddock.commands language plpgsql as $$
declare
    m paddock.commands;
    ending text := outcome ->> 'state';
    ignored text;
begin
    update paddock.commands
    set state = ending, finished_at = clock_timestamp(), error = outcome ->> 'error', holds_output = stored_output > 0,
        refusals = case when outcome ? 'refusals' then paddock.refusals_merge(tenant, refusals, outcome -> 'refusals') else refusals end,
        exit_code = case ending when 'exited' then (outcome ->> 'exit_code')::integer
                         when 'timed_out' then 124 when 'failed' then 125 when 'cancelled' then 137 end,
        limits_hit = case when outcome ? 'limits_hit' then paddock.texts(outcome -> 'limits_hit') end,
        execution_count = nullif((outcome #>> '{cell,execution_count}')::integer, 0),
        truncated = truncated or outcome @> '{"truncated": true}', oom_killed = outcome @> '{"oom_killed": true}'
    where tenant_id = tenant and id = command_id and finished_at is null and (scope_id <> in_scope) is not true
    returning * into m;
    if found then
        if m.context is not null and not (ending <> 'failed' and outcome @> '{"cell": {"fresh": false, "lost": false}}') then
            m := paddock.cell_note_kernel(m, outcome -> 'cell');
        end if;
        if m.service is not null then
            perform paddock.service_run_ended(m);
        elsif ending = 'lost' or ending = 'failed' and m.restarted and m.context is null then
            -- Its caller may get an error in place of the record.
            update paddock.sandboxes set used_at = clock_timestamp(), lost_processes = true where tenant_id = tenant and scope_id = m.scope_id;
        elsif m.finished_at - m.started_at > interval '50 milliseconds' then -- a shorter command's admission has just done this
            perform paddock.sandbox_touch(tenant, m.scope_id);
        end if;
        ignored := paddock.emit(tenant, 'command.finished', m.scope_id, m.subject,
            jsonb_build_object('id', command_id, 'state', ending, 'exit_code', m.exit_code), 'command:' || command_id);
    end if;
    return m;
end
$$;

-- Marks this command as `restarted`, which tells its caller that the sandbox lost its processes. Only one command is marked for
-- each loss.
create function paddock.command_note_restart(tenant uuid, command_id uuid) returns paddock.commands language plpgsql as $$
declare
    m paddock.commands;
begin
    update paddock.commands set restarted = true where tenant_id = tenant and id = command_id returning * into m;
    update paddock.sandboxes set lost_processes = false where tenant_id = tenant and scope_id = m.scope_id;
    return m;
end
$$;

create function paddock.running_commands(tenant uuid) returns bigint language plpgsql as $$
begin
    return (select count(*) from paddock.commands where tenant_id = tenant and state = 'running' and service is null);
end
$$;

create function paddock.command_of(c paddock.call) returns paddock.commands language plpgsql stable as $$
declare
    m paddock.commands;
begin
    select * into m from paddock.commands where tenant_id = c.tenant_id and id = c.id;
    if not found then
        perform paddock.not_found('command'); -- an Idempotency-Key can outlast its command's record
    end if;
    return m;
end
$$;

-- Records a command whose sandbox has been admitted. The server chooses the id. Only a call in the background is answered with
-- the record as it is now.
create function paddock.command_record(c paddock.call, admitted jsonb) returns paddock.reply language plpgsql as $$
declare
    seconds double precision := least(nullif((c.body -> 'timeout_seconds')::numeric, 0),
                                      ((c.tenant).quotas -> 'max_command_seconds')::numeric);
    prompts boolean := (c.body -> 'interactive')::boolean and (c.owner).kind <> 'subagent';
    room bigint := paddock.output_room(c.tenant);
    cap bigint := least((c.body -> 'max_output_bytes')::bigint, paddock.output_running_room(room));
begin
    insert into paddock.commands (tenant_id, id, scope_id, subject, owner_id, key_id, worker_id, command, interactive,
                                  timeout_seconds, max_output_bytes, pty, context, language)
    values (c.tenant_id, (c.body ->> 'id')::uuid, (c.scope).id, (c.scope).subject, (c.owner).id, (c.key).id,
            (admitted #>> '{worker,id}')::uuid, c.body ->> 'command', prompts, seconds, cap, c.body ? 'pty',
            c.body ->> 'context', c.body ->> 'language');
    if admitted -> 'lost_processes' = 'true' and not c.body ? 'context' then -- a cell tells only of its own context
        perform paddock.command_note_restart(c.tenant_id, (c.body ->> 'id')::uuid);
    end if;
    admitted := admitted || jsonb_build_object('interactive', prompts, 'max_output_bytes', cap);
    if c.body ? 'background' then
        c.id := c.body ->> 'id';
        return paddock.reply(202, paddock.show(paddock.command_of(c)), admitted);
    end if;
    return paddock.reply(202, jsonb_build_object('id', c.body -> 'id', 'timeout_seconds', seconds), admitted);
end
$$;

create function op.command_create(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    if (c.tenant).quotas -> 'max_running_commands' <> 'null' then
        perform paddock.check_command_quota(c.tenant, 1);
    end if;
    return paddock.command_record(c, paddock.sandbox_admit(c.tenant, c.scope, c.stamp));
end
$$;

create function op.command_get(c paddock.call) returns paddock.reply language plpgsql stable as $$
declare
    m paddock.commands := paddock.command_of(c);
begin
    return paddock.reply(200, paddock.show(m), case when 'sandbox:execute' = any (c.actions)
                                                     and paddock.forbidding_role(c.tenant_id, m.subject, 'sandbox:execute') is null
                                                     and not (m.state = 'running' and c.params @> '{"waiting": true}')
                                                    then jsonb_build_object('output', paddock.command_output(m)) end);
end
$$;

-- About 512 KiB of the events after params.after, perhaps only those of params.stream and up to params.until.
-- Their data follow one another in the reply's.
create function op.command_events(c paddock.call) returns paddock.reply language plpgsql stable as $$
declare
    m paddock.commands := paddock.command_of(c);
    last integer := least(m.last_event, (c.params ->> 'until')::integer);
    after integer := case when m.output_pruned then last else least((c.params ->> 'after')::bigint, last) end;
    stream text := c.params ->> 'stream';
    reached integer := last;
    e record;
    events jsonb[] := '{}';
    seen integer := 0;
    bytes integer := 0;
begin
    for e in select seq, kind, length(data) as size from paddock.command_events
             where tenant_id = c.tenant_id and command_id = c.id and seq > after and seq <= last order by seq loop
        if e.kind = coalesce(stream, e.kind) then
            events := events || to_jsonb(e);
            bytes := bytes + e.size;
        end if;
        seen := seen + 1;
        if bytes >= 512 * 1024 or seen = 2000 then
            reached := e.seq;
            exit;
        end if;
    end loop;
    return row(200, paddock.show(m), jsonb_build_object('events', events, 'reached', reached, 'done', reached = last),
               (select string_agg(data, '') from (
                    select data from paddock.command_events
                    where bytes > 0 and tenant_id = c.tenant_id and command_id = c.id and seq > after and seq <= reached
                      and kind = coalesce(stream, kind) order by seq) as page))::paddock.reply;
end
$$;

-- Standard input, signals and resizing go straight to the worker. So does a repeat whose first attempt may have ended the
-- command, since the guest knows whether that arrived.
create function op.command_control(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    m paddock.commands := paddock.command_of(c);
begin
    if m.state <> 'running' and not c.params @> '{"repeat": true}' then
        perform paddock.refuse('conflict', format('The command has ended: its state is %s.', m.state));
    elsif m.state = 'running' and (c.scope).paused then
        perform paddock.scope_resume_for_use(c.tenant, c.scope);
    end if;
    return paddock.reply(204, null, jsonb_build_object('worker', paddock.worker_address(m.worker_id), 'scope_id', m.scope_id));
end
$$;

create function op.command_cancel(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    m paddock.commands;
begin
    update paddock.commands set cancel = true where tenant_id = c.tenant_id and id = c.id and finished_at is null
    returning * into m;
    if found then
        perform paddock.poke(m.worker_id);
    end if;
    return paddock.reply(200, paddock.show(paddock.command_of(c)));
end
$$;

-- Finds the two neighbouring values of `seq` between which the tenant's commands start to be later than `moment`. It is a binary
-- search, so that commands need no index on their time.
create function paddock.commands_around(tenant uuid, moment timestamptz, out earlier bigint, out later bigint)
language plpgsql stable set plan_cache_mode = force_generic_plan as $$
declare
    middle bigint;
begin
    earlier := 0;
    later := 1 + coalesce((select seq from paddock.commands where tenant_id = tenant and seq > 0 order by seq desc limit 1), 0);
    while later - earlier > 1 loop
        middle := (earlier + later) / 2;
        if (select started_at from paddock.commands where tenant_id = tenant and seq >= middle order by seq limit 1) < moment then
            earlier := middle;
        else
            later := middle;
        end if;
    end loop;
end
$$;

create function op.command_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    -- A command that waits for a lock gets its `seq` some time after its `started_at`.
    slack constant interval := '1 minute';
    since timestamptz := c.params ->> 'started_since';
    before timestamptz := c.params ->> 'started_before';
    above bigint := case when since is not null then (paddock.commands_around(c.tenant_id, since - slack)).earlier end;
    below bigint := least(paddock.page_cursor(c.params),
                          case when before is not null then (paddock.commands_around(c.tenant_id, before + slack)).later end);
    threads uuid[] := paddock.thread_scopes(c);
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(m) || jsonb_build_object('thread_id', paddock.thread_of(tenant_id, scope_id))
                     || case when subject is not null and paddock.awaits_erasure(tenant_id, scope_id)
                             then '{"command": "", "error": null, "refusals": [], "output_pruned": true}'::jsonb else '{}' end)::paddock.item
        from paddock.commands m
        where tenant_id = c.tenant_id
          -- Few commands are running, so a list of those should use the index commands_running. `is true` keeps the planner from
          -- using an index on `seq`.
          and case when c.params ->> 'state' = 'running' then (seq < below) is true
                   else seq < below and (above is null or seq > above) end
          and (c.only_scope is null or scope_id = c.only_scope) and (c.only_subject is null or subject = c.only_subject)
          and (threads is null or case when cardinality(threads) > 1 then scope_id = any (threads) else scope_id = threads[1] end)
          and (c.params ->> 'state' is null or state = c.params ->> 'state')
          and (c.params ->> 'pid' is null or pid = (c.params ->> 'pid')::integer)
          and (since is null or started_at >= since) and (before is null or started_at < before)
          and case c.params ->> 'nonzero_exit' when 'true' then exit_code <> 0 when 'false' then exit_code = 0 else true end
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

-- The worker has told the server a command's process id.
create function api.command_pid(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    update paddock.commands set pid = (request ->> 'pid')::integer
    where tenant_id = (request ->> 'tenant_id')::uuid and id = (request ->> 'id')::uuid;
    reply := paddock.answer(paddock.reply(200, jsonb_build_object('pid', request -> 'pid')));
end
$$;

-- The server is still sending this command to its worker, so the worker must not report it as lost yet.
create function api.command_tend(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    set local synchronous_commit = off;
    update paddock.commands set tended_at = now()
    where ctid = (select ctid from paddock.commands where tenant_id = (request ->> 'tenant_id')::uuid and id = (request ->> 'id')::uuid
                  for no key update skip locked);
    reply := '{}';
end
$$;

-- The server could not hand a recorded command to its worker.
create function api.command_failed(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform paddock.command_finish((request ->> 'tenant_id')::uuid, (request ->> 'id')::uuid,
                                   jsonb_build_object('state', 'failed', 'error', request -> 'error'));
    reply := paddock.answer(paddock.reply(204));
end
$$;
