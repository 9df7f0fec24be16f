-- The one way in for every route: authenticate, authorize, act and audit, in one transaction.
--
-- A request is {key_hash, request_id, route: {method, path, operation, function, action, audit, gated, owned,
-- primary}, params, body, idempotency: {hash, request_hash}, again, check_only}. `again` marks the later queries
-- of one HTTP request, which only read.
set local role paddock_owner;

-- The scope that the path names, or that its command, approval or grant is in. A call that changes something
-- locks it, so what is checked next stays true until the commit.
create function paddock.call_scope(c paddock.call, route jsonb) returns paddock.scopes language plpgsql as $$
declare
    kind text := rtrim(split_part(route ->> 'path', '/', 3), 's');
    scope uuid;
    s paddock.scopes;
begin
    if c.params ->> 'scope' = 'shared' then
        scope := paddock.call_shared_scope(c, route);
    elsif c.params ? 'scope' then
        scope := c.params ->> 'scope';
    elsif c.id is null or kind not in ('command', 'approval', 'grant') then
        return null;
    elsif kind = 'command' then
        select scope_id into scope from paddock.commands where tenant_id = c.tenant_id and id = c.id;
    elsif kind = 'approval' then
        select scope_id into scope from paddock.approvals where tenant_id = c.tenant_id and id = c.id;
    else
        select scope_id into scope from paddock.grants where tenant_id = c.tenant_id and id = c.id;
    end if;
    if (route -> 'audit')::boolean then
        select * into s from paddock.scopes where tenant_id = c.tenant_id and id = scope for no key update;
    else
        select * into s from paddock.scopes where tenant_id = c.tenant_id and id = scope;
    end if;
    if not found or not paddock.sees(c.key, s.subject, s.id) or s.erasing and kind <> 'scope' then
        perform paddock.not_found(kind);
    end if;
    return s;
end
$$;

-- The shared scope is made when it is first addressed.
create function paddock.call_shared_scope(c paddock.call, route jsonb) returns uuid language plpgsql as $$
begin
    if c.bound then
        perform paddock.refuse('forbidden', 'A bound key may not use the shared scope.');
    end if;
    perform paddock.require(c, route ->> 'action'), paddock.require_private(c, true);
    if (paddock.shared_scope(c.tenant_id)).id is null and 'scope:write' = any (c.actions) then
        perform paddock.pass_gate(c.tenant_id, c.params ->> 'paddock_lock_operation');
        perform paddock.scope_insert(c, 'shared', null, true, '{}');
    end if;
    return (paddock.shared_scope(c.tenant_id)).id;
end
$$;

create function paddock.require_private(c paddock.call, shared boolean) returns void language sql
return case when shared and (c.tenant).isolation = 'required' then paddock.refuse('scope_required',
    'This tenant requires a private scope for each thread. Make one with POST /v1/scopes.') end;

-- A call that names no owner acts as the primary.
create function paddock.call_owner(c paddock.call, route jsonb) returns paddock.owners language plpgsql as $$
declare
    named uuid := c.params ->> 'paddock_owner';
    -- Under row security, a COALESCE in the query itself would keep it from using the index.
    acting uuid := coalesce((c.key).owner_id, named, (c.scope).primary_owner_id);
    o paddock.owners;
begin
    if (named is null) <> (c.params ->> 'paddock_thread' is null) then
        perform paddock.refuse('invalid_request', 'Send both Paddock-Owner and Paddock-Thread, or neither.');
    elsif named is null and (c.key).owner_id is null and (route -> 'owned')::boolean and (c.tenant).isolation = 'required' then
        perform paddock.refuse('scope_required', 'This tenant requires the headers Paddock-Owner and Paddock-Thread on this call.');
    end if;
    select * into o from paddock.owners where tenant_id = c.tenant_id and id = acting;
    if not found or o.scope_id <> (c.scope).id or o.retired_at is not null or o.id <> named
       or o.thread_id <> c.params ->> 'paddock_thread' then
        perform paddock.refuse('stale_owner', 'That owner and thread are not live in this scope. Read the scope for its primary owner.');
    end if;
    return o;
end
$$;

create function paddock.call_check_scope(c paddock.call, route jsonb) returns void language plpgsql as $$
declare
    s paddock.scopes := c.scope;
begin
    -- What a deleted scope recorded can still be read, and its approvals say for themselves that they are stale.
    if (s.deleted_at is not null or s.expires_at <= now()) and (c.params ? 'scope' or (route -> 'owned')::boolean) then
        perform paddock.refuse('scope_deleted', 'The scope was deleted. Make a new one for the thread.');
    end if;
    if s.shared and (route -> 'owned')::boolean then
        perform paddock.require_private(c, true);
    end if;
    if s.subject is not null then
        perform paddock.require_of_subject(c.tenant_id, s.subject, route ->> 'action');
    end if;
end
$$;

-- A token bucket that holds one second's requests.
create function paddock.call_take_token(tenant uuid, rate double precision) returns boolean language plpgsql as $$
begin
    insert into paddock.request_buckets as b select tenant, rate - 1, clock_timestamp() where rate > 0
    on conflict (tenant_id) do update
    set tokens = least(rate, b.tokens + rate * extract(epoch from clock_timestamp() - b.filled_at)) - 1, filled_at = clock_timestamp()
    where b.tokens + rate * extract(epoch from clock_timestamp() - b.filled_at) >= 1;
    return found;
end
$$;

-- The resource that an earlier call made; null for an operation that makes none, and is simply run again.
create function paddock.call_replay(c paddock.call, operation text, resource uuid) returns jsonb language plpgsql as $$
begin
    c.id := resource;
    case operation
        when 'tenant_create' then return (op.tenant_get(c)).body;
        when 'worker_create', 'worker_key_create' then return (op.worker_get(c)).body;
        when 'image_create' then return (op.image_get(c)).body;
        when 'key_create' then return (op.key_get(c)).body;
        when 'snapshot_create' then return paddock.snapshot_replay(c);
        when 'command_create' then return paddock.show(paddock.command_of(c));
        when 'tenant_key_create' then
            c.tenant_id := c.params ->> 'id';
            return (op.key_get(c)).body;
        when 'owner_create' then
            perform paddock.may_change_owners(c);
            return (select paddock.show(o) from paddock.owners o where tenant_id = c.tenant_id and id = resource);
        when 'scope_create' then
            c.scope := (select s from paddock.scopes s where tenant_id = c.tenant_id and id = resource);
            perform paddock.require_of_subject(c.tenant_id, (c.scope).subject, 'scope:write');
            return paddock.show(c.scope);
        else return null;
    end case;
end
$$;

create function paddock.call_act(c paddock.call, request jsonb) returns paddock.reply language plpgsql as $$
declare
    key_hash bytea := decode(request #>> '{idempotency,hash}', 'hex');
    this_request bytea := decode(request #>> '{idempotency,request_hash}', 'hex');
    first paddock.idempotency;
    reply paddock.reply;
begin
    if key_hash is not null then
        -- This waits for a racing call with the same key to end.
        insert into paddock.idempotency (tenant_id, hash, request_hash) values (c.tenant_id, key_hash, this_request)
        on conflict (tenant_id, hash) do update set hash = excluded.hash returning * into first;
        if first.request_hash <> this_request then
            perform paddock.refuse('conflict', 'This Idempotency-Key was used with another body. Use a new key.');
        elsif first.resource_id is not null then
            reply := paddock.reply(first.status, paddock.call_replay(c, request #>> '{route,operation}', first.resource_id),
                                   '{"replayed": true, "reason": "repeats an earlier call"}');
            if reply.body is not null then
                return reply;
            end if;
        end if;
    end if;
    execute format('select * from op.%I($1)', request #>> '{route,function}') into reply using c;
    if key_hash is not null then
        update paddock.idempotency set resource_id = (reply.body ->> 'id')::uuid, status = reply.status
        where tenant_id = c.tenant_id and hash = key_hash;
    end if;
    return reply;
end
$$;

create function paddock.call_audit(c paddock.call, request jsonb, made jsonb, decision text, reason text) returns void
language plpgsql as $$
declare
    route jsonb := request -> 'route';
    resource text := route ->> 'path';
    part text;
begin
    while resource ~ '\{' loop
        part := substring(resource from '\{(\w+)\}');
        resource := replace(resource, '{' || part || '}', translate(coalesce(c.params ->> part, ''), '{}', '()'));
    end loop;
    if route ->> 'operation' like '%\_create' and made ? 'id' then
        resource := resource || '/' || (made ->> 'id');
    end if;
    insert into paddock.audit (tenant_id, key_id, key_name, role, subject, scope_id, owner_id, action, operation, resource,
                               decision, reason, request_id)
    values (c.tenant_id, (c.key).id, (c.key).name, (c.key).role,
            coalesce((c.key).subject, (c.scope).subject, case when not c.bound then coalesce(made ->> 'subject', c.params ->> 'subject') end),
            coalesce((c.scope).id, (c.key).scope_id, case route ->> 'operation' when 'scope_create' then (made ->> 'id')::uuid end),
            (c.owner).id, route ->> 'action', route ->> 'operation', resource, decision, reason,
            (request ->> 'request_id')::uuid);
end
$$;

create function paddock.call_run(c paddock.call, request jsonb) returns paddock.reply language plpgsql as $$
declare
    route jsonb := request -> 'route';
    again boolean := request -> 'again';
    rate double precision := (c.tenant).quotas ->> 'requests_per_second';
    throttled boolean := false;
    reply paddock.reply;
    code text;
    detail text;
    extra text;
begin
    if rate is not null and not again then
        throttled := not paddock.call_take_token(c.tenant_id, rate);
    end if;
    -- A refusal undoes this block and no more, so its audit row is kept.
    begin
        if throttled then
            perform paddock.refuse('rate_limited', format('The tenant''s quota is %s requests a second. Slow down.', rate));
        end if;
        if (route -> 'gated')::boolean and not again and route ->> 'action' = any (c.actions) then
            perform paddock.pass_gate(c.tenant_id, c.params ->> 'paddock_lock_operation');
        end if;
        c.scope := paddock.call_scope(c, route);
        if not route ->> 'action' = any (c.actions) then
            perform paddock.require(c, route ->> 'action');
        end if;
        if (c.scope).id is not null then
            perform paddock.call_check_scope(c, route);
            c.owner := paddock.call_owner(c, route);
            c.only_scope := (c.scope).id;
            if (route -> 'primary')::boolean then
                perform paddock.require_primary(c);
            end if;
        elsif (c.key).owner_id is not null and route ->> 'action' <> 'self:read' then
            perform paddock.refuse('stale_owner', 'This key''s owner was retired or replaced. Use a live owner''s key.')
            from paddock.owners where tenant_id = c.tenant_id and id = (c.key).owner_id and retired_at is not null;
        end if;
        reply := case when request ? 'check_only' then paddock.reply(204) else paddock.call_act(c, request) end;
    exception when sqlstate 'PD000' or invalid_datetime_format or datetime_field_overflow or invalid_time_zone_displacement_value then
        get stacked diagnostics detail = message_text, code = pg_exception_hint, extra = pg_exception_detail;
        if sqlstate <> 'PD000' then
            code := 'invalid_request';
            extra := '{}';
        end if;
        perform paddock.call_audit(c, request, null, 'deny', code || ': ' || detail);
        return paddock.reply(null, extra::jsonb, jsonb_build_object('error', jsonb_build_object('code', code, 'detail', detail)));
    end;
    if (route -> 'audit')::boolean and not again then
        perform paddock.call_audit(c, request, reply.body, 'allow', coalesce(reply.more ->> 'reason', 'role ' || (c.key).role));
    end if;
    return reply;
end
$$;

-- From here on, row security shows one tenant.
create function paddock.call_as_tenant(c paddock.call, request jsonb) returns paddock.reply
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    c.actions := paddock.role_actions(c.tenant_id, (c.key).role, c.bound) || '{self:read}';
    -- A filter outside the key's bindings matches nothing.
    c.only_subject := case when (c.key).subject <> c.params ->> 'subject' then ''
                           else coalesce((c.key).subject, c.params ->> 'subject') end;
    c.only_scope := case when (c.key).scope_id <> (c.params ->> 'scope_id')::uuid then '00000000-0000-0000-0000-000000000000'
                         else coalesce((c.key).scope_id, (c.params ->> 'scope_id')::uuid) end;
    return paddock.call_run(c, request);
end
$$;

-- The context of a key; its `key` is null if the key is unknown, revoked or expired.
create function paddock.call_identify(key_hash bytea) returns paddock.call language plpgsql stable as $$
declare
    c paddock.call;
    found_key record;
    k paddock.keys;
begin
    select y as key, t as tenant into found_key from paddock.keys y join paddock.tenants t on t.id = y.tenant_id
    where y.hash = key_hash and (y.expires_at is null or y.expires_at > now()) and t.deleted_at is null;
    if found then
        c.key := found_key.key;
        c.tenant := found_key.tenant;
        c.tenant_id := (c.tenant).id;
        c.bound := (c.key).subject is not null or (c.key).scope_id is not null;
        return c;
    end if;
    select id into k.id from paddock.operator_keys where hash = key_hash;
    if found then
        k.role := 'operator';
        c.key := k;
        c.tenant_id := '00000000-0000-0000-0000-000000000000';
        c.bound := false;
        c.actions := '{operator:manage,image:read,self:read}';
    end if;
    return c;
end
$$;

create function paddock.unauthenticated() returns jsonb language sql immutable
return '{"more": {"error": {"code": "unauthenticated", "detail": "The key is unknown, revoked or expired."}}}'::jsonb;

create function api.call(request jsonb, input bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    c paddock.call := paddock.call_identify(decode(request ->> 'key_hash', 'hex'));
    result paddock.reply;
    ignored text;
begin
    if c.tenant_id is null then
        reply := paddock.unauthenticated();
        return;
    end if;
    c.params := request -> 'params';
    c.body := request -> 'body';
    c.data := input;
    c.id := c.params ->> 'id';
    if (c.tenant).id is null then
        result := paddock.call_run(c, request);
    else
        ignored := set_config('paddock.tenant', c.tenant_id::text, true);
        result := paddock.call_as_tenant(c, request);
    end if;
    reply := paddock.answer(result);
    data := result.data;
end
$$;

-- Lets the server refuse a stranger before it reads a body.
create function api.authenticate(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    hash bytea := decode(request ->> 'key_hash', 'hex');
    c paddock.call := paddock.call_identify(hash);
    worker boolean := c.tenant_id is null and exists (select from paddock.workers where key_hash = hash);
begin
    reply := case when c.tenant_id is null and not worker then paddock.unauthenticated()
                  else jsonb_build_object('more', jsonb_build_object('tenant_id', (c.tenant).id, 'worker', worker)) end;
end
$$;

-- The first call on each connection. Its form never changes, so that any release can tell that it must not go on.
create function api.hello(jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    reply := jsonb_build_object('more', jsonb_build_object(
        'version', (select max(version) from public.paddock_migrations),
        'channel', (select channel from paddock.installation),
        'privileged', pg_has_role(session_user, 'paddock_owner', 'member') or pg_has_role(session_user, 'paddock_tenant', 'member')));
end
$$;

grant create on schema paddock to paddock_tenant;
reset role;
alter function paddock.call_as_tenant owner to paddock_tenant;
grant execute on function paddock.call_as_tenant to paddock_owner;
revoke create on schema paddock from paddock_tenant;
