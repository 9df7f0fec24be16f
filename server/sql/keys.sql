-- API keys.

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
        elsif s.deleted_at is not null or paddock.is_offboarded(s) then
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
    -- meet_subject may have waited for this subject's offboarding to commit. If so, the caller's key is now revoked, and must not
    -- make a new one.
    if not exists (select from paddock.keys y where tenant_id = c.tenant_id and id = (c.key).id and not paddock.is_offboarded(y)) then
        perform paddock.refuse('unauthenticated', 'The key was revoked meanwhile.');
    end if;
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
    if not found or not paddock.sees(c.key, k.subject, k.scope_id) or paddock.is_offboarded(k) then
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
          and not paddock.is_offboarded(k)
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
    delete from paddock.shares where tenant_id = k.tenant_id and key_id = k.id;
    perform paddock.emit(c.tenant_id, 'key.revoked', k.scope_id, k.subject, paddock.show(k), 'auth:' || c.tenant_id);
    return paddock.reply(204);
end
$$;

create function paddock.add_operator_key(hash text) returns void language sql
begin atomic
    insert into paddock.operator_keys (hash) values (decode(add_operator_key.hash, 'hex')) on conflict do nothing;
end;
