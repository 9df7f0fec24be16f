-- Writing and reading the audit log.

-- The key ids, or scope ids, in the audit log that start with this prefix. They are read from the log itself, because it outlasts
-- keys and scopes. There is nearly always just one, and an index then gives its rows in order.
create function paddock.audit_ids(tenant uuid, of_keys boolean, prefix text) returns uuid[] language plpgsql stable strict as $$
declare
    low uuid := rpad(replace(prefix, '-', ''), 32, '0');
    high uuid := rpad(replace(prefix, '-', ''), 32, 'f');
    ids uuid[] := '{}';
    reached uuid;
begin
    loop
        reached := case when of_keys
            then (select key_id from paddock.audit where tenant_id = tenant and key_id between low and high
                    and (reached is null or key_id > reached) order by key_id limit 1)
            else (select scope_id from paddock.audit where tenant_id = tenant and scope_id between low and high
                    and (reached is null or scope_id > reached) order by scope_id limit 1) end;
        exit when reached is null;
        ids := ids || reached;
    end loop;
    return ids;
end
$$;

create function op.audit_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    threads uuid[] := paddock.thread_scopes(c);
    scopes uuid[] := paddock.audit_ids(c.tenant_id, false, c.params ->> 'scope_id_prefix');
    keys uuid[] := paddock.audit_ids(c.tenant_id, true, c.params ->> 'key_id_prefix');
begin
    return paddock.page(c.params, array(
        select (id, to_jsonb(a) - 'tenant_id' || jsonb_build_object(
                    'created_at', paddock.rfc3339(created_at),
                    'thread_id', case when scope_id is not null then paddock.thread_of(tenant_id, scope_id) end))::paddock.item
        from paddock.audit a
        where tenant_id = c.tenant_id and id < paddock.page_cursor(c.params)
          and (c.only_scope is null or scope_id = c.only_scope) and (c.only_subject is null or subject = c.only_subject)
          and (threads is null or case when cardinality(threads) > 1 then scope_id = any (threads) else scope_id = threads[1] end)
          and (scopes is null or case when cardinality(scopes) > 1 then scope_id = any (scopes) else scope_id = scopes[1] end)
          and (keys is null or case when cardinality(keys) > 1 then key_id = any (keys) else key_id = keys[1] end)
          and (c.params ->> 'key_id' is null or key_id = (c.params ->> 'key_id')::uuid)
          and (c.params ->> 'action' is null or action = c.params ->> 'action')
          and (c.params ->> 'decision' is null or decision = c.params ->> 'decision')
        order by id desc limit paddock.page_size(c.params) + 1));
end
$$;

-- The subject of the scope or key that a refused call would have made. A fork has its snapshot's.
create function paddock.intended_subject(c paddock.call) returns text language plpgsql stable as $$
begin
    return coalesce(c.body ->> 'subject', (select subject from paddock.snapshots
                                           where tenant_id = c.tenant_id and id = (c.body ->> 'from_snapshot')::uuid));
end
$$;

create function paddock.call_audit(c paddock.call, request jsonb, made jsonb, decision text, reason text) returns void
language plpgsql as $$
declare
    operation text := request #>> '{route,operation}';
begin
    insert into paddock.audit (tenant_id, key_id, key_name, role, subject, scope_id, owner_id, action, operation, resource,
                               decision, reason, request_id)
    values (c.tenant_id, (c.key).id, (c.key).name, (c.key).role,
            coalesce((c.key).subject, (c.scope).subject, case when not c.bound then coalesce(
                made ->> 'subject', c.params ->> 'subject', case decision when 'deny' then paddock.intended_subject(c) end) end),
            coalesce((c.scope).id, (c.key).scope_id, case operation when 'scope_create' then (made ->> 'id')::uuid end),
            (c.owner).id, request #>> '{route,action}', operation,
            concat_ws('/', request ->> 'resource', case when operation like '%\_create' then made ->> 'id' end),
            decision, reason, (request ->> 'request_id')::uuid);
end
$$;
