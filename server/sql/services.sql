-- Services: commands that run whenever their scope's sandbox does.
--
-- A service is due when it may need a run: it is new or changed, its sandbox has woken, or its last run ended and the
-- back-off is over. A sync tells the worker which scopes have one that is due. The worker then asks for the runs
-- (api.worker_services), and each is recorded as a command before it starts.

create function paddock.service_state(v paddock.services, port integer, is_live boolean, is_running boolean) returns text
language sql immutable
return case when not is_live then 'stopped'
            when not is_running then case when (v).failures > 0 then 'restarting' else 'starting' end
            when port is null then 'running' when (v).ready then 'ready' else 'starting' end;

create function paddock.show(v paddock.services) returns jsonb language plpgsql stable set plan_cache_mode = force_generic_plan as $$
begin
    return jsonb_build_object(
        'name', v.name, 'scope_id', v.scope_id, 'command', v.shown, 'port', v.spec -> 'port', 'cwd', v.spec -> 'cwd',
        'user', v.spec -> 'user', 'shell', v.spec -> 'shell', 'command_id', v.command_id, 'restarts', v.restarts,
        'created_at', paddock.rfc3339(v.created_at),
        'state', paddock.service_state(v, (v.spec ->> 'port')::integer,
            exists (select from paddock.sandboxes where tenant_id = v.tenant_id and scope_id = v.scope_id and state is not distinct from 'live'),
            exists (select from paddock.commands where tenant_id = v.tenant_id and id = v.command_id and finished_at is null)));
end
$$;

create function paddock.service_announce(v paddock.services, type text) returns void language plpgsql as $$
begin
    perform paddock.emit(v.tenant_id, type, id, subject, jsonb_build_object('name', v.name, 'command_id', v.command_id), 'scope:' || id)
    from paddock.scopes where tenant_id = v.tenant_id and id = v.scope_id;
end
$$;

create function paddock.service_of(c paddock.call) returns paddock.services language plpgsql stable as $$
declare
    v paddock.services;
begin
    select * into v from paddock.services where tenant_id = c.tenant_id and scope_id = (c.scope).id and name = c.params ->> 'name';
    if not found then
        perform paddock.not_found('service');
    end if;
    return v;
end
$$;

create function paddock.service_cancel(tenant uuid, run uuid) returns void language plpgsql as $$
declare
    worker uuid;
begin
    update paddock.commands set cancel = true where tenant_id = tenant and id = run and finished_at is null returning worker_id into worker;
    perform paddock.poke(worker) where worker is not null;
end
$$;

-- Sealing is random, so variables are compared by their keyed hashes.
create function paddock.variable_hashes(env jsonb) returns jsonb language sql immutable
return (select jsonb_object_agg(key, split_part(value, '.', 1)) from jsonb_each_text(env));

-- The body's `shown` is its command as the server displays it. The same service again keeps its run.
create function op.service_put(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    admitted jsonb := paddock.sandbox_admit(c.tenant, c.scope, c.stamp);
    new_spec jsonb := c.body - '{env,shown}'::text[];
    new_env jsonb := coalesce(c.body -> 'env', '{}');
    v paddock.services;
begin
    select * into v from paddock.services where tenant_id = c.tenant_id and scope_id = (c.scope).id and name = c.params ->> 'name';
    if v.spec = new_spec and paddock.variable_hashes(v.env) is not distinct from paddock.variable_hashes(new_env) then
        return paddock.reply(200, paddock.show(v), admitted);
    elsif not found and (select count(*) from paddock.services where tenant_id = c.tenant_id and scope_id = (c.scope).id) >= 16 then
        perform paddock.refuse('quota_exceeded', 'A scope has at most 16 services. Delete one first.');
    elsif octet_length(new_env::text) > 128 * 1024 then
        perform paddock.refuse('too_large', 'The service''s "env" is larger than 128 KiB once sealed. Put large values in files.');
    end if;
    perform paddock.service_cancel(c.tenant_id, v.command_id);
    insert into paddock.services (tenant_id, scope_id, name, spec, shown, env, owner_id, key_id, interactive)
    values (c.tenant_id, (c.scope).id, c.params ->> 'name', new_spec, c.body ->> 'shown', new_env, (c.owner).id, (c.key).id,
            (c.owner).kind <> 'subagent')
    on conflict on constraint services_pkey do update
    set (spec, shown, env, owner_id, key_id, interactive, command_id, ready, restarts, failures, due_at)
        = (excluded.spec, excluded.shown, excluded.env, excluded.owner_id, excluded.key_id, excluded.interactive, null, false, 0, 0, now())
    returning * into v;
    update paddock.scopes set has_services = true where tenant_id = c.tenant_id and id = v.scope_id and not has_services;
    perform paddock.service_announce(v, 'service.updated');
    return paddock.reply(200, paddock.show(v), admitted);
end
$$;

create function op.service_get(c paddock.call) returns paddock.reply language plpgsql stable as $$
begin
    return paddock.reply(200, paddock.show(paddock.service_of(c)));
end
$$;

create function op.service_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(v))::paddock.item from paddock.services v
        where tenant_id = c.tenant_id and scope_id = (c.scope).id and seq < paddock.page_cursor(c.params)
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function op.service_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    v paddock.services := paddock.service_of(c);
begin
    perform paddock.service_cancel(v.tenant_id, v.command_id);
    delete from paddock.services where tenant_id = v.tenant_id and scope_id = v.scope_id and name = v.name;
    update paddock.scopes set has_services = false where tenant_id = v.tenant_id and id = v.scope_id
        and not exists (select from paddock.services where tenant_id = v.tenant_id and scope_id = v.scope_id);
    perform paddock.service_announce(v, 'service.deleted');
    return paddock.reply(204, null, jsonb_build_object('command_id', v.command_id));
end
$$;

-- Runs ------------------------------------------------------------------------------------------------------

create function paddock.services_wake(s paddock.scopes) returns void language plpgsql as $$
begin
    update paddock.services set due_at = now(), failures = 0 where tenant_id = s.tenant_id and scope_id = s.id;
end
$$;

-- The back-off doubles from a quarter of a second to half a minute, and starts afresh after a run of a minute.
create function paddock.service_run_ended(m paddock.commands) returns void language plpgsql as $$
declare
    in_a_row integer;
begin
    select case when m.finished_at - m.started_at > interval '1 minute' then 1 else failures + 1 end into in_a_row
    from paddock.services where tenant_id = m.tenant_id and scope_id = m.scope_id and name = m.service and command_id = m.id
    for no key update;
    if found then
        update paddock.services
        set ready = false, failures = in_a_row, due_at = now() + make_interval(secs => least(2 ^ least(in_a_row - 3, 5), 30))
        where tenant_id = m.tenant_id and scope_id = m.scope_id and name = m.service;
        perform paddock.effect('scope:' || m.scope_id);
    else
        perform paddock.poke(m.worker_id); -- the run that replaces it may be waiting
    end if;
end
$$;

create function paddock.report_ready(b paddock.sandboxes, run uuid) returns void language plpgsql as $$
declare
    v paddock.services;
begin
    update paddock.services set ready = true
    where tenant_id = b.tenant_id and scope_id = b.scope_id and command_id = run and not ready returning * into v;
    if found then
        perform paddock.service_announce(v, 'service.ready');
    end if;
end
$$;

create function paddock.sync_services(worker uuid) returns uuid[] language plpgsql as $$
begin
    return array(select distinct v.scope_id from paddock.services v,
                     lateral (select * from paddock.sandboxes where scope_id = v.scope_id offset 0) as b
                 where v.due_at <= now() and b.worker_id = worker and b.state = 'live' and b.processes <> 'asleep');
end
$$;

-- Keeps the index of due services small. Waking a sandbox makes its services due again.
create function paddock.sweep_services() returns void language plpgsql as $$
begin
    update paddock.services set due_at = null where due_at < now() - interval '10 seconds' and ctid = any (array(
        select ctid from paddock.services v
        where due_at < now() - interval '10 seconds'
          and (select state from paddock.sandboxes where scope_id = v.scope_id) is distinct from 'live'
        limit 1000 for no key update skip locked));
end
$$;

-- A service that keeps failing makes runs with no call from anybody, so only its latest 100 are kept. Each start removes up to two
-- older ones, which makes up for one that was locked or had much output.
create function paddock.service_forget_runs(v paddock.services) returns void language plpgsql as $$
declare
    m paddock.commands;
    freed bigint;
begin
    for m in select * from paddock.commands
             where ctid = any (array(select ctid from paddock.commands
                                     where tenant_id = v.tenant_id and scope_id = v.scope_id and service = v.name and seq > 0
                                     order by seq desc offset 100 limit 2))
               and finished_at is not null for update skip locked loop
        freed := paddock.output_prune(m, m.stored_output);
        perform paddock.output_count(m.tenant_id, 0, freed) where freed > 0;
        delete from paddock.commands where tenant_id = m.tenant_id and id = m.id and freed = m.stored_output;
    end loop;
end
$$;

-- Records a run, and gives it as its worker takes it, but with the variables sealed.
create function paddock.service_run(s paddock.scopes, v paddock.services, worker uuid, is_restart boolean) returns jsonb
language plpgsql as $$
declare
    m paddock.commands;
begin
    insert into paddock.commands (tenant_id, scope_id, subject, owner_id, key_id, worker_id, command, interactive,
                                  timeout_seconds, max_output_bytes, service)
    values (s.tenant_id, s.id, s.subject, v.owner_id, v.key_id, worker, v.shown, v.interactive, 0, 1024 * 1024, v.name)
    returning * into m;
    perform paddock.service_forget_runs(v);
    update paddock.services set command_id = m.id, ready = false, due_at = null, restarts = restarts + is_restart::integer,
                                failures = case when is_restart then failures else 0 end
    where tenant_id = v.tenant_id and scope_id = v.scope_id and name = v.name;
    perform paddock.effect('scope:' || s.id);
    return v.spec || jsonb_build_object('id', m.id, 'env', v.env, 'interactive', v.interactive);
end
$$;

-- With `fresh` the container has just started, so it runs nothing, whatever the records still say.
create function api.worker_services(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    worker uuid := paddock.worker_of(request);
    fresh boolean := request @> '{"body": {"fresh": true}}';
    b paddock.sandboxes := paddock.placed(worker, request -> 'body');
    s paddock.scopes;
    v paddock.services;
    alive uuid[];
    runs jsonb[] := '{}';
begin
    select * into s from paddock.scopes where tenant_id = b.tenant_id and id = b.scope_id and deleted_at is null for no key update;
    b := paddock.placed(worker, request -> 'body');
    if s.id is null or b.state is distinct from 'live' or s.paused or paddock.is_offboarded(s)
       or paddock.forbidding_role(s.tenant_id, s.subject, 'sandbox:execute') is not null then
        reply := paddock.answer(paddock.reply(200, '{"runs": []}'));
        return;
    end if;
    for v in select * from paddock.services where tenant_id = s.tenant_id and scope_id = s.id and (fresh or due_at <= now())
             order by seq for no key update loop
        alive := array(select id from paddock.commands
                       where tenant_id = s.tenant_id and scope_id = s.id and state = 'running' and service = v.name and not fresh);
        if alive = '{}' then
            runs := runs || paddock.service_run(s, v, worker, not fresh and v.failures > 0);
        elsif v.command_id = any (alive) then
            update paddock.services set due_at = null where tenant_id = v.tenant_id and scope_id = v.scope_id and name = v.name;
        else
            -- An earlier run must be gone first, since it may hold the port.
            update paddock.commands set cancel = true where tenant_id = s.tenant_id and id = any (alive) and not cancel;
        end if;
    end loop;
    reply := paddock.answer(paddock.reply(200, jsonb_build_object('runs', runs) || case when runs = '{}' then '{}' else jsonb_build_object(
        'sandbox', paddock.sandbox_describe((select t from paddock.tenants t where id = s.tenant_id), s, b)
                   || jsonb_build_object('as_of', b.admissions)) end));
end
$$;
