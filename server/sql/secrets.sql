-- Secrets: credentials that the proxy adds to a sandbox's requests. The server seals a value before it comes here, and
-- opens it on its way to a worker.

create function paddock.secret_named(tenant uuid, whose text, wanted text) returns paddock.secrets language plpgsql stable as $$
begin
    return (select k from paddock.secrets k where tenant_id = tenant and subject = whose and name = wanted);
end
$$;

-- A subject's secret shadows the tenant's.
create function paddock.secret_for(s paddock.scopes, name text) returns paddock.secrets language sql stable
return coalesce(paddock.secret_named((s).tenant_id, (s).subject, name), paddock.secret_named((s).tenant_id, '', name));

-- `secrets` of a scope's policy, in the scope's order.
create function paddock.secrets_of(s paddock.scopes) returns jsonb[] language plpgsql stable as $$
begin
    if s.subject is not null and paddock.is_offboarded(s) then
        return '{}';
    end if;
    return array(
        select jsonb_strip_nulls(jsonb_build_object(
                   'name', k.name, 'subject', k.subject, 'sealed', k.sealed, 'hosts', k.hosts, 'header', k.header,
                   'format', k.format, 'basic_user', k.basic_user, 'env', k.env))
        from unnest(s.secrets) with ordinality as attached (name, place), paddock.secret_for(s, attached.name) as k
        where k.name is not null order by place);
end
$$;

-- Any key that may change a scope may detach its secrets. The order counts too, since the first for a header is used.
create function paddock.secrets_check(c paddock.call, old text[], s paddock.scopes) returns void language plpgsql as $$
begin
    if s.secrets <> array(select name from unnest(old) as name where name = any (s.secrets)) then
        perform paddock.require(c, 'secret:use', 'Attaching a secret');
        perform paddock.refuse('not_found', format('There is no secret "%s", of the tenant or of the scope''s subject.', name))
        from unnest(s.secrets) as name where name <> all (old) and (paddock.secret_for(s, name)).name is null;
    end if;
end
$$;

create function paddock.show(k paddock.secrets) returns jsonb language sql stable
return jsonb_build_object(
    'name', (k).name, 'subject', nullif((k).subject, ''), 'hosts', (k).hosts, 'header', (k).header, 'format', (k).format,
    'basic_user', (k).basic_user, 'env', (k).env, 'metadata', (k).metadata, 'version', (k).version,
    'created_at', paddock.rfc3339((k).created_at),
    'updated_at', paddock.rfc3339((k).updated_at), 'last_used_at', paddock.rfc3339((k).last_used_at));

-- Whose secret the call changes: a subject's, or the tenant's ('').
create function paddock.secret_holder(c paddock.call, whose text) returns text language plpgsql as $$
begin
    if (c.key).scope_id is not null then
        perform paddock.refuse('forbidden', 'A key bound to a scope cannot change secrets, which other scopes use.');
    elsif whose is null then
        perform paddock.require(c, 'tenant:write', 'Without "subject" the secret is the whole tenant''s, and changing it');
    elsif whose <> (c.key).subject then
        perform paddock.not_found('subject');
    end if;
    return coalesce(whose, '');
end
$$;

-- Raises the tenant's policy revision rather than each sandbox's, so that a sandbox which starts at this moment is not missed.
create function paddock.secret_announce(k paddock.secrets, type text) returns void language plpgsql as $$
begin
    update paddock.tenants set policy_revision = policy_revision + 1 where id = k.tenant_id;
    perform paddock.poke(worker_id)
    from (select distinct worker_id from paddock.sandboxes_live(k.tenant_id) as b where paddock.lists_secret(b, k.name, k.subject)) as w;
    perform paddock.emit(k.tenant_id, type, null, nullif(k.subject, ''), paddock.show(k));
end
$$;

create function paddock.names_secret(s paddock.scopes, name text) returns boolean language sql stable
return name = any ((s).secrets) or (s).headers @> jsonb_build_array(jsonb_build_object('secret', name));

create function paddock.lists_secret(b paddock.sandboxes, name text, whose text) returns boolean language plpgsql stable as $$
begin
    return (select paddock.names_secret(s, name) and whose in ('', coalesce(subject, '')) from paddock.scopes s
            where tenant_id = b.tenant_id and id = b.scope_id);
end
$$;

create function op.secret_put(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    whose text := paddock.secret_holder(c, c.body ->> 'subject');
    k paddock.secrets;
begin
    perform paddock.meet_subject(c.tenant_id, nullif(whose, '')), paddock.take_turn(c.tenant_id, 'secrets');
    insert into paddock.secrets as old (tenant_id, subject, name, sealed, hosts, header, format, basic_user, env, metadata)
    values (c.tenant_id, whose, c.params ->> 'name', c.body ->> 'sealed', paddock.texts(c.body -> 'hosts'), c.body ->> 'header',
            coalesce(c.body ->> 'format', case when not c.body ? 'basic_user' then 'Bearer {value}' end),
            c.body ->> 'basic_user', c.body ->> 'env', coalesce(c.body -> 'metadata', '{}'))
    on conflict (tenant_id, subject, name) do update
    set (sealed, hosts, header, format, basic_user, env, metadata, version, updated_at)
        = (excluded.sealed, excluded.hosts, excluded.header, excluded.format, excluded.basic_user, excluded.env, excluded.metadata,
           old.version + 1, now())
    returning * into k;
    if (select count(*) from paddock.secrets where tenant_id = c.tenant_id and subject = whose) > 500 then
        perform paddock.refuse('quota_exceeded', 'A tenant, and each subject, has at most 500 secrets. Remove one.');
    end if;
    perform paddock.secret_announce(k, 'secret.updated');
    return paddock.reply(200, paddock.show(k));
end
$$;

create function op.secret_get(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    k paddock.secrets := paddock.secret_named(c.tenant_id, coalesce(c.params ->> 'subject', ''), c.params ->> 'name');
begin
    if k.name is null or k.subject <> '' and c.bound and k.subject is distinct from (c.key).subject then
        perform paddock.not_found('secret');
    end if;
    return paddock.reply(200, paddock.show(k));
end
$$;

create function op.secret_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    whose text := paddock.secret_holder(c, c.params ->> 'subject');
    k paddock.secrets;
begin
    delete from paddock.secrets where tenant_id = c.tenant_id and subject = whose and name = c.params ->> 'name' returning * into k;
    if not found then
        perform paddock.not_found('secret');
    end if;
    perform paddock.secret_announce(k, 'secret.deleted');
    return paddock.reply(204);
end
$$;

-- With a subject, or for a bound key, that subject's and the tenant's.
create function op.secret_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    whose text := coalesce(c.only_subject, case when c.bound then '' end);
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(k))::paddock.item from paddock.secrets k
        where tenant_id = c.tenant_id and seq < paddock.page_cursor(c.params) and (whose is null or subject in ('', whose))
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

-- Notes a use, at most once a minute. It waits for nobody who is changing the secret.
create function paddock.secret_note_use(k paddock.secrets) returns void language plpgsql as $$
begin
    if coalesce(k.last_used_at < now() - interval '1 minute', true) then
        update paddock.secrets set last_used_at = now() where ctid = any (array(
            select ctid from paddock.secrets where tenant_id = k.tenant_id and subject = k.subject and name = k.name
            for no key update skip locked));
    end if;
end
$$;

create function paddock.secrets_erase(tenant uuid, whose text) returns void language plpgsql as $$
begin
    delete from paddock.secrets where tenant_id = tenant and subject = whose;
    update paddock.tenants set policy_revision = policy_revision + 1 where id = tenant and found;
end
$$;
