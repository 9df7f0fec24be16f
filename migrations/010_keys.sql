-- Keys, roles, subjects and their skills.
set local role paddock_owner;

create function paddock.show(k paddock.keys) returns jsonb language sql stable
return jsonb_build_object('id', (k).id, 'role', (k).role, 'name', (k).name, 'subject', (k).subject,
    'scope_id', (k).scope_id, 'owner_id', (k).owner_id, 'expires_at', paddock.rfc3339((k).expires_at),
    'created_at', paddock.rfc3339((k).created_at));

create function op.whoami(c paddock.call) returns paddock.reply language sql stable
return paddock.reply(200, jsonb_build_object(
    'key_id', (c.key).id, 'name', (c.key).name, 'role', (c.key).role, 'tenant_id', (c.tenant).id, 'tenant', (c.tenant).name,
    'subject', (c.key).subject, 'scope_id', (c.key).scope_id, 'owner_id', (c.key).owner_id, 'actions', c.actions));

create function paddock.check_role(tenant uuid, role text) returns void language plpgsql as $$
begin
    if role <> all (paddock.builtin_roles()) and not exists (select from paddock.roles where tenant_id = tenant and name = role) then
        perform paddock.refuse('invalid_request', format('There is no role "%s". Use one of %s, or define it with PUT /v1/roles.',
                                                         role, array_to_string(paddock.builtin_roles(), ', ')));
    end if;
end
$$;

-- The bindings of a new key: those asked for, those that they imply, and the maker's own.
create function paddock.key_bindings(c paddock.call) returns paddock.keys language plpgsql as $$
declare
    k paddock.keys;
    s paddock.scopes;
    owner_scope uuid;
begin
    k.subject := coalesce(c.body ->> 'subject', (c.key).subject);
    k.scope_id := coalesce((c.body ->> 'scope_id')::uuid, (c.key).scope_id);
    k.owner_id := coalesce((c.body ->> 'owner_id')::uuid, (c.key).owner_id);
    if k.owner_id is not null then
        select scope_id into owner_scope from paddock.owners where tenant_id = c.tenant_id and id = k.owner_id and retired_at is null;
        if not found or owner_scope <> k.scope_id then
            perform paddock.not_found('owner');
        end if;
        k.scope_id := owner_scope;
    end if;
    if k.scope_id is not null then
        select * into s from paddock.scopes where tenant_id = c.tenant_id and id = k.scope_id;
        if not found or not paddock.sees(c.key, s.subject, s.id) or s.subject is distinct from coalesce(k.subject, s.subject) then
            perform paddock.not_found('scope');
        elsif s.deleted_at is not null then
            perform paddock.refuse('scope_deleted', 'The scope was deleted.');
        elsif s.shared then
            perform paddock.refuse('invalid_request', 'A key cannot be bound to the shared scope.');
        end if;
        k.subject := s.subject;
    end if;
    if not paddock.sees(c.key, k.subject, k.scope_id) or k.owner_id <> (c.key).owner_id then
        perform paddock.refuse('forbidden', 'A key cannot make one with other bindings than its own.');
    end if;
    return k;
end
$$;

-- An admin manages every key that it sees; anyone else, only bound keys no wider than their own.
create function paddock.key_within(c paddock.call, k paddock.keys) returns boolean language sql stable
return ((c.key).owner_id is null or (c.key).owner_id is not distinct from (k).owner_id)
   and ((c.key).role = 'admin' or num_nonnulls((k).subject, (k).scope_id) > 0
        and paddock.role_actions(c.tenant_id, (k).role, true) <@ c.actions);

create function op.key_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    k paddock.keys := paddock.key_bindings(c);
begin
    k.role := c.body ->> 'role';
    k.expires_at := coalesce((c.body ->> 'expires_at')::timestamptz, (c.key).expires_at);
    perform paddock.check_role(c.tenant_id, k.role);
    if not paddock.key_within(c, k) then
        perform paddock.refuse('forbidden', format(
            'A key of the role %s makes only keys that are bound to a subject or scope, and that may do no more than it.', (c.key).role));
    elsif k.expires_at > (c.key).expires_at then
        perform paddock.refuse('forbidden', 'A key cannot make one that outlives it. Give an earlier "expires_at", or none.');
    elsif k.expires_at <= now() then
        perform paddock.refuse('invalid_request', '"expires_at" is in the past.');
    end if;
    perform paddock.meet_subject(c.tenant_id, k.subject);
    insert into paddock.keys (tenant_id, hash, name, role, subject, scope_id, owner_id, expires_at)
    values (c.tenant_id, decode(c.params ->> 'new_key_hash', 'hex'), c.body ->> 'name', k.role, k.subject, k.scope_id,
            k.owner_id, k.expires_at) returning * into k;
    perform paddock.emit(c.tenant_id, 'key.created', k.scope_id, k.subject, paddock.show(k));
    return paddock.reply(201, paddock.show(k));
end
$$;

create function paddock.key_of(c paddock.call) returns paddock.keys language plpgsql as $$
declare
    k paddock.keys;
begin
    select * into k from paddock.keys where tenant_id = c.tenant_id and id = c.id;
    if not found or not paddock.sees(c.key, k.subject, k.scope_id) then
        perform paddock.not_found('key');
    end if;
    return k;
end
$$;

create function op.key_get(c paddock.call) returns paddock.reply language sql
return paddock.reply(200, paddock.show(paddock.key_of(c)));

create function op.key_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(k))::paddock.item from paddock.keys k
        where tenant_id = c.tenant_id and seq < paddock.page_cursor(c.params) and (expires_at is null or expires_at > now())
          and (c.only_scope is null or scope_id = c.only_scope) and (c.only_subject is null or subject = c.only_subject)
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function op.key_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    k paddock.keys := paddock.key_of(c);
begin
    if k.id <> (c.key).id and not paddock.key_within(c, k) then
        perform paddock.refuse('forbidden', 'A key revokes only itself and keys that it could have made. Ask an admin.');
    end if;
    delete from paddock.keys where tenant_id = k.tenant_id and id = k.id;
    perform paddock.emit(c.tenant_id, 'key.revoked', k.scope_id, k.subject, paddock.show(k), 'auth:' || c.tenant_id);
    return paddock.reply(204);
end
$$;

-- Roles -----------------------------------------------------------------------------------------------------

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

-- Subjects --------------------------------------------------------------------------------------------------

create function paddock.show(u paddock.subjects) returns jsonb language sql stable
return jsonb_build_object('name', (u).name, 'role', (u).role, 'created_at', paddock.rfc3339((u).created_at));

create function op.subject_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(u))::paddock.item from paddock.subjects u
        where tenant_id = c.tenant_id and seq < paddock.page_cursor(c.params)
          and (c.only_subject is null or name = c.only_subject) and (not c.bound or name = (c.key).subject)
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function op.subject_get(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    subject jsonb := (op.subject_list(c)).body #> '{items,0}';
begin
    if subject is null then
        perform paddock.not_found('subject');
    end if;
    return paddock.reply(200, subject);
end
$$;

create function op.subject_put(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    u paddock.subjects;
begin
    if c.body ->> 'role' is not null then
        perform paddock.check_role(c.tenant_id, c.body ->> 'role');
    end if;
    insert into paddock.subjects (tenant_id, name, role) values (c.tenant_id, c.params ->> 'subject', c.body ->> 'role')
    on conflict (tenant_id, name) do update set role = excluded.role returning * into u;
    perform paddock.emit(c.tenant_id, 'subject.updated', null, u.name, paddock.show(u), 'auth:' || c.tenant_id);
    return paddock.reply(200, paddock.show(u));
end
$$;

-- Access ends here. The workers remove the disks, and the sweeper erases what the scopes recorded.
create function op.subject_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    whose text := c.params ->> 'subject';
    freed bigint;
begin
    delete from paddock.subjects where tenant_id = c.tenant_id and name = whose;
    if not found then
        perform paddock.not_found('subject');
    end if;
    delete from paddock.keys where tenant_id = c.tenant_id and subject = whose;
    perform paddock.scope_delete(s) from paddock.scopes s where tenant_id = c.tenant_id and subject = whose and deleted_at is null;
    update paddock.scopes set erasing = true, metadata = '{}' where tenant_id = c.tenant_id and subject = whose;
    with skills as (delete from paddock.skills where tenant_id = c.tenant_id and subject = whose returning size::bigint),
         memories as (update paddock.memories set subject = null where tenant_id = c.tenant_id and subject = whose
                      returning size_mb::bigint * 1048576)
    select coalesce(sum(size), 0) into freed from (table skills union all table memories) as stored;
    perform paddock.charge(c.tenant_id, 0, -freed), paddock.snapshots_forget_subject(c.tenant_id, whose),
            paddock.emit(c.tenant_id, 'subject.deleted', null, whose, jsonb_build_object('name', whose), 'auth:' || c.tenant_id);
    return paddock.reply(204);
end
$$;
