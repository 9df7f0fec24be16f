-- Which worker gets a scope, and whose sandbox gives way when a worker is short of places or of memory.

-- The best worker that takes scopes, has all of the images, and could hold a sandbox with this much memory; null if
-- there is none. One that has a free place comes first; then one with ample memory and disk; then the emptiest.
create function paddock.roomiest_worker(wanted uuid[], memory_mb bigint) returns uuid language plpgsql as $$
begin
    return (select w.id from paddock.workers w,
                lateral (select w.capacity - count(*) as places from paddock.sandboxes where worker_id = w.id and state = 'live') as free
            where w.images @> array(select digest from paddock.images where id = any (wanted))
              and paddock.takes_scopes(w) and coalesce(w.most_memory_mb >= memory_mb, true)
            order by places > 0 desc, least(1, w.free_memory_mb / (4.0 * memory_mb), w.free_disk_mb / 4096.0) desc, places desc
            limit 1);
end
$$;

create function paddock.refuse_too_large(memory_mb bigint, most_mb bigint) returns void language sql
return case when memory_mb > most_mb then paddock.refuse('no_capacity', format(
    'The scope''s memory_mb is %s, and a sandbox can have at most %s here. Lower it, or ask the operator for a larger worker.',
    memory_mb, most_mb)) end;

create function paddock.choose_worker(s paddock.scopes) returns uuid
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    memory_mb bigint := s.limits -> 'memory_mb';
    chosen uuid := paddock.roomiest_worker(array[s.image_id], memory_mb);
begin
    if chosen is null then
        perform paddock.refuse_too_large(memory_mb, max(most_memory_mb)) from paddock.workers
        where key_hash is not null and not draining and not leaving;
        perform paddock.refuse('worker_unavailable', coalesce(
            (select protocol_mismatch from paddock.workers w where paddock.is_up(w) and protocol_mismatch is not null limit 1),
            'No running worker has the scope''s image. Try again shortly; the operator can see `paddock worker list`.'));
    end if;
    return chosen;
end
$$;

-- Stops `needed` of these sandboxes, trying them in order and passing over those in use. False if it could not.
create function paddock.stop_some_parked(candidates paddock.sandboxes[], needed bigint) returns boolean language plpgsql as $$
declare
    b paddock.sandboxes;
begin
    foreach b in array candidates loop
        exit when needed <= 0;
        needed := needed - (not paddock.in_use(b) and paddock.sandbox_stop_parked(b))::integer;
    end loop;
    return needed <= 0;
end
$$;

-- Makes a place for one more sandbox of this tenant, or refuses.
--
-- If there are other tenants, a quarter of the worker's places is reserved for tenants that have less than an equal share. A
-- place counts towards that reserve if it is free, or holds another tenant's parked sandbox. A tenant that already has its share
-- may stop only its own parked sandboxes, those of a tenant that has more, or sleeping ones.
create function paddock.make_room_on_worker(worker uuid, s paddock.scopes) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    w paddock.workers;
    kept integer;
    total integer;
    own integer;
    has_share boolean;
    live paddock.sandboxes[];
begin
    select * into w from paddock.workers where id = worker;
    if w.leaving then
        perform paddock.refuse('worker_unavailable', 'The scope''s worker is stopping or being replaced. Try again shortly.');
    end if;
    perform paddock.refuse_too_large((s.limits -> 'memory_mb')::bigint, w.most_memory_mb), paddock.take_turn(worker, 'capacity');
    kept := w.capacity / 4;
    total := (select count(*) from paddock.sandboxes where worker_id = worker and state = 'live');
    if total < w.capacity - kept then
        return;
    end if;

    live := array(select b from paddock.sandboxes b where worker_id = worker and state = 'live' order by processes <> 'none', used_at);
    select count(*) filter (where tenant_id = s.tenant_id),
           count(*) filter (where tenant_id = s.tenant_id) >= greatest(
               1, w.capacity / 32, w.capacity / (1 + greatest(1, count(distinct tenant_id) filter (where tenant_id <> s.tenant_id))))
    into own, has_share from unnest(live);
    if has_share and exists (select from paddock.tenants where id <> s.tenant_id and deleted_at is null) then
        if w.capacity - total + (select count(*) from (select from unnest(live) b where tenant_id <> s.tenant_id and not paddock.in_use(b)
                                                       limit kept + 1) as parked) <= kept then
            if paddock.stop_some_parked(array(select b from unnest(live) b where tenant_id = s.tenant_id), 1) then
                return;
            end if;
            perform paddock.refuse('no_capacity', 'The tenant is using all of its share of the scope''s worker. Try again shortly.');
        end if;
    end if;

    -- The tenant that has the most gives way first: with a sandbox that has no processes to lose, or else its oldest.
    if total >= w.capacity and not paddock.stop_some_parked(array(
           select b from (select b, count(*) over (partition by tenant_id) as held from unnest(live) b) as ranked
           where not has_share or held > own or (b).tenant_id = s.tenant_id or (b).processes = 'asleep'
           order by held desc, (b).processes <> 'none', (b).used_at), total + 1 - w.capacity) then
        perform paddock.refuse('no_capacity', 'Every sandbox on the scope''s worker is in use. Try again shortly.');
    end if;
end
$$;

-- Takes `memory` of a worker's sync. If the worker is short, parked sandboxes are stopped: each time the largest of the
-- tenant whose parked sandboxes hold the most.
create function paddock.relieve_memory(worker uuid, memory jsonb) returns void language plpgsql as $$
declare
    short_mb bigint := memory -> 'short_mb';
    candidate record;
begin
    for candidate in select b, mb from jsonb_to_recordset(memory -> 'parked') as p (scope_id uuid, mb bigint)
                     join paddock.sandboxes b using (scope_id) where b.worker_id = worker
                     order by b.state = 'live', sum(mb) over (partition by b.tenant_id order by mb, b.used_at desc) desc loop
        exit when short_mb <= 0;
        if (candidate.b).state <> 'live' or paddock.sandbox_stop_parked(candidate.b) then
            short_mb := short_mb - candidate.mb;
        end if;
    end loop;
end
$$;

-- Whether the scope's sandbox, or a job, is using its disk.
create function paddock.is_at_work(b paddock.sandboxes) returns boolean language plpgsql as $$
begin
    return paddock.holds_up_drain(b)
        or exists (select from paddock.snapshot_jobs where tenant_id = b.tenant_id and b.scope_id in (scope_id, fork_id)
                       and plan ->> 'kind' <> 'checkpoint' and tended_at > now() - interval '1 minute');
end
$$;

-- The best worker to move a scope to. If its memory limit is more than any worker has, the largest worker will do, so that it
-- cannot hold up a drain.
create function paddock.other_worker(s paddock.scopes) returns uuid language sql
return paddock.roomiest_worker(array[(s).image_id], least(((s).limits -> 'memory_mb')::bigint,
    (select max(most_memory_mb) from paddock.workers where key_hash is not null and not draining and not leaving)));

create function paddock.refuse_unsaved(d paddock.disks, gone boolean) returns void language sql
return paddock.refuse('worker_unavailable', case
    when (d).state = 'missing' then format('The scope''s worker has lost %s, with changes that were not saved. Go back to the last '
                                           'checkpoint with `paddock scope recover`.',
                                           case (d).kind when 'disks' then 'its disk' else 'the disk of the subject''s memories' end)
    when gone then format('%s changes that only a worker has which is down or revoked. Wait for it, or go back to the last '
                          'checkpoint with `paddock scope recover`.',
                          case (d).kind when 'disks' then 'The scope has' else 'The subject''s memories have' end)
    when (d).save_error is not null then 'The scope must follow its memories to another worker, and cannot be saved. '
                                         || ((d).save_error ->> 'detail')
    else 'The scope is moving to another worker. Try again shortly.' end);

-- The worker on which a disk should be used next, by this scope. `idle` says that nothing is using it where it is.
create function paddock.next_worker(d paddock.disks, s paddock.scopes, idle boolean) returns uuid language plpgsql as $$
declare
    w paddock.workers := (select r from paddock.workers r where id = d.worker_id);
    other uuid;
begin
    if d.worker_id is null then
        return paddock.choose_worker(s);
    elsif paddock.is_gone(w) then
        perform paddock.refuse_unsaved(d, true) where d.changed_at is not null;
        return paddock.choose_worker(s);
    elsif idle and d.changed_at is null and (select digest from paddock.images where id = s.image_id) <> all (w.images) then
        other := paddock.other_worker(s); -- its own may have lost its state folder
    elsif idle and (d.state = 'stored' or (w.draining or w.leaving) and d.state <> 'missing' and d.save_error is null) then
        other := paddock.other_worker(s);
        -- It is being saved for a drain, which would never end if it could start again meanwhile.
        perform paddock.refuse_unsaved(d, false) where d.changed_at is not null and other is not null;
    end if;
    return coalesce(other, d.worker_id);
end
$$;

-- Gives the scope a worker, or another one if its files are in the store and that is better. A subject's scopes with
-- memories follow those. The caller holds the scope's row. It looks at all workers, so it runs as the owner.
create function paddock.sandbox_place(s paddock.scopes) returns paddock.sandboxes
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    b paddock.sandboxes;
    d paddock.disks;
    m paddock.disks;
    target uuid;
begin
    select * into b from paddock.sandboxes where scope_id = s.id for no key update;
    d := paddock.disk_lock(s.tenant_id, s.id, 'disks', s.subject);
    if s.memories then
        m := paddock.memories_lock(s);
        -- Saved memories move to the worker that has the scope's disk if they are only in the store, or if that disk cannot be
        -- saved and so cannot move.
        if (m.state = 'stored' or m.changed_at is null and d.save_error is not null) and d.state = 'made'
           and paddock.memories_may_leave(m) then
            select id into target from paddock.workers w where id = d.worker_id and paddock.takes_scopes(w);
        end if;
        target := coalesce(target, paddock.next_worker(m, s, paddock.memories_may_leave(m)));
        if target is distinct from m.worker_id then
            perform paddock.memories_release(m, target);
        end if;
    else
        target := paddock.next_worker(d, s, b.state <> 'live' and not paddock.is_at_work(b));
    end if;
    if b.scope_id is null then
        update paddock.disks set worker_id = target where tenant_id = s.tenant_id and id = s.id;
        insert into paddock.sandboxes (tenant_id, scope_id, worker_id, idle_seconds, has_disk)
        values (s.tenant_id, s.id, target, s.idle_seconds, d.state <> 'none') returning * into b;
    elsif target <> b.worker_id then
        perform paddock.refuse_unsaved(d, not paddock.is_up(w)) from paddock.workers w where id = d.worker_id and d.changed_at is not null;
        perform paddock.disk_release_saved(d, target);
        select * into b from paddock.sandboxes where scope_id = s.id;
    end if;
    return b;
end
$$;
