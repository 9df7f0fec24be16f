-- Who may act in a scope (owners), who is using its sandbox (leases), and the tenant's named locks.
set local role paddock_owner;

create function paddock.show(o paddock.owners) returns jsonb language sql stable
return jsonb_build_object('id', (o).id, 'scope_id', (o).scope_id, 'thread_id', (o).thread_id, 'kind', (o).kind,
                          'created_at', paddock.rfc3339((o).created_at));

create function paddock.require_primary(c paddock.call) returns void language plpgsql as $$
begin
    if (c.owner).kind <> 'primary' then
        perform paddock.refuse('forbidden', format('Only the scope''s primary owner may do this, and the caller is a %s.', (c.owner).kind));
    end if;
end
$$;

create function paddock.may_change_owners(c paddock.call) returns void language sql
return case when (c.key).role <> 'admin' or (c.key).owner_id is not null then paddock.require_primary(c) end;

create function paddock.owner_retire(c paddock.call, owner uuid) returns void language plpgsql as $$
declare
    o paddock.owners;
begin
    update paddock.owners set retired_at = now() where tenant_id = c.tenant_id and id = owner and retired_at is null
    returning * into o;
    if found then
        delete from paddock.leases where tenant_id = c.tenant_id and scope_id = o.scope_id and owner_id = owner;
        perform paddock.sandbox_touch(c.tenant_id, o.scope_id),
                paddock.emit(c.tenant_id, 'owner.retired', o.scope_id, (c.scope).subject, paddock.show(o), 'auth:' || c.tenant_id);
    end if;
end
$$;

create function op.owner_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    s paddock.scopes := c.scope;
    o paddock.owners;
begin
    perform paddock.may_change_owners(c);
    if c.body ->> 'kind' = 'primary' then
        perform paddock.owner_retire(c, s.primary_owner_id);
    end if;
    insert into paddock.owners (tenant_id, scope_id, thread_id, kind)
    values (c.tenant_id, s.id, c.body ->> 'thread_id', c.body ->> 'kind') returning * into o;
    perform paddock.emit(c.tenant_id, 'owner.created', s.id, s.subject, paddock.show(o));
    if o.kind = 'primary' then
        update paddock.scopes set primary_owner_id = o.id, revision = revision + 1
        where tenant_id = c.tenant_id and id = s.id returning * into s;
        perform paddock.scope_announce(s, 'scope.updated');
    end if;
    return paddock.reply(201, paddock.show(o));
end
$$;

create function op.owner_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(o))::paddock.item from paddock.owners o
        where tenant_id = c.tenant_id and scope_id = (c.scope).id and retired_at is null
          and seq < paddock.page_cursor(c.params)
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function op.owner_delete(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    perform paddock.may_change_owners(c);
    if not exists (select from paddock.owners where tenant_id = c.tenant_id and id = c.id
                                                and scope_id is not distinct from (c.scope).id) then
        perform paddock.not_found('owner');
    elsif c.id = (c.scope).primary_owner_id then
        perform paddock.refuse('conflict', 'A scope always has a primary owner. Add a new primary, which retires this one.');
    end if;
    perform paddock.owner_retire(c, c.id);
    return paddock.reply(204);
end
$$;

create function op.lease_put(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    admitted jsonb := paddock.sandbox_admit(c.tenant, c.scope, c.stamp);
    l paddock.leases;
begin
    insert into paddock.leases
    values (c.tenant_id, (c.scope).id, (c.owner).id, coalesce(c.body ->> 'holder', ''),
            clock_timestamp() + make_interval(secs => (c.body -> 'ttl_seconds')::integer))
    on conflict on constraint leases_pkey do update set expires_at = excluded.expires_at returning * into l;
    return paddock.reply(200, jsonb_build_object('scope_id', l.scope_id, 'owner_id', l.owner_id, 'holder', l.holder,
                                                 'expires_at', paddock.rfc3339(l.expires_at)), admitted);
end
$$;

create function op.lease_delete(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    delete from paddock.leases where tenant_id = c.tenant_id and scope_id = (c.scope).id and owner_id = (c.owner).id
                                 and holder = coalesce(c.params ->> 'holder', '');
    if found then
        perform paddock.sandbox_touch(c.tenant_id, (c.scope).id);
    end if;
    return paddock.reply(204);
end
$$;

create function paddock.show(l paddock.locks) returns jsonb language sql stable
return jsonb_build_object('name', (l).name, 'fencing_token', (l).fencing_token, 'expires_at', paddock.rfc3339((l).expires_at));

-- Every gated call holds the gate, shared, until it commits, and taking the cutover lock needs it alone. So once
-- the lock is granted, each call admitted before it is visible, and each later one sees the lock.
create function paddock.pass_gate(tenant uuid, operation text) returns void language plpgsql as $$
declare
    ignored text := pg_advisory_xact_lock_shared(hashtext('gate'), hashtext(tenant::text));
    l record;
begin
    select operation_id, expires_at into l from paddock.locks where tenant_id = tenant and name = 'workspace-cutover';
    if not found then
        return;
    elsif l.expires_at > clock_timestamp() and l.operation_id is distinct from operation then
        perform paddock.refuse('cutover_in_progress', 'The tenant''s workspaces are being cut over. Try again shortly.');
    end if;
end
$$;

create function op.lock_put(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    old paddock.locks;
    l paddock.locks;
begin
    perform paddock.take_turn(c.tenant_id, case c.params ->> 'name' when 'workspace-cutover' then 'gate' else 'locks' end);
    select * into old from paddock.locks
    where tenant_id = c.tenant_id and name = c.params ->> 'name' and expires_at > clock_timestamp();
    if old.operation_id <> c.body ->> 'operation_id' then
        perform paddock.refuse('lock_held', format('Another operation holds the lock until %s.', paddock.rfc3339(old.expires_at)));
    end if;
    insert into paddock.locks as held (tenant_id, name, operation_id, expires_at)
    values (c.tenant_id, c.params ->> 'name', c.body ->> 'operation_id',
            clock_timestamp() + make_interval(secs => (c.body -> 'ttl_seconds')::integer))
    on conflict (tenant_id, name) do update
    set operation_id = excluded.operation_id, expires_at = excluded.expires_at,
        fencing_token = coalesce(old.fencing_token, held.fencing_token + 1),
        acquired_at = coalesce(old.acquired_at, excluded.acquired_at)
    returning * into l;
    if old.name is null then
        perform paddock.emit(c.tenant_id, 'lock.acquired', null, null, paddock.show(l));
    end if;
    return paddock.reply(200, paddock.show(l) || jsonb_build_object(
        'operation_id', l.operation_id, 'running_commands', paddock.running_commands(c.tenant_id)));
end
$$;

create function op.lock_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    l paddock.locks;
begin
    select * into l from paddock.locks
    where tenant_id = c.tenant_id and name = c.params ->> 'name' and expires_at > clock_timestamp() for update;
    if l.operation_id <> c.params ->> 'operation_id' then
        perform paddock.refuse('lock_held', 'Another operation holds the lock. Only it can release the lock before it expires.');
    elsif found then
        update paddock.locks set expires_at = clock_timestamp() where tenant_id = l.tenant_id and name = l.name returning * into l;
        perform paddock.emit(c.tenant_id, 'lock.released', null, null, paddock.show(l));
    end if;
    return paddock.reply(204);
end
$$;

create function op.lock_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(l))::paddock.item from paddock.locks l
        where tenant_id = c.tenant_id and expires_at > now() and seq < paddock.page_cursor(c.params) and not c.bound
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;
