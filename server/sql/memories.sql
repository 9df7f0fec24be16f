-- Memories: a disk that a subject's scopes share.

create function paddock.memories_reserve(t paddock.tenants, whose text) returns void language plpgsql as $$
begin
    insert into paddock.memories (tenant_id, subject, size_mb) values (t.id, whose, (t.quotas -> 'memories_mb')::integer)
    on conflict do nothing;
    if found then
        perform paddock.charge(t.id, 0, (t.quotas -> 'memories_mb')::bigint * 1048576);
    end if;
end
$$;

-- Lets a blank disk take the place of the scope's memories, if their worker has found them missing. Says whether it did.
create function paddock.memories_give_up(s paddock.scopes) returns boolean language plpgsql as $$
begin
    update paddock.memories set disk = 'none' where tenant_id = s.tenant_id and subject = s.subject and s.memories and disk = 'missing';
    if not found then
        return false;
    end if;
    -- Servers may have kept descriptions that demand the old disk. A new generation changes their stamp.
    perform paddock.sandbox_stop(s.tenant_id, id) from paddock.scopes
    where tenant_id = s.tenant_id and subject = s.subject and memories and deleted_at is null;
    return true;
end
$$;
