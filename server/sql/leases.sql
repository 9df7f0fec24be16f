-- Leases: who is using a scope's sandbox, which keeps it from being stopped as idle.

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
