-- The operator's view of workers and metrics, and what `paddock init` needs.
set local role paddock_owner;

create function paddock.show(w paddock.workers) returns jsonb language sql stable
return jsonb_build_object('id', (w).id, 'name', (w).name, 'draining', (w).draining,
    'state', case when (w).key_hash is null then 'revoked' when paddock.is_up(w) then 'up' else 'down' end,
    'disks', (select count(*) from paddock.sandboxes where worker_id = (w).id)
             + (select count(*) from paddock.memories where worker_id = (w).id and subject is not null),
    'url', (w).url, 'runtime', (w).runtime, 'capacity', (w).capacity, 'images', (w).images,
    'sandboxes', (select count(*) from paddock.sandboxes where worker_id = (w).id and state = 'live'),
    'seen_at', paddock.rfc3339((w).seen_at));

create function op.worker_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(w))::paddock.item from paddock.workers w
        where seq < paddock.page_cursor(c.params) and name = coalesce(c.params ->> 'name', name)
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function op.metrics(c paddock.call) returns paddock.reply language sql stable
return paddock.reply(200, (select jsonb_agg(gauge) from (values
    ('workers_up', 'Workers heard from in the last 15 s.', (select count(*) from paddock.workers w where paddock.is_up(w))),
    ('workers_down', 'Enrolled workers that were not.', (select count(*) from paddock.workers w
                                                        where key_hash is not null and not paddock.is_up(w))),
    ('sandbox_capacity', 'Sandboxes that the workers which are up can run.',
     (select coalesce(sum(capacity), 0) from paddock.workers w where paddock.is_up(w))),
    ('live_sandboxes', 'Sandboxes that are running or parked.', (select count(*) from paddock.sandboxes where state = 'live')),
    ('scopes', 'Scopes that are not deleted.', (select coalesce(sum(scopes), 0)::bigint from paddock.usage)),
    ('running_commands', 'Commands that have not ended.', (select count(*) from paddock.commands where state = 'running')),
    ('pending_approvals', 'Approvals that wait for a person.', (select count(*) from paddock.approvals where state = 'pending'))
) as gauge (name, help, value)));

-- For the administrator, through `paddock init` ------------------------------------------------------------

create function paddock.add_operator_key(hash text) returns void language sql
begin atomic
    insert into paddock.operator_keys (hash) values (decode(add_operator_key.hash, 'hex')) on conflict do nothing;
end;

create function paddock.add_worker(name text, hash text) returns void language sql
begin atomic
    insert into paddock.workers (name, key_hash) values (add_worker.name, decode(hash, 'hex'))
    on conflict (name) do update set key_hash = excluded.key_hash;
end;

-- Tables are small when a connection first plans its statements, and it keeps those plans as they grow. The search
-- path is that of the functions, or every plan would be checked against it again in each call.
create function paddock.allow_server(login name) returns void language plpgsql as $$
declare
    setting text;
begin
    execute format('grant usage on schema api to %I', login);
    execute format('grant execute on all functions in schema api to %I', login);
    foreach setting in array array['statement_timeout = ''25s''', 'jit = off', 'enable_seqscan = off',
        'search_path = pg_catalog, pg_temp', 'plan_cache_mode = force_generic_plan',
        'default_transaction_isolation = ''read committed''']
    loop
        execute format('alter role %I in database %I set %s', login, current_database(), setting);
    end loop;
end
$$;
