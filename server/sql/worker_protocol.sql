-- A worker's sync and its questions; see docs/protocols.md. Its reports are in worker_reports.sql. A worker's key reaches
-- only the scopes placed on it.

create function paddock.worker_of(request jsonb) returns uuid language plpgsql stable as $$
declare
    worker uuid;
begin
    select id into worker from paddock.workers where key_hash = decode(request ->> 'key_hash', 'hex');
    return worker;
end
$$;

create function paddock.placed(worker uuid, item jsonb) returns paddock.sandboxes language plpgsql as $$
begin
    return (select b from paddock.sandboxes b where scope_id = (item ->> 'scope_id')::uuid and worker_id is not distinct from worker);
end
$$;

-- A worker's sandboxes that are live or stopping. It is a UNION because, with IN, a plan may read all of the worker's stopped
-- sandboxes too.
create function paddock.awake(worker uuid) returns setof paddock.sandboxes language sql stable
begin atomic
    select * from paddock.sandboxes where worker_id = worker and state = 'live'
    union all
    select * from paddock.sandboxes where worker_id = worker and state = 'stopping';
end;

-- Brings the database and the worker's list of sandboxes together. Returns stop orders for those that must not run.
create function paddock.sync_inventory(worker uuid, inventory jsonb) returns jsonb[] language plpgsql as $$
begin
    update paddock.sandboxes set state = 'stopped', stopped_generation = generation where ctid = any (array(
        select ctid from paddock.sandboxes b
        where worker_id = worker and state = 'live' and used_at < now() - interval '5 seconds'
          and scope_id not in (select (s ->> 'scope_id')::uuid from jsonb_array_elements(inventory) as s)
          and not paddock.in_use(b) for no key update skip locked));
    return array(select s || jsonb_build_object('force', coalesce((s -> 'generation')::bigint <= b.stale_generation, true))
                 from jsonb_array_elements(inventory) as s
                 left join paddock.sandboxes b on b.scope_id = (s ->> 'scope_id')::uuid and b.worker_id = worker
                 where b.scope_id is null or b.state = 'stopped' or (s -> 'generation')::bigint <= b.stale_generation);
end
$$;

-- For a worker that has just started: its running commands, and each recently used scope's count of admissions. A command that
-- was admitted within that count and is not running has already ended. The worker must not start it, however late its request
-- arrives.
create function paddock.sync_inherited(worker uuid) returns jsonb language plpgsql as $$
begin
    return (select jsonb_build_object(
        'running', (select coalesce(jsonb_object_agg(id, true), '{}') from paddock.commands where state = 'running' and worker_id = worker),
        'admissions', (select coalesce(jsonb_object_agg(scope_id, admissions), '{}') from paddock.sandboxes
                       where worker_id = worker and used_at > now() - interval '10 minutes')));
end
$$;

-- Null for a service's run.
create function paddock.seconds_left(m paddock.commands) returns double precision language sql stable
return case when (m).service is null then (m).timeout_seconds + (m).postponed_seconds - extract(epoch from now() - (m).started_at) end;

-- Extends these commands' deadlines to the time that the worker says they have left. A row that is locked is skipped, and the
-- worker sends it again.
create function paddock.sync_postponed(worker uuid, seconds jsonb) returns void language plpgsql as $$
begin
    update paddock.commands m
    set postponed_seconds = postponed_seconds + greatest((seconds ->> id::text)::double precision - paddock.seconds_left(m), 0)
    where ctid = any (array(select ctid from paddock.commands where state = 'running' and worker_id = worker and seconds ? id::text
                            for no key update skip locked));
end
$$;

-- Any call from a worker that speaks another version of the protocol. Its body is not read. A sync still shows that the
-- worker is alive, so that its commands are not called lost.
create function api.worker_mismatch(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    worker uuid := paddock.worker_of(request);
begin
    if worker is null then
        reply := paddock.unauthenticated();
        return;
    end if;
    set local synchronous_commit = off;
    update paddock.workers set seen_at = now(), protocol = (request -> 'protocol')::integer, protocol_mismatch = request ->> 'mismatch'
    where id = worker and (request -> 'is_sync')::boolean;
    select paddock.answer(paddock.reply(200, jsonb_build_object('id', id, 'name', name))) into reply from paddock.workers where id = worker;
end
$$;

-- Why servers could not safely call a worker at the address in its sync, or null. The URL becomes part of an effect, which a
-- space ends, and of paddock.dial_url.
create function paddock.address_fault(body jsonb) returns text language sql immutable
return case when body ->> 'url' ~ '[[:space:]#]' or length(body ->> 'url') > 2048 then
                'A worker''s --url has at most 2,048 characters, and neither a space nor a #.'
            when body ? 'certificate_sha256' and (body ->> 'url' ~* '^https://') is not true then
                'The worker serves TLS with a certificate of its own, so its --url must start with https://.' end;

create function api.worker_sync(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    worker uuid := paddock.worker_of(request);
    body jsonb := request -> 'body';
    in_streams uuid[] := paddock.texts(body -> 'busy');
    strays jsonb[];
    its_key uuid;
    remaining jsonb := '{}';
    fault text := paddock.address_fault(body);
begin
    if worker is null then
        reply := paddock.unauthenticated();
        return;
    elsif fault is not null then
        reply := jsonb_build_object('more', jsonb_build_object('error', jsonb_build_object('code', 'invalid_request', 'detail', fault)));
        return;
    end if;
    -- A heartbeat that is lost in a crash is sent again in a second.
    set local synchronous_commit = off;
    -- After a mismatch the idle time starts afresh, since no call could reach these sandboxes.
    if exists (select from paddock.workers where id = worker and protocol_mismatch is not null) then
        update paddock.sandboxes set used_at = clock_timestamp() where worker_id = worker and state = 'live';
    end if;
    update paddock.workers set url = rtrim(body ->> 'url', '/'), runtime = body ->> 'runtime', capacity = (body -> 'capacity')::integer,
                               images = paddock.texts(body -> 'images'), seen_at = now(),
                               certificate_sha256 = body ->> 'certificate_sha256', leaving = body ? 'leaving',
                               back_at = case when seen_at < now() - interval '5 seconds' then now() else back_at end,
                               most_memory_mb = (body #> '{memory,most_mb}')::bigint, free_memory_mb = (body #> '{memory,free_mb}')::bigint,
                               free_disk_mb = (body -> 'free_disk_mb')::bigint,
                               protocol = (request -> 'protocol')::integer, protocol_mismatch = null
    -- The key may have been replaced just now, and the old one must not learn the new one's token.
    where id = worker and key_hash = decode(request ->> 'key_hash', 'hex') returning key_id into its_key;
    if not found then
        reply := paddock.unauthenticated();
        return;
    end if;
    -- A row that is locked is left for the next sync, since all of the worker's tenants wait for this one.
    update paddock.sandboxes set busy = not busy, used_at = clock_timestamp() where ctid = any (array(
        select ctid from paddock.sandboxes where worker_id = worker and state = 'live' and busy and scope_id <> all (in_streams)
        for no key update skip locked) || array(
        select b.ctid from unnest(in_streams) as streaming (id), lateral (
            select ctid from paddock.sandboxes
            where scope_id = streaming.id and worker_id is not distinct from worker and state is not distinct from 'live' and not busy
            for no key update skip locked) as b));
    if (body #> '{memory,short_mb}')::bigint > 0 then
        perform paddock.relieve_memory(worker, body -> 'memory');
    end if;
    if body -> 'outdated' <> '[]' then
        perform paddock.sandbox_stop_parked(b) from unnest(paddock.texts(body -> 'outdated')::uuid[]) as outdated (id),
            lateral (select b from paddock.sandboxes b where scope_id = outdated.id offset 0) as found
        where (b).worker_id = worker;
    end if;
    if body ? 'sandboxes' then
        strays := paddock.sync_inventory(worker, body -> 'sandboxes');
    end if;
    if body ? 'leaving' then
        remaining := paddock.sync_leaving(worker, (body #> '{leaving,force}')::boolean);
    end if;
    if body ? 'postponed' then
        perform paddock.sync_postponed(worker, body -> 'postponed');
    end if;
    reply := paddock.answer(paddock.reply(200, paddock.sync_images(worker, paddock.texts(body -> 'images'))
                                               || case when body ? 'first' then jsonb_build_object('inherited', paddock.sync_inherited(worker)) else '{}' end
                                               || paddock.sync_disks(worker, body) || paddock.sync_templates(worker) || remaining || jsonb_build_object(
        'worker_id', worker, 'key_id', its_key,
        'stop', strays || array(select jsonb_build_object('scope_id', scope_id, 'generation', generation, 'force', false)
                                from paddock.sandboxes where worker_id = worker and state = 'stopping' and stale_generation < generation)
                       || array(select jsonb_build_object('scope_id', scope_id, 'generation', stale_generation, 'force', true)
                                from paddock.sandboxes
                                where worker_id = worker and state in ('live', 'stopping') and stale_generation > stopped_generation),
        'sleep', paddock.sync_sleep(worker),
        'delete', array(select scope_id from paddock.sandboxes where worker_id = worker and state = 'deleting' limit 200),
        'commands', array(select jsonb_strip_nulls(jsonb_build_object('id', id, 'scope_id', scope_id, 'cancel', cancel,
                                                                      'seconds_left', paddock.seconds_left(m)))
                          from paddock.commands m where state = 'running' and worker_id = worker
                            and (cancel or coalesce(tended_at, started_at) < now() - interval '10 seconds')
                            -- There may be thousands of services, so the settled ones are checked only with the inventory.
                            and (cancel or service is null or body ? 'sandboxes' or started_at > now() - interval '20 seconds')
                            and (cancel or (select processes <> 'asleep' from paddock.sandboxes where scope_id = m.scope_id) is not false)),
        'services', paddock.sync_services(worker),
        'network', paddock.sync_policies(worker, body @> '{"first": true}'))));
end
$$;

create function api.worker_ask(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    body jsonb := request -> 'body';
    worker uuid := paddock.worker_of(request);
    b paddock.sandboxes := paddock.placed(worker, body);
    t paddock.tenants;
    s paddock.scopes;
    m paddock.commands;
    asked paddock.approvals;
    reason text;
    approval uuid;
begin
    select * into s from paddock.scopes where tenant_id = b.tenant_id and id = b.scope_id and deleted_at is null for no key update;
    if not found then
        reply := '{"more": {"error": {"code": "not_found", "detail": "The scope is not on this worker."}}}';
        return;
    end if;
    select * into t from paddock.tenants where id = s.tenant_id;
    select * into m from paddock.commands
    where tenant_id = s.tenant_id and id = (body ->> 'command_id')::uuid and scope_id is not distinct from s.id;
    asked := jsonb_populate_record(asked, body || jsonb_build_object(
        'id', body -> 'approval_id', 'secrets', coalesce(string_to_array(body ->> 'secrets', ','), '{}')));
    if asked.method is null then
        reason := paddock.judge(paddock.policy(t, s, b), asked.host, asked.port);
    else
        select r.reason, r.approval into reason, approval from paddock.judge_request(t, s, asked) as r;
    end if;
    if reason is null and asked.method is null and paddock.is_own_host(asked.host) then
        reason := 'private_address'; -- so that nobody is asked about a server that is still starting
    elsif reason is null then
        select (r.a).id, r.reason into approval, reason
        from paddock.approval_raise(s, m, asked, coalesce(m.interactive, (body -> 'interactive')::boolean)) as r;
    end if;
    reply := paddock.answer(paddock.reply(200, jsonb_build_object(
        'outcome', case when reason is null then 'pending' when reason in ('allowed', 'once') then reason else 'denied' end,
        'reason', case when reason not in ('allowed', 'once') then reason end, 'approval_id', approval,
        'network', paddock.policy(t, s, paddock.placed(worker, body)))));
end
$$;

create function api.worker_skill(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    b paddock.sandboxes := paddock.placed(paddock.worker_of(request), request -> 'body');
begin
    select k.tar into data from paddock.scopes s join paddock.skills k on k.tenant_id = s.tenant_id and k.subject in ('', s.subject)
    where s.tenant_id = b.tenant_id and s.id = b.scope_id and k.digest = request #>> '{body,digest}' limit 1;
    reply := case when found then paddock.answer(paddock.reply(200))
                  else '{"more": {"error": {"code": "conflict", "detail": "A skill changed during the call. Try again."}}}' end;
end
$$;
