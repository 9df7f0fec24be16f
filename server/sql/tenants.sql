-- Tenants and their settings.

-- Variables are never shown, here as in a scope.
create function paddock.show_defaults(t paddock.tenants) returns jsonb language plpgsql stable as $$
declare
    s paddock.scopes := paddock.scope_defaults(t);
begin
    return jsonb_build_object('limits', s.limits, 'env_names', array(select jsonb_object_keys(s.env) order by 1),
                              'idle_seconds', s.idle_seconds, 'ttl_seconds', s.ttl_seconds);
end
$$;

-- `limits` and `env` are merged. Null gives any of them, or any of their members, back to the installation.
create function paddock.tenant_set_defaults(t paddock.tenants, given jsonb) returns void language plpgsql as $$
declare
    own paddock.tenant_defaults;
begin
    perform paddock.check_quota(t.quotas, 'max_' || key, value::numeric)
    from jsonb_each(jsonb_strip_nulls(given) -> 'limits');
    insert into paddock.tenant_defaults (tenant_id) values (t.id) on conflict do nothing;
    update paddock.tenant_defaults
    set limits = case when given -> 'limits' = 'null' then '{}' else jsonb_strip_nulls(limits || coalesce(given -> 'limits', '{}')) end,
        env = case when given -> 'env' = 'null' then '{}' else jsonb_strip_nulls(env || coalesce(given -> 'env', '{}')) end,
        idle_seconds = case when given ? 'idle_seconds' then (given ->> 'idle_seconds')::integer else idle_seconds end,
        ttl_seconds = case when given ? 'ttl_seconds' then (given ->> 'ttl_seconds')::integer else ttl_seconds end
    where tenant_id = t.id returning * into own;
    -- Half of what a scope may have is left for its own.
    if octet_length(own.env::text) > 524288 or (select count(*) from jsonb_object_keys(own.env)) > 1000 then
        perform paddock.refuse('too_large', 'The default "env" has more than 1,000 variables, or 512 KiB once sealed. Put large values in files.');
    end if;
end
$$;

create function paddock.show(t paddock.tenants) returns jsonb language sql stable
return jsonb_build_object('id', (t).id, 'name', (t).name, 'isolation', (t).isolation,
    'image', (paddock.default_image(t)).name, 'profile', paddock.default_profile(t),
    'named_profile', (t).profile, 'network', paddock.show_network((t).network),
    'auto_recover_seconds', (t).auto_recover_seconds, 'public_ports', (t).public_ports,
    'network_records', jsonb_build_object('bytes', paddock.records_stored((t).id), 'full', (t).records_full),
    'defaults', paddock.show_defaults(t), 'quotas', (t).quotas, 'created_at', paddock.rfc3339((t).created_at));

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
        public_ports = coalesce((c.body -> 'public_ports')::boolean, public_ports),
        auto_recover_seconds = case when c.body ? 'auto_recover_seconds' then (c.body ->> 'auto_recover_seconds')::numeric
                                    else auto_recover_seconds end,
        profile = case when c.body ? 'profile' then c.body ->> 'profile' else profile end,
        image_id = case when not c.body ? 'image' then image_id
                        when c.body ->> 'image' is not null then paddock.image_for(c.tenant, c.body ->> 'image') end
    where id = c.tenant_id;
    perform paddock.tenant_set_network(c.tenant_id, c.body -> 'network', c.key);
    perform paddock.tenant_set_defaults(c.tenant, c.body -> 'defaults') where c.body ? 'defaults';
    record := paddock.show(paddock.live_tenant(c.tenant_id));
    perform paddock.emit(c.tenant_id, 'tenant.updated', null, null, record, case when c.body ? 'public_ports' then 'auth:' || c.tenant_id end);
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
    perform paddock.tenant_set_network(c.id, c.body -> 'network', c.key);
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
    insert into paddock.feeds (tenant_id) values (tenant);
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
