-- The tenant's named locks, one of which gates its workspaces.

create function paddock.show(l paddock.locks) returns jsonb language sql stable
return jsonb_build_object('name', (l).name, 'fencing_token', (l).fencing_token, 'expires_at', paddock.rfc3339((l).expires_at));

create function paddock.gate_seat() returns integer language sql stable
return pg_backend_pid() % paddock.turn_seats('gate');

-- Every gated call holds the gate, shared, until it commits, and taking the cutover lock needs it alone. So once
-- the lock is granted, each call admitted before it is visible, and each later one sees the lock.
create function paddock.pass_gate(tenant uuid, operation text) returns void language plpgsql as $$
declare
    l record;
begin
    perform from paddock.turns where tenant_id = tenant and kind = 'gate' and seat = paddock.gate_seat() for key share;
    if not found then
        perform paddock.take_turn(tenant, 'gate');
    end if;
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
