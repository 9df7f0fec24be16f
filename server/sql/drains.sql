-- Draining a worker. Its sandboxes are stopped, which has them saved; a disk that is saved then only changes its worker.
-- A worker that is *leaving* drains itself, by a deadline, and keeps its saved disks in case it is only being replaced.

create function paddock.drain_stop(candidate paddock.sandboxes) returns void language plpgsql as $$
declare
    b paddock.sandboxes;
begin
    select * into b from paddock.sandboxes where scope_id = candidate.scope_id for no key update skip locked;
    if b.state = 'live' and not paddock.is_at_work(b)
       -- Stopping one that cannot be saved would gain nothing, and end its processes each second.
       and not exists (select from paddock.disks where id = b.scope_id and save_error is not null)
       and (select paddock.other_worker(s) is not null and not paddock.memories_are_tied(paddock.memories_disk(s))
            from paddock.scopes s where tenant_id = b.tenant_id and id = b.scope_id) then
        update paddock.sandboxes set state = 'stopping' where scope_id = b.scope_id;
        perform paddock.poke(b.worker_id);
    end if;
end
$$;

-- Moves a saved disk. A subject's memories move first, once all its scopes here are saved. Those scopes then follow them.
create function paddock.drain_release(d paddock.disks) returns void language plpgsql as $$
declare
    s paddock.scopes;
    target uuid;
begin
    if d.kind = 'disks' then
        select * into s from paddock.scopes where tenant_id = d.tenant_id and id = d.id;
        target := case when s.memories and (paddock.memories_disk(s)).state <> 'stored' then (paddock.memories_disk(s)).worker_id
                       else paddock.other_worker(s) end;
    elsif not exists (select from paddock.disks o where worker_id = d.worker_id and changed_at is not null and state = 'made'
                          and (tenant_id, subject) is not distinct from (d.tenant_id, d.subject)
                          and (select memories from paddock.scopes where tenant_id = o.tenant_id and id = o.id)) then
        select * into s from paddock.scopes where tenant_id = d.tenant_id and subject = d.subject and memories order by seq desc limit 1;
        target := paddock.other_worker(s);
    end if;
    if target <> d.worker_id then
        perform paddock.disk_release_idle(d, target);
    end if;
end
$$;

create function paddock.sweep_drains(deadline timestamptz) returns void language plpgsql as $$
declare
    worker uuid;
begin
    for worker in select id from paddock.workers w where draining and paddock.takes_orders(w) order by random() loop
        perform paddock.attempt('select paddock.drain_stop($1)', b) from (
            select b from paddock.sandboxes b where worker_id = worker and state = 'live' order by random()) as live
        where clock_timestamp() < deadline - interval '50 milliseconds';
        perform paddock.attempt('select paddock.drain_release($1)', d) from (
            select d from paddock.disks d where worker_id = worker and changed_at is null and state <> 'stored'
            order by random() limit 500) as saved
        where clock_timestamp() < deadline;
    end loop;
    -- From now on these are only in the store, so that deleting one does not wait for a host that may never return.
    for worker in select id from paddock.workers w where paddock.has_left(w)
                      and (select true from paddock.disks where worker_id = w.id and changed_at is null and state <> 'stored' limit 1) loop
        perform paddock.attempt('select paddock.disk_release_idle($1, $2)', d, worker) from (
            select d from paddock.disks d where worker_id = worker and changed_at is null and state <> 'stored'
            order by random() limit 500) as saved
        where clock_timestamp() < deadline;
    end loop;
end
$$;

-- For each sync of a worker that is leaving. Stops its sandboxes that are not at work, or with `force` all of them. Returns
-- what the worker still has to wait for.
create function paddock.sync_leaving(worker uuid, force boolean) returns jsonb language plpgsql as $$
begin
    update paddock.sandboxes set state = 'stopping', stale_generation = case when force then generation else stale_generation end
    where ctid = any (array(
        select b.ctid from paddock.awake(worker) as a, lateral (
            select ctid from paddock.sandboxes b
            where scope_id = a.scope_id and worker_id is not distinct from worker and state = any ('{live,stopping}')
              and case when force then stale_generation < generation else state = 'live' and not paddock.is_at_work(b) end
            for no key update skip locked) as b));
    return jsonb_build_object('remaining', jsonb_build_object(
        'sandboxes', (select count(*) from paddock.awake(worker)),
        'unsaved', (select count(*) from paddock.disks where worker_id = worker and changed_at is not null and state <> 'missing')));
end
$$;
