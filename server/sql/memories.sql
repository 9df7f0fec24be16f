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
