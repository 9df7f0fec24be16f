-- Owners: who may act in a scope.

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
        delete from paddock.shares where tenant_id = c.tenant_id and scope_id = o.scope_id and owner_id = owner;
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
