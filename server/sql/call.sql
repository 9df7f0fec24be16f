-- The one way in for every route: authenticate, authorize, act and audit, in one transaction.
--
-- A request is {key_hash, request_id, route: {operation, function, action, kind, audit, gated, owned, primary},
-- resource, params, body, stamp, idempotency: {hash, request_hash}, paid, check_only}. `paid` marks the later
-- queries of one HTTP request, which the quota on requests has counted already.
--
-- This path is written for speed. PL/pgSQL prepares each expression anew in every transaction that reaches it, so the usual call
-- meets few conditions. PERFORM would start the executor, so a function that the usual call needs is assigned to `ignored`
-- instead.

-- The scope that the path names, or that its command, approval, grant or share is in. A call that changes something
-- locks it, so what is checked next stays true until the commit.
create function paddock.call_scope(c paddock.call, route jsonb) returns paddock.scopes language plpgsql as $$
declare
    scope uuid;
    s paddock.scopes;
begin
    if c.params ->> 'scope' <> 'shared' then
        scope := c.params ->> 'scope';
    elsif c.params ? 'scope' then
        scope := paddock.call_shared_scope(c, route);
    elsif c.id is null then
        return null;
    else
        case route ->> 'kind'
        when 'approval' then select scope_id into scope from paddock.approvals where tenant_id = c.tenant_id and id = c.id;
        when 'command' then select scope_id into scope from paddock.commands where tenant_id = c.tenant_id and id = c.id;
        when 'grant' then select scope_id into scope from paddock.grants where tenant_id = c.tenant_id and id = c.id;
        when 'preview', 'link' then
            scope := paddock.share_scope(c, route);
            if scope is null and route ->> 'function' = 'share_delete' then
                return null; -- it may repeat the call that deleted it
            end if;
        else return null;
        end case;
    end if;
    if (route -> 'audit')::boolean then
        select * into s from paddock.scopes where tenant_id = c.tenant_id and id = scope for no key update;
    else
        select * into s from paddock.scopes where tenant_id = c.tenant_id and id = scope;
    end if;
    if s.subject is not null and paddock.is_offboarded(s) then
        s.deleted_at := coalesce(s.deleted_at, now());
        s.erasing := true;
    end if;
    if not found or c.bound and not paddock.sees(c.key, s.subject, s.id) or s.erasing and not c.params ? 'scope' then
        perform paddock.not_found(route ->> 'kind');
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

create function paddock.names_owner(c paddock.call) returns boolean language sql immutable
return (c).params ?| '{paddock_owner,paddock_thread}' or (c).key.owner_id is not null;

-- A scope's primary owner is always live, so its row need not be read.
create function paddock.primary_owner(s paddock.scopes) returns paddock.owners language sql immutable
return row((s).tenant_id, (s).primary_owner_id, null, (s).id, null, 'primary', null, null)::paddock.owners;

-- The owner that the call's key or headers name. Null unless they agree, and it is live in the call's scope.
create function paddock.live_owner(c paddock.call) returns paddock.owners language plpgsql as $$
declare
    named uuid := c.params ->> 'paddock_owner';
    -- Under row security, a COALESCE in the query itself would keep it from using the index.
    acting uuid := coalesce((c.key).owner_id, named);
    o paddock.owners := (select its from paddock.owners its where tenant_id = c.tenant_id and id = acting);
begin
    return case when o.scope_id = (c.scope).id and o.retired_at is null
                     and (not c.params ?| '{paddock_owner,paddock_thread}' or o.id = named and o.thread_id = c.params ->> 'paddock_thread')
                then o end;
end
$$;

create function paddock.call_owner(c paddock.call) returns paddock.owners language plpgsql as $$
declare
    o paddock.owners := paddock.live_owner(c);
begin
    if o.id is not null then
        return o;
    elsif (c.params ? 'paddock_owner') <> (c.params ? 'paddock_thread') then
        perform paddock.refuse('invalid_request', 'Send both Paddock-Owner and Paddock-Thread, or neither.');
    end if;
    perform paddock.refuse('stale_owner', 'That owner and thread are not live in this scope. Read the scope for its primary owner.');
end
$$;

-- Whether the call may use its scope, and as which owner.
create function paddock.call_enter(c paddock.call, route jsonb) returns paddock.owners language plpgsql as $$
declare
    s paddock.scopes := c.scope;
begin
    -- A deleted scope's records can still be read. Its approvals are not refused here either: deciding one gives its own error.
    if (s.deleted_at is not null or s.expires_at <= now() and s.on_expiry = 'delete')
       and (c.params ? 'scope' or (route -> 'owned')::boolean) then
        perform paddock.refuse('scope_deleted', 'The scope was deleted. Make a new one for the thread.');
    end if;
    if s.shared or s.subject is not null then
        perform paddock.require_private(c, s.shared and (route -> 'owned')::boolean),
                paddock.require_of_subject(c.tenant_id, s.subject, route ->> 'action');
    end if;
    if paddock.names_owner(c) then
        return paddock.call_owner(c);
    elsif (c.tenant).isolation = 'required' and (route -> 'owned')::boolean then
        perform paddock.refuse('scope_required', 'This tenant requires the headers Paddock-Owner and Paddock-Thread on this call.');
    end if;
    return paddock.primary_owner(s);
end
$$;

-- Runs a function of the schema `op`. Dynamic SQL is parsed and planned each time, so the busiest operations are called directly.
create function paddock.call_op(c paddock.call, function text) returns paddock.reply language plpgsql as $$
declare
    reply paddock.reply;
begin
    case function
    when 'command_create' then return op.command_create(c);
    when 'cell_create' then return op.cell_create(c);
    when 'sandbox_use' then return op.sandbox_use(c);
    when 'approval_get' then return op.approval_get(c);
    when 'scope_get' then return op.scope_get(c);
    when 'scope_list' then return op.scope_list(c);
    when 'command_get' then return op.command_get(c);
    when 'command_events' then return op.command_events(c);
    else execute format('select * from op.%I($1)', function) into reply using c;
    end case;
    return reply;
end
$$;

create function paddock.call_run(c paddock.call, request jsonb) returns paddock.reply language plpgsql as $$
declare
    route jsonb := request -> 'route';
    throttled boolean;
    reply paddock.reply;
    code text;
    detail text;
    extra text;
    ignored text;
begin
    if (c.tenant).quotas -> 'requests_per_second' <> 'null' and not request ? 'paid' then
        throttled := not paddock.call_take_token(c.tenant_id, ((c.tenant).quotas -> 'requests_per_second')::double precision);
    end if;
    -- A refusal undoes this block and no more, so its audit row is kept.
    begin
        if throttled then
            perform paddock.refuse('rate_limited', format('The tenant''s quota is %s requests a second. Slow down.',
                                                          (c.tenant).quotas -> 'requests_per_second'));
        elsif not route ->> 'action' = any (c.actions) then
            c.scope := paddock.call_scope(c, route); -- what the key may not see is not found
            perform paddock.require(c, route ->> 'action');
        elsif (route -> 'gated')::boolean then
            ignored := paddock.pass_gate(c.tenant_id, c.params ->> 'paddock_lock_operation');
        end if;
        c.scope := paddock.call_scope(c, route);
        c.only_scope := coalesce((c.scope).id, c.only_scope);
        if (c.scope).id is not null and not (request ? 'idempotency' and paddock.repeats_own_exit(c, request)) then
            c.owner := paddock.call_enter(c, route);
            if (route -> 'primary')::boolean then
                perform paddock.require_primary(c);
            end if;
        elsif (c.key).owner_id is not null and route ->> 'action' <> 'self:read' then
            perform paddock.refuse('stale_owner', 'This key''s owner was retired or replaced. Use a live owner''s key.')
            from paddock.owners where tenant_id = c.tenant_id and id = (c.key).owner_id and retired_at is not null;
        end if;
        if not request ?| '{check_only,idempotency}' then
            reply := paddock.call_op(c, route ->> 'function');
        else
            reply := case when request ? 'check_only' then paddock.reply(204) else paddock.call_once(c, request) end;
        end if;
    exception when sqlstate 'PD000' or invalid_datetime_format or datetime_field_overflow or invalid_time_zone_displacement_value then
        get stacked diagnostics detail = message_text, code = pg_exception_hint, extra = pg_exception_detail;
        if sqlstate <> 'PD000' then
            code := 'invalid_request';
            extra := '{}';
        end if;
        perform paddock.call_audit(c, request, null, 'deny', code || ': ' || detail);
        return paddock.reply(null, extra::jsonb, jsonb_build_object('error', jsonb_build_object('code', code, 'detail', detail)));
    end;
    if (route -> 'audit')::boolean then
        ignored := paddock.call_audit(c, request, reply.body, 'allow', coalesce(reply.more ->> 'reason', 'role ' || (c.key).role));
    end if;
    return reply;
end
$$;

-- From here on, row security shows one tenant.
create function as_tenant.call(c paddock.call, request jsonb) returns paddock.reply
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    reply paddock.reply;
begin
    c.actions := paddock.role_actions(c.tenant_id, (c.key).role, c.bound) || '{self:read}';
    if c.stamp is not null then
        reply := paddock.call_warm(c, request);
        if reply.status is not null then
            return reply;
        end if;
    end if;
    -- A filter outside the key's bindings matches nothing.
    if c.bound or c.params ?| '{subject,scope_id}' then
        c.only_subject := case when (c.key).subject <> c.params ->> 'subject' then ''
                               else coalesce((c.key).subject, c.params ->> 'subject') end;
        c.only_scope := case when (c.key).scope_id <> (c.params ->> 'scope_id')::uuid then '00000000-0000-0000-0000-000000000000'
                             else coalesce((c.key).scope_id, (c.params ->> 'scope_id')::uuid) end;
    end if;
    return paddock.call_run(c, request);
end
$$;

-- The context of a request; its `tenant_id` is null if the key is unknown, revoked or expired.
create function paddock.call_identify(request jsonb, input bytea) returns paddock.call language plpgsql stable as $$
declare
    c paddock.call;
    k paddock.keys;
begin
    select y.tenant_id, t, y, y.subject is not null or y.scope_id is not null,
           (request #>> '{params,id}')::uuid, request -> 'params', request -> 'body', input, request ->> 'stamp'
    into c.tenant_id, c.tenant, c.key, c.bound, c.id, c.params, c.body, c.data, c.stamp
    from paddock.keys y, lateral (select t from paddock.tenants t where id = y.tenant_id offset 0) as its
    where y.hash = decode(request ->> 'key_hash', 'hex') and (y.expires_at is null or y.expires_at > now())
      and (t).deleted_at is null and (y.subject is null or not paddock.is_offboarded(y));
    if found then
        return c;
    end if;
    select id into k.id from paddock.operator_keys where hash = decode(request ->> 'key_hash', 'hex');
    if found then
        k.role := 'operator';
        c.key := k;
        c.tenant_id := '00000000-0000-0000-0000-000000000000';
        c.bound := false;
        c.actions := '{operator:manage,image:read,self:read}';
        c.id := request #>> '{params,id}';
        c.params := request -> 'params';
        c.body := request -> 'body';
    end if;
    return c;
end
$$;

create function paddock.unauthenticated() returns jsonb language sql immutable
return '{"more": {"error": {"code": "unauthenticated", "detail": "The key is unknown, revoked or expired."}}}'::jsonb;

create function api.call(request jsonb, input bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    c paddock.call := paddock.call_identify(request, input);
    result paddock.reply;
    ignored text;
begin
    if (c.tenant).id is not null then
        ignored := set_config('paddock.tenant', c.tenant_id::text, true);
        result := as_tenant.call(c, request);
    elsif c.tenant_id is not null then
        result := paddock.call_run(c, request);
    else
        reply := paddock.unauthenticated();
        return;
    end if;
    reply := paddock.answer(result);
    data := result.data;
end
$$;

-- Runs a batch of one tenant's calls in one transaction, so that they share its commit and its prepared expressions. Gives a row
-- for each call that it ran. It stops before a call that fails or would wait for a lock, since the earlier calls still hold their
-- locks; the server then sends that call alone. It also stops after `ms`, because a call that starts a sandbox holds a lock which
-- other tenants need.
create function api.calls(request jsonb, bytea) returns table (reply jsonb, data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp set lock_timeout = '5ms' as $$
declare
    deadline timestamptz := clock_timestamp() + (request -> 'ms')::integer * interval '1 millisecond';
    answer record;
    ignored text;
begin
    for i in 0 .. jsonb_array_length(request -> 'calls') - 1 loop
        begin
            ignored := set_config('paddock.effects', '', true);
            answer := api.call(request -> 'calls' -> i, null);
        exception when others then
            return;
        end;
        reply := answer.reply;
        data := answer.data;
        return next;
        -- A large answer ends the batch. The server parses it on a thread while the batch still counts as under way, and can do
        -- that only for the last call.
        exit when clock_timestamp() > deadline or pg_column_size(reply) > 8192;
    end loop;
end
$$;

-- Lets the server refuse a stranger before it reads a body.
create function api.authenticate(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    hash bytea := decode(request ->> 'key_hash', 'hex');
    c paddock.call := paddock.call_identify(request, null);
    worker boolean := c.tenant_id is null and exists (select from paddock.workers where key_hash = hash);
begin
    reply := case when c.tenant_id is null and not worker then paddock.unauthenticated()
                  else jsonb_build_object('more', jsonb_build_object('tenant_id', (c.tenant).id, 'worker', worker)) end;
end
$$;

-- The first call on each connection. Its answer only ever gains members, so any release can tell whether it may go on.
-- If the caller is connected to this very session, and not to a pooler, each function in `api` becomes a prepared
-- statement of the same name.
create function api.hello(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    direct boolean := request -> 'backend' = to_jsonb(pg_backend_pid());
    function name;
begin
    for function in select proname from pg_proc where pronamespace = 'api'::regnamespace and direct loop
        execute format('prepare %1$I (jsonb, bytea) as select * from api.%1$I($1, $2)', function);
    end loop;
    reply := jsonb_build_object('more', jsonb_build_object(
        'prepared', direct,
        'version', (select max(version) from public.paddock_migrations),
        'routines', (select routines from paddock.installation),
        'channel', (select channel from paddock.installation),
        'privileged', pg_has_role(session_user, current_user, 'member') or pg_has_role(session_user, 'paddock_tenant', 'member')));
end
$$;
