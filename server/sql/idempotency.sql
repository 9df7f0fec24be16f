-- Calls that carry an Idempotency-Key: the first acts, and the others get what it made.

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

create function paddock.call_once(c paddock.call, request jsonb) returns paddock.reply language plpgsql as $$
declare
    key_hash bytea := decode(request #>> '{idempotency,hash}', 'hex');
    this_request bytea := decode(request #>> '{idempotency,request_hash}', 'hex');
    first paddock.idempotency;
    reply paddock.reply;
begin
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
    reply := paddock.call_op(c, request #>> '{route,function}');
    update paddock.idempotency set resource_id = (reply.body ->> 'id')::uuid, status = reply.status
    where tenant_id = c.tenant_id and hash = key_hash;
    return reply;
end
$$;
