-- Moving disks between workers.
--
-- A disk moves while its sandbox is stopped and may not start. The target copies it; one transaction then places the
-- scope there; only after that is the source told to discard its copy. A subject's memories and the scopes that have
-- them are one batch, and change workers together.

create function paddock.leave_over(worker uuid, its_id uuid, its_kind text, keep boolean default false) returns void
language sql
begin atomic
    insert into paddock.leftovers
    values (worker, its_id, its_kind, coalesce((select generation from paddock.sandboxes where scope_id = its_id), 0), keep)
    on conflict do nothing;
    select paddock.poke(worker);
end;

-- Stops these scopes' sandboxes where no command, transfer or job is under way; a lease alone does not hold a drain up.
-- True if all are stopped, and locked.
create function paddock.move_quiesce(tenant uuid, members uuid[]) returns boolean language plpgsql as $$
declare
    b paddock.sandboxes;
    ready boolean := true;
begin
    if (select count(*) from (select from paddock.scopes s join paddock.sandboxes l on l.scope_id = s.id
                              where s.tenant_id = tenant and s.id = any (members)
                              for no key update of s skip locked for update of l skip locked) as locked) < cardinality(members) then
        return false;
    end if;
    for b in select * from paddock.sandboxes where scope_id = any (members) loop
        if b.moving or paddock.holds_up_drain(b)
           or exists (select from paddock.snapshot_jobs where tenant_id = tenant and b.scope_id in (scope_id, fork_id)
                                                        and tended_at > now() - interval '1 minute') then
            ready := false;
        elsif b.state <> 'stopped' then
            update paddock.sandboxes set state = 'stopping' where scope_id = b.scope_id and state is not distinct from 'live';
            perform paddock.poke(b.worker_id);
            ready := false;
        end if;
    end loop;
    return ready;
end
$$;

-- Starts moving one scope, or else a subject's memories and their scopes, if it can be done now.
create function paddock.move_begin(tenant uuid, scope uuid, whose text) returns void language plpgsql as $$
declare
    m paddock.memories;
    members uuid[] := array[scope];
    target uuid;
    this_batch uuid := gen_random_uuid();
begin
    if whose is not null then
        select * into m from paddock.memories where tenant_id = tenant and subject = whose and not moving for update skip locked;
        if not found then
            return;
        end if;
        select id into target from paddock.workers where id = m.worker_id and not draining;
        members := array(select s.id from paddock.scopes s join paddock.sandboxes b on b.scope_id = s.id
                        where s.tenant_id = tenant and s.subject = whose and s.memories and b.worker_id is distinct from target);
    end if;
    select coalesce(target, paddock.roomiest_worker(array_agg(distinct image_id), least(
        coalesce(max((limits -> 'memory_mb')::bigint), 1),
        -- One that has outgrown every worker must not hold up a drain.
        (select max(most_memory_mb) from paddock.workers where key_hash is not null and not draining))))
    into target from paddock.scopes where tenant_id = tenant and id = any (members);
    -- What the target still has of an earlier stay must go first.
    update paddock.leftovers set kept = false where worker_id = target and disk_id = any (members || m.id);
    if found or target is null or not paddock.move_quiesce(tenant, members) then
        return;
    end if;
    with scopes_moved as (update paddock.sandboxes set moving = true where scope_id = any (members) returning scope_id, 'disks', worker_id),
         memories_moved as (update paddock.memories set moving = true where tenant_id = tenant and id = m.id and worker_id <> target
                            returning id, 'memories', worker_id)
    insert into paddock.moves (tenant_id, disk_id, kind, source_id, target_id, batch)
    select tenant, *, target, this_batch from (table scopes_moved union all table memories_moved) as disks;
    perform paddock.poke(source_id) from paddock.moves where batch = this_batch;
    perform paddock.poke(target);
end
$$;

-- Ends a batch with its disks on the target, or where they were. The other copies are discarded.
create function paddock.move_end(this_batch uuid, arrived boolean) returns void language plpgsql as $$
declare
    v paddock.moves;
    home uuid;
begin
    for v in delete from paddock.moves where batch = this_batch returning * loop
        home := case when arrived then v.target_id else v.source_id end;
        perform paddock.leave_over(case when arrived then v.source_id else v.target_id end, v.disk_id, v.kind);
        update paddock.memories set worker_id = home, moving = false where tenant_id = v.tenant_id and id = v.disk_id;
        update paddock.sandboxes set worker_id = home, moving = false, must_move = must_move and not arrived where scope_id = v.disk_id;
    end loop;
end
$$;

create function paddock.report_copied(worker uuid, item jsonb) returns void language plpgsql as $$
declare
    this_batch uuid;
begin
    update paddock.moves set copied = true where ticket = (item ->> 'ticket')::uuid and target_id = worker returning batch into this_batch;
    if found and not exists (select from paddock.moves where batch = this_batch and not copied) then
        perform paddock.move_end(this_batch, true);
    end if;
end
$$;

-- What a worker's sync adds for moves.
create function paddock.sync_moves(worker uuid) returns jsonb language plpgsql as $$
begin
    return jsonb_build_object(
        'offer', array(select jsonb_build_object('ticket', ticket, 'kind', kind, 'id', disk_id) from paddock.moves where source_id = worker),
        'fetch', array(select jsonb_build_object('ticket', ticket, 'kind', kind, 'id', disk_id, 'url', w.url)
                       from paddock.moves join paddock.workers w on w.id = source_id where target_id = worker and not copied),
        'discard', array(select jsonb_build_object('scope_id', disk_id, 'generation', generation) from paddock.leftovers
                         where worker_id = worker and kind = 'disks' and not kept limit 200),
        'delete_memories', array(select id from paddock.memories where worker_id = worker and subject is null and not moving
                                 union all
                                 select disk_id from paddock.leftovers where worker_id = worker and kind = 'memories' and not kept
                                 limit 200));
end
$$;

create function paddock.abandon_disk(b paddock.sandboxes) returns void language plpgsql as $$
begin
    perform paddock.leave_over(b.worker_id, b.scope_id, 'disks'), paddock.scope_finish_deleting(b.tenant_id, b.scope_id);
end
$$;

create function paddock.abandon_disk(m paddock.memories) returns void language plpgsql as $$
begin
    delete from paddock.memories where tenant_id = m.tenant_id and id = m.id;
    perform paddock.leave_over(m.worker_id, m.id, 'memories');
end
$$;

create function paddock.sweep_fleet(settled boolean) returns void language plpgsql as $$
declare
    b paddock.sandboxes;
    m paddock.memories;
    unit record;
begin
    -- A batch is given up when a worker has gone or speaks another version of the protocol,
    -- one of its scopes is being deleted, or it need not move any more.
    perform paddock.attempt('select paddock.move_end($1, false)', batch) from (
        select distinct batch from paddock.moves v
        where exists (select from paddock.workers w where id in (v.source_id, v.target_id) and settled and not paddock.takes_orders(w))
           or kind = 'disks' and not exists (select from paddock.sandboxes where scope_id = disk_id and state is not distinct from 'stopped')
           or not exists (select from paddock.moves o join paddock.workers w on w.id = o.source_id
                              left join paddock.sandboxes l on l.scope_id = o.disk_id
                          where o.batch = v.batch and (w.draining or l.must_move))) as hopeless;
    for unit in
        with leaving as (select id from paddock.workers w where draining and paddock.takes_orders(w))
        (select s.tenant_id, s.id, case when s.memories then s.subject end as whose from (
             select l.* from leaving, lateral (select * from paddock.sandboxes where worker_id = leaving.id
                                               and state in ('stopped', 'live') and not moving offset 0) l
             union all
             select l.* from paddock.sandboxes l join paddock.workers w on w.id = l.worker_id where must_move and not moving and paddock.takes_orders(w)
         ) as l, lateral (select * from paddock.scopes where tenant_id = l.tenant_id and id = l.scope_id offset 0) s limit 2000)
        union all
        (select tenant_id, null, subject from paddock.memories where worker_id in (table leaving) and subject is not null and not moving limit 200)
    loop
        exit when (select count(*) from paddock.moves) >= 32 or clock_timestamp() > now() + interval '100 milliseconds';
        perform paddock.attempt('select paddock.move_begin($1[1], $1[2], $2)', array[unit.tenant_id, unit.id], unit.whose);
    end loop;

    -- Deletions do not wait for a revoked worker. It is told if it is ever enrolled again.
    for b in select l.* from paddock.workers w join paddock.sandboxes l on l.worker_id = w.id
             where w.key_hash is null and l.state = 'deleting' order by random() limit 200 loop
        perform paddock.attempt('select paddock.abandon_disk($1)', b);
    end loop;
    for m in select * from paddock.memories where subject is null and worker_id in (select id from paddock.workers where key_hash is null) loop
        perform paddock.attempt('select paddock.abandon_disk($1)', m);
    end loop;
    update paddock.leftovers set kept = false where ctid = any (array(
        select ctid from paddock.leftovers where kept
            and not exists (select from paddock.sandboxes where scope_id = disk_id and state <> 'deleting')
            and not exists (select from paddock.memories where id = disk_id and subject is not null)
        for no key update skip locked));
end
$$;
