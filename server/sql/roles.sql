-- The roles that a tenant defines.

create function paddock.role_records(tenant uuid) returns setof jsonb language sql stable
begin atomic
    select jsonb_build_object('name', name, 'allow', paddock.role_actions(tenant, name, false), 'deny', '[]'::jsonb, 'builtin', true)
    from unnest(paddock.builtin_roles()) as name
    union all
    select jsonb_build_object('name', name, 'allow', allow, 'deny', deny, 'builtin', false)
    from paddock.roles where tenant_id = tenant;
end;

create function op.role_list(c paddock.call) returns paddock.reply language sql stable
return paddock.reply(200, jsonb_build_object('items', array(select paddock.role_records(c.tenant_id)), 'next', null));

create function op.role_get(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    role jsonb := (select r from paddock.role_records(c.tenant_id) as r where r -> 'name' = c.params -> 'name');
begin
    if role is null then
        perform paddock.not_found('role');
    end if;
    return paddock.reply(200, role);
end
$$;

create function paddock.check_role_is_custom(name text) returns void language sql
return case when name = any (paddock.builtin_roles() || '{operator}') then
    paddock.refuse('conflict', format('The role %s is built in. Choose another name.', name)) end;

create function op.role_put(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    allowed text[] := paddock.texts(c.body -> 'allow');
    denied text[] := paddock.texts(c.body -> 'deny');
begin
    perform paddock.check_role_is_custom(c.params ->> 'name'), paddock.take_turn(c.tenant_id, 'roles');
    perform paddock.refuse('invalid_request', format('There is no action "%s". The actions are %s.', pattern,
                                                     (select string_agg(name, ', ' order by name) from paddock.actions)))
    from unnest(allowed || denied) as pattern
    where not exists (select from paddock.actions where paddock.names_action(array[pattern], name));
    perform paddock.refuse('invalid_request', format('Only the role admin has the action %s.', name))
    from paddock.actions where admin_only and name = any (allowed);
    insert into paddock.roles values (c.tenant_id, c.params ->> 'name', allowed, denied)
    on conflict (tenant_id, name) do update set allow = excluded.allow, deny = excluded.deny;
    if (select count(*) from paddock.roles where tenant_id = c.tenant_id) > 500 then
        perform paddock.refuse('quota_exceeded', 'A tenant has at most 500 custom roles. Remove one.');
    end if;
    perform paddock.emit(c.tenant_id, 'role.updated', null, null, (op.role_get(c)).body, 'auth:' || c.tenant_id);
    return op.role_get(c);
end
$$;

create function op.role_delete(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    perform paddock.check_role_is_custom(c.params ->> 'name');
    perform paddock.emit(c.tenant_id, 'role.deleted', null, null, (op.role_get(c)).body, 'auth:' || c.tenant_id);
    delete from paddock.roles where tenant_id = c.tenant_id and name = c.params ->> 'name';
    return paddock.reply(204);
end
$$;
