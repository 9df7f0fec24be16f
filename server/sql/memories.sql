-- Memories: a disk that a subject's scopes share. They all run on its worker.

create function paddock.memories_reserve(t paddock.tenants, whose text) returns void language plpgsql as $$
begin
    insert into paddock.memories (tenant_id, subject, size_mb) values (t.id, whose, (t.quotas -> 'memories_mb')::integer)
    on conflict do nothing;
end
$$;

-- Null until one of the subject's scopes has been used.
create function paddock.memories_disk(s paddock.scopes) returns paddock.disks language plpgsql as $$
begin
    return (select d from paddock.disks d where s.memories and tenant_id = s.tenant_id
                and id = (select id from paddock.memories where tenant_id = s.tenant_id and subject = s.subject));
end
$$;

create function paddock.memories_lock(s paddock.scopes) returns paddock.disks language plpgsql as $$
declare
    its_id uuid;
begin
    select id into its_id from paddock.memories where tenant_id = s.tenant_id and subject = s.subject for key share;
    if not found then
        perform paddock.refuse('scope_deleted', 'The scope''s subject was offboarded meanwhile.');
    end if;
    return paddock.disk_lock(s.tenant_id, its_id, 'memories', s.subject);
end
$$;

-- The sandboxes that may have them mounted. A subject may have any number of scopes, so this starts from the worker's.
create function paddock.memories_users(m paddock.disks) returns setof paddock.sandboxes language plpgsql as $$
begin
    return query select * from paddock.awake(m.worker_id) b where case when b.tenant_id = m.tenant_id then (
        select memories and subject = m.subject from paddock.scopes where tenant_id = b.tenant_id and id = b.scope_id) end;
end
$$;

-- Locks those sandboxes' rows, so that memories_release skips none of them. Call it before locking the memories themselves.
create function paddock.memories_lock_users(m paddock.disks) returns void language plpgsql as $$
begin
    perform from paddock.sandboxes where scope_id = any (array(select scope_id from paddock.memories_users(m)))
    order by scope_id for no key update;
end
$$;

-- Whether the memories must stay on their worker, because they, or a scope that uses them, cannot be saved.
create function paddock.memories_are_tied(m paddock.disks) returns boolean language plpgsql as $$
begin
    return exists (select from paddock.disks d where tenant_id = m.tenant_id and save_error is not null and state = 'made'
                       and (subject, worker_id) is not distinct from (m.subject, m.worker_id)
                       and (id = m.id or (select memories from paddock.scopes where tenant_id = d.tenant_id and id = d.id)));
end
$$;

create function paddock.memories_may_leave(m paddock.disks) returns boolean language plpgsql as $$
begin
    return not exists (select from paddock.memories_users(m) where state = 'live') and not paddock.memories_are_tied(m);
end
$$;

-- Stops the sandboxes that use the memories, and moves those to `target`. A sandbox whose row is locked is skipped: a call is
-- being admitted to it, and will notice that the memories have moved.
create function paddock.memories_release(m paddock.disks, target uuid) returns void language plpgsql as $$
begin
    perform paddock.sandbox_stop(tenant_id, scope_id) from (
        select tenant_id, scope_id from paddock.sandboxes
        where scope_id = any (array(select scope_id from paddock.memories_users(m))) for no key update skip locked) as users;
    perform paddock.disk_release(m, target);
end
$$;

create function paddock.memories_erase(m paddock.memories) returns void language plpgsql as $$
begin
    delete from paddock.memories where tenant_id = m.tenant_id and id = m.id;
    perform paddock.disk_forget(m.tenant_id, m.id);
    perform paddock.meter_close(m.tenant_id, m.id);
end
$$;
