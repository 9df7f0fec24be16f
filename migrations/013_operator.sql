-- Tenants, images and workers.
set local role paddock_owner;

create function paddock.show(t paddock.tenants) returns jsonb language sql stable
return jsonb_build_object('id', (t).id, 'name', (t).name, 'isolation', (t).isolation,
    'image', (paddock.default_image(t)).name, 'profile', paddock.default_profile(t),
    'named_profile', (t).profile, 'network', (t).network,
    'quotas', (t).quotas, 'created_at', paddock.rfc3339((t).created_at));

create function paddock.live_tenant(tenant uuid) returns paddock.tenants language plpgsql as $$
declare
    t paddock.tenants;
begin
    select * into t from paddock.tenants where id = tenant and deleted_at is null;
    if not found then
        perform paddock.not_found('tenant');
    end if;
    return t;
end
$$;

create function op.settings_get(c paddock.call) returns paddock.reply language sql stable
return paddock.reply(200, paddock.show(c.tenant));

create function op.settings_update(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    record jsonb;
begin
    update paddock.tenants
    set isolation = coalesce(c.body ->> 'isolation', isolation),
        profile = case when c.body ? 'profile' then c.body ->> 'profile' else profile end,
        image_id = case when not c.body ? 'image' then image_id
                        when c.body ->> 'image' is not null then paddock.image_for(c.tenant, c.body ->> 'image') end
    where id = c.tenant_id;
    perform paddock.tenant_set_network(c.tenant_id, c.body -> 'network');
    record := paddock.show(paddock.live_tenant(c.tenant_id));
    perform paddock.emit(c.tenant_id, 'tenant.updated', null, null, record);
    return paddock.reply(200, record);
end
$$;

create function op.tenant_get(c paddock.call) returns paddock.reply language sql
return paddock.reply(200, paddock.show(paddock.live_tenant(c.id)));

create function op.tenant_key_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    k paddock.keys;
begin
    insert into paddock.keys (tenant_id, hash, name, role)
    values ((paddock.live_tenant(c.id)).id, decode(c.params ->> 'new_key_hash', 'hex'), coalesce(c.body ->> 'name', 'admin'), 'admin')
    returning * into k;
    return paddock.reply(201, paddock.show(k));
end
$$;

create function op.tenant_update(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    perform paddock.live_tenant(c.id);
    update paddock.tenants set name = coalesce(c.body ->> 'name', name), quotas = quotas || coalesce(c.body -> 'quotas', '{}')
    where id = c.id;
    perform paddock.tenant_set_network(c.id, c.body -> 'network');
    return op.tenant_get(c);
exception when unique_violation then
    perform paddock.refuse('conflict', 'Another tenant has this name.');
end
$$;

create function op.tenant_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    tenant uuid;
    record jsonb;
begin
    insert into paddock.tenants (name) values (c.body ->> 'name') on conflict do nothing returning id into tenant;
    if not found then
        perform paddock.refuse('conflict', 'Another tenant has this name.');
    end if;
    insert into paddock.usage (tenant_id) values (tenant);
    c.id := tenant;
    record := (op.tenant_update(c)).body;
    c.body := '{}';
    perform op.tenant_key_create(c);
    return paddock.reply(201, record);
end
$$;

create function op.tenant_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(t))::paddock.item from paddock.tenants t
        where deleted_at is null and seq < paddock.page_cursor(c.params)
          and (c.params ->> 'name' is null or name = c.params ->> 'name')
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

-- Its keys stop working here. The sweeper removes the rest.
create function op.tenant_delete(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    perform paddock.live_tenant(c.id);
    update paddock.tenants set deleted_at = now() where id = c.id;
    perform paddock.effect('auth:' || c.id);
    return paddock.reply(204);
end
$$;

-- Images ----------------------------------------------------------------------------------------------------

-- A tenant sees neither where an image came from nor who else may use it.
create function paddock.show(c paddock.call, i paddock.images) returns jsonb language sql stable
return jsonb_build_object('id', (i).id, 'name', (i).name, 'digest', (i).digest, 'state', (i).state,
        'default', coalesce((i).id = (paddock.default_image(c.tenant)).id, (i).default_since is not null and (i).state = 'pulling'),
        'done_bytes', (i).done_bytes, 'total_bytes', (i).total_bytes, 'error', null,
        'created_at', paddock.rfc3339((i).created_at))
    || case when (c.tenant).id is not null then '{}' else jsonb_build_object('source', (i).source, 'error', (i).error,
        'tenants', (select coalesce(jsonb_agg(name order by name), case when (i).tenants is not null then '[]'::jsonb end)
                    from paddock.tenants where id = any ((i).tenants))) end;

create function op.image_get(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    i paddock.images;
begin
    select * into i from paddock.images where id = c.id and removed_at is null;
    if not found then
        perform paddock.not_found('image');
    end if;
    return paddock.reply(200, paddock.show(c, i));
end
$$;

create function op.image_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(c, i))::paddock.item from paddock.images i
        where removed_at is null and seq < paddock.page_cursor(c.params) and name = coalesce(c.params ->> 'name', name)
          and ((c.tenant).id is null or state <> 'failed')
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function paddock.tenant_named(wanted text) returns uuid language plpgsql as $$
declare
    tenant uuid := (select id from paddock.tenants where wanted in (name, id::text) and deleted_at is null limit 1);
begin
    if tenant is null then
        perform paddock.refuse('invalid_request', format('There is no tenant "%s".', wanted));
    end if;
    return tenant;
end
$$;

create function op.image_update(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    update paddock.images
    set default_since = case c.body -> 'default' when 'true' then clock_timestamp() when 'false' then null else default_since end,
        tenants = case when not c.body ? 'tenants' then tenants when c.body -> 'tenants' <> 'null' then
                       array(select paddock.tenant_named(wanted) from unnest(paddock.texts(c.body -> 'tenants')) as wanted) end
    where id = c.id;
    return op.image_get(c);
end
$$;

create function op.image_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    pinned text := lower(substring(c.body ->> 'source' from '(?i)^.+@(sha256:[0-9a-f]{64})$'));
    i paddock.images;
begin
    if pinned is null then
        perform paddock.refuse('image_not_pinned',
            '"source" must end in @sha256: and 64 hex digits, since a tag can move. `skopeo inspect` prints an image''s digest.');
    end if;
    perform paddock.take_turn(c.tenant_id, 'images');
    update paddock.images set removed_at = now() where name = c.body ->> 'name' and state = 'failed' and removed_at is null;
    select * into i from paddock.images where name = c.body ->> 'name' and removed_at is null;
    if not found then
        insert into paddock.images (name, source, digest)
        values (c.body ->> 'name', left(c.body ->> 'source', -length(pinned)) || pinned, pinned) returning * into i;
        perform paddock.poke(id) from paddock.workers w where paddock.is_up(w);
    elsif i.digest <> pinned then
        perform paddock.refuse('conflict', 'An image of this name has another digest. Choose another name, and move scopes to it with `paddock cutover --image`.');
    end if;
    c.id := i.id;
    return paddock.reply(202, (op.image_update(c)).body);
end
$$;

create function op.image_delete(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    -- A scope that is being made holds this row, through its foreign key.
    perform from paddock.images where id = c.id for update;
    perform op.image_get(c);
    if exists (select from paddock.scopes where image_id = c.id and state <> 'deleted')
       or exists (select from paddock.tenants where image_id = c.id and deleted_at is null) then
        perform paddock.refuse('conflict', 'A scope or a tenant''s default uses the image. Move them with `paddock cutover --image`.');
    end if;
    update paddock.images set removed_at = now() where id = c.id;
    return paddock.reply(204);
end
$$;

-- Workers ---------------------------------------------------------------------------------------------------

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
