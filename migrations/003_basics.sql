-- What every operation uses: its context, its answer, refusals, pages, events and quotas.
set local role paddock_owner;

create type paddock.call as (
    tenant_id uuid,
    tenant paddock.tenants,
    key paddock.keys,
    bound boolean,         -- the key is bound to a subject or a scope
    actions text[],        -- all that the key may do
    scope paddock.scopes,  -- the scope that the path names or leads to
    owner paddock.owners,  -- who acts in it
    id uuid,               -- {id} in the path
    params jsonb,
    body jsonb,
    data bytea,
    stamp text,            -- of the sandbox's description that the server has kept
    only_subject text,     -- a list's filters, narrowed by the key's bindings
    only_scope uuid
);

-- `more` is for the server alone, but for more.reason, which goes into the audit row.
create type paddock.reply as (status integer, body jsonb, more jsonb, data bytea);

create function paddock.reply(status integer, body jsonb default null, more jsonb default null)
returns paddock.reply language sql immutable
return row(status, body, more, null)::paddock.reply;

-- Undoes the operation. `code` is a problem code of the API; `extra` holds more members for the problem document.
create function paddock.refuse(code text, detail text, extra jsonb default '{}') returns void
language plpgsql as $$
begin
    raise using errcode = 'PD000', message = detail, hint = code, detail = extra::text;
end
$$;

create function paddock.not_found(what text) returns void language sql
return paddock.refuse('not_found', format('There is no such %s, or this key may not see it.', what));

create function paddock.rfc3339(moment timestamptz) returns text language sql stable
return to_char(moment at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');

create function paddock.texts(list jsonb) returns text[] language sql immutable
return array(select jsonb_array_elements_text(nullif(list, 'null')));

-- Pages, newest first. A list selects page_size + 1 items below page_cursor. Its function sets plan_cache_mode,
-- so that the filters which were not given drop out of the plan and the right index is used. A `show` that has
-- queries of its own sets it back, or they would be planned for each item.
create type paddock.item as (seq bigint, record jsonb);

create function paddock.page_size(params jsonb) returns integer language sql immutable
return coalesce((params ->> 'limit')::integer, 100);

create function paddock.page_cursor(params jsonb) returns bigint language plpgsql immutable as $$
begin
    if params ->> 'after' !~ '^[0-9]{0,18}$' then
        perform paddock.refuse('invalid_request', '"after" must be the "next" of an earlier page of this list.');
    end if;
    return coalesce(nullif(params ->> 'after', '')::bigint, 9223372036854775807);
end
$$;

create function paddock.page(params jsonb, items paddock.item[]) returns paddock.reply language sql immutable
return paddock.reply(200, jsonb_build_object(
    'items', to_jsonb(array(select record from unnest(items[:paddock.page_size(params)]))),
    'next', case when cardinality(items) > paddock.page_size(params)
                 then (items[paddock.page_size(params)]).seq::text end));

-- Effects are what the server does after the commit: wake those who wait on a topic, or poke a worker. They
-- gather in a setting, which is undone with the operation. NOTIFY would hold a global lock through the commit.
create function paddock.effect(effect text) returns text language sql
return set_config('paddock.effects', concat(current_setting('paddock.effects', true), ' ', effect), true);

create function paddock.poke(worker uuid) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform paddock.effect(format('poke:%s:%s', id, url)) from paddock.workers where id = worker and url is not null;
end
$$;

create function paddock.answer(reply paddock.reply) returns jsonb language sql stable
return jsonb_build_object('status', (reply).status, 'body', (reply).body, 'more', (reply).more,
                          'effects', current_setting('paddock.effects', true));

-- Adds to the tenant's feed.
create function paddock.emit(tenant uuid, type text, scope uuid, subject text, data jsonb, topic text default null)
returns void language plpgsql as $$
declare
    ignored text;
begin
    insert into paddock.events (tenant_id, type, scope_id, subject, data, topic)
    values (tenant, type, scope, subject, data, topic);
    ignored := paddock.effect(concat('events:', tenant, ' ', topic));
end
$$;

-- Waits for the tenant's other transactions of this kind, so that what is counted next stays true.
create function paddock.take_turn(id uuid, kind text) returns void language sql
return pg_advisory_xact_lock(hashtext(kind), hashtext(id::text));

create function paddock.check_quota(quotas jsonb, quota text, wanted numeric) returns void language plpgsql as $$
begin
    if wanted > (quotas ->> quota)::numeric then
        perform paddock.refuse('quota_exceeded', format(
            'This would need %s, and the tenant''s quota %s is %s. Use less, or ask the operator for more.',
            wanted, quota, quotas ->> quota));
    end if;
end
$$;

-- Changes the tenant's counters. Only a rise can be refused.
create function paddock.charge(tenant uuid, more_scopes integer, more_bytes bigint) returns void
language plpgsql as $$
declare
    used paddock.usage;
    quotas jsonb := (select t.quotas from paddock.tenants t where t.id = tenant);
begin
    update paddock.usage set scopes = scopes + more_scopes, stored_bytes = stored_bytes + more_bytes
    where tenant_id = tenant returning * into used;
    if more_scopes > 0 then
        perform paddock.check_quota(quotas, 'max_scopes', used.scopes);
    end if;
    if more_bytes > 0 then
        perform paddock.check_quota(quotas, 'max_stored_bytes', used.stored_bytes);
    end if;
end
$$;

-- Actions and roles -----------------------------------------------------------------------------------------

create table paddock.actions (
    name text primary key,
    roles text[] not null, -- the built-in roles that have it, besides admin
    implied_by text[] not null default '{}',
    admin_only boolean not null default false, -- no custom role can have it
    tenant_wide boolean not null default false, -- no bound key can use it
    is_work boolean not null default false -- the role of the scope's subject must allow it too
);
insert into paddock.actions (name, roles, implied_by, is_work) values
    ('tenant:read', '{platform,agent,viewer}', '{}', false),
    ('image:read', '{platform,agent,viewer}', '{scope:write}', false),
    ('scope:read', '{platform,agent,viewer}', '{scope:write,sandbox:execute,snapshot:write}', false),
    ('scope:write', '{platform,agent}', '{}', true),
    ('scope:widen', '{}', '{}', false),
    ('sandbox:execute', '{platform,agent}', '{}', true),
    ('snapshot:write', '{platform,agent}', '{}', true),
    ('skill:write', '{platform,agent}', '{}', false),
    ('approval:read', '{platform,agent,approver,viewer}', '{approval:decide,sandbox:execute}', false),
    ('approval:decide', '{platform,approver}', '{}', false),
    ('grant:revoke', '{platform,approver}', '{approval:decide}', false),
    ('key:read', '{platform}', '{key:write}', false),
    ('key:write', '{platform}', '{}', false),
    ('event:read', '{platform,agent,approver,viewer}', '{}', false),
    ('audit:read', '{viewer}', '{}', false);
insert into paddock.actions (name, roles, admin_only, tenant_wide) values
    ('tenant:write', '{}', true, true),
    ('role:write', '{}', true, true),
    ('lock:write', '{}', true, true),
    ('subject:delete', '{}', false, true);
grant select on paddock.actions to paddock_tenant;

create function paddock.builtin_roles() returns text[] language sql immutable
return '{admin,platform,agent,approver,viewer}'::text[];

create function paddock.names_action(patterns text[], action text) returns boolean language sql immutable
return patterns && array[action, split_part(action, ':', 1) || ':*', '*'];

-- {"ROLE BOUND": "{action, ...}"}. Only a migration changes the actions, and servers restart for one, so this is
-- immutable: it is worked out when its caller is planned, and not for each call.
create function paddock.builtin_actions() returns jsonb language sql immutable
return (select jsonb_object_agg(concat(role, ' ', bound), array(
            select a.name from paddock.actions a
            where (role = 'admin' or role = any (a.roles)) and not (bound and a.tenant_wide)
              -- A platform key makes bound viewers, which must not see more than it does.
              and not (bound and role = 'viewer' and a.name = 'audit:read'))::text)
        from unnest(paddock.builtin_roles()) as role, unnest('{true,false}'::boolean[]) as bound);

-- An unknown role has nothing.
create function paddock.custom_actions(tenant uuid, role text, bound boolean) returns text[]
language plpgsql stable as $$
begin
    return array(
        select a.name from paddock.roles r, paddock.actions a
        where r.tenant_id = tenant and r.name = role and not a.admin_only and not (bound and a.tenant_wide)
          and not paddock.names_action(r.deny, a.name)
          and exists (select from unnest(a.name || a.implied_by) as cause
                      where paddock.names_action(r.allow, cause) and not paddock.names_action(r.deny, cause)));
end
$$;

create function paddock.role_actions(tenant uuid, role text, bound boolean) returns text[] language sql stable
return coalesce((paddock.builtin_actions() ->> concat(role, ' ', bound))::text[], paddock.custom_actions(tenant, role, bound));

create function paddock.require(c paddock.call, action text, why text default 'This call') returns void
language plpgsql as $$
begin
    if not action = any (c.actions) then
        perform paddock.refuse('forbidden', format('%s needs the action %s, which %s does not have. Use another key.',
            why, action, format(case when c.bound then 'a bound key of the role %s' else 'the role %s' end, (c.key).role)));
    end if;
end
$$;

-- The subject's role, if it forbids this action in the subject's scopes.
create function paddock.forbidding_role(tenant uuid, subject text, action text) returns text
language plpgsql stable as $$
declare
    role text := (select s.role from paddock.subjects s where s.tenant_id = tenant and s.name = subject);
begin
    if role is not null and (select is_work from paddock.actions where name = action)
       and not action = any (paddock.role_actions(tenant, role, false)) then
        return role;
    end if;
    return null;
end
$$;

create function paddock.require_of_subject(tenant uuid, subject text, action text) returns void
language plpgsql as $$
declare
    role text := paddock.forbidding_role(tenant, subject, action);
begin
    if role is not null then
        perform paddock.refuse('forbidden', format(
            'The subject''s role, %s, does not have the action %s. An admin can give the subject another role.',
            role, action));
    end if;
end
$$;

-- Whether the key's bindings let it see what belongs to this subject and scope.
create function paddock.sees(key paddock.keys, subject text, scope uuid) returns boolean language sql immutable
return coalesce(((key).subject is null or (key).subject = subject)
                and ((key).scope_id is null or (key).scope_id = scope), false);

-- Notes that a subject exists, and keeps it from being offboarded until this transaction ends.
create function paddock.meet_subject(tenant uuid, subject text) returns void language plpgsql as $$
begin
    while subject is not null loop
        insert into paddock.subjects (tenant_id, name) values (tenant, subject) on conflict do nothing;
        perform from paddock.subjects where tenant_id = tenant and name = subject for key share;
        exit when found;
    end loop;
end
$$;
