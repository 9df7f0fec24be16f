-- Templates, as clients see them. template_jobs.sql has how they are made and fetched, and template_scopes.sql how a scope
-- starts from one. A row is one version. Until it has its number it is only an order, which nobody sees but its caller.

-- Whether every worker that could be given a scope of it has its files already.
create function paddock.template_is_fetched(t paddock.templates) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return t.tree_id is null or t.wanted_at is not null and coalesce((
        select bool_and(t.tree_id = any (bases)) from paddock.workers w
        where paddock.takes_scopes(w) and (select digest from paddock.images where id = t.image_id) = any (images)), false);
end
$$;

create function paddock.show(c paddock.call, t paddock.templates) returns jsonb
language plpgsql stable set plan_cache_mode = force_generic_plan as $$
begin
    return jsonb_build_object(
        'id', t.id, 'name', t.name, 'version', t.version, 'subject', nullif(t.subject, ''),
        'private', t.private, 'expires_at', paddock.rfc3339(t.expires_at),
        'from_scope', case when paddock.sees(c.key, t.subject, t.scope_id) then t.scope_id end,
        'image', paddock.image_reference(t.image_id), 'profile', t.profile, 'sudo', t.sudo, 'limits', t.limits,
        'network', paddock.show_network(t.network),
        'variables', array(select jsonb_object_keys(t.env) order by 1),
        'services', array(select name from paddock.template_services where tenant_id = t.tenant_id and template_id = t.id order by seq),
        'size_bytes', t.size_bytes, 'fetched', paddock.template_is_fetched(t), 'created_at', paddock.rfc3339(t.created_at));
end
$$;

create function paddock.template_reference(t paddock.templates) returns jsonb language sql immutable
return jsonb_build_object('id', (t).id, 'name', (t).name, 'version', (t).version);

create function paddock.template_announce(t paddock.templates, type text, data jsonb default '{}') returns void language sql
return paddock.emit((t).tenant_id, type, null, nullif((t).subject, ''), paddock.template_reference(t) || data, 'template:' || (t).id);

-- Finds an id, a name's newest version, or name@version, among the tenant's own templates and this subject's. A name that
-- the subject has hides every version of the tenant's. The subject '' is the tenant.
create function paddock.template_find(tenant uuid, whose text, wanted text) returns paddock.templates language plpgsql stable as $$
declare
    its_name text := split_part(wanted, '@', 1);
    its_version integer := nullif(split_part(wanted, '@', 2), '');
    t paddock.templates;
begin
    if wanted ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' then
        select * into t from paddock.templates where tenant_id = tenant and id = wanted::uuid;
        return case when t.version is not null and t.subject in ('', coalesce(whose, t.subject)) then t end;
    end if;
    whose := coalesce((select subject from paddock.templates
                       where tenant_id = tenant and subject = whose and name = its_name and version is not null limit 1), '');
    select * into t from paddock.templates where tenant_id = tenant and subject = whose and name = its_name
        and version between coalesce(its_version, 1) and coalesce(its_version, 2147483647) order by version desc limit 1;
    return t;
end
$$;

create function paddock.sees(key paddock.keys, t paddock.templates) returns boolean language sql immutable
return (t).subject = '' and not (t).private or paddock.sees(key, (t).subject, (t).scope_id);

create function paddock.template_of(c paddock.call) returns paddock.templates language plpgsql as $$
declare
    t paddock.templates := paddock.template_find(c.tenant_id, c.only_subject, c.params ->> 'template');
begin
    if t.id is null or not paddock.sees(c.key, t) then
        perform paddock.not_found('template');
    end if;
    return t;
end
$$;

-- With `waiting`, it is the server that asks, for the call that ordered it.
create function op.template_get(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    t paddock.templates;
begin
    if not c.params ? 'waiting' then
        return paddock.reply(200, paddock.show(c, paddock.template_of(c)));
    end if;
    select * into t from paddock.templates where tenant_id = c.tenant_id and id = (c.params ->> 'template')::uuid;
    if not found or not paddock.sees(c.key, t) then
        perform paddock.not_found('template');
    elsif t.error is not null then
        perform paddock.refuse(t.error ->> 'code', t.error ->> 'detail');
    elsif t.awaited_until is not null then
        update paddock.templates set awaited_until = null where tenant_id = t.tenant_id and id = t.id;
    end if;
    return paddock.reply(200, paddock.show(c, t));
end
$$;

-- A subject's list has all that it can use: the tenant's too.
create function op.template_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    usable boolean := c.params @> '{"usable": true}';
    wanted text := c.params ->> 'name';
    source uuid := c.params ->> 'from_scope';
    privacy boolean := c.params ->> 'private';
begin
    if c.only_subject is null and not usable then
        return paddock.page(c.params, array(
            select (seq, paddock.show(c, t))::paddock.item from paddock.templates t
            where tenant_id = c.tenant_id and seq < paddock.page_cursor(c.params) and version is not null
              and (wanted is null or name = wanted) and (not c.bound or paddock.sees(c.key, t))
              and (privacy is null or private = privacy) and (source is null or scope_id = source and paddock.sees(c.key, subject, scope_id))
            order by seq desc limit paddock.page_size(c.params) + 1));
    end if;
    -- This does not read other subjects' templates, which have no limit in sum.
    return paddock.page(c.params, array(
        select ((t).seq, paddock.show(c, t))::paddock.item from (
            select t from (select t from paddock.templates t where tenant_id = c.tenant_id and subject in ('', c.only_subject)
                               and (wanted is null or name = wanted) offset 0) as own
            where (t).seq < paddock.page_cursor(c.params) and (t).version is not null and (not c.bound or paddock.sees(c.key, t))
              and (privacy is null or (t).private = privacy)
              and (source is null or (t).scope_id = source and paddock.sees(c.key, (t).subject, (t).scope_id))
              and (not usable or (t).id = (paddock.template_find(c.tenant_id, c.only_subject, (t).name)).id)
            order by (t).seq desc limit paddock.page_size(c.params) + 1) as shown));
end
$$;

-- Making and deleting ----------------------------------------------------------------------------------------

create function paddock.require_template_rights(c paddock.call, whose text) returns void language plpgsql as $$
begin
    if (c.key).scope_id is not null then
        perform paddock.refuse('forbidden', 'A template is for many scopes, and this key is bound to one. Use another key.');
    elsif c.bound and whose = '' then
        perform paddock.refuse('forbidden', 'The template is the whole tenant''s, and this key is bound to a subject. Use another key.');
    end if;
end
$$;

create function paddock.require_template_room(tenant uuid, whose text) returns void language plpgsql as $$
declare
    most constant integer := case whose when '' then 1000 else 100 end;
    most_at_once constant integer := 16;
begin
    perform paddock.take_turn(tenant, 'templates');
    if (select count(*) from paddock.templates where tenant_id = tenant and subject = whose and error is null) >= most then
        perform paddock.refuse('quota_exceeded', format('A %s can keep %s versions of templates. Delete some first.',
                                                        case whose when '' then 'tenant' else 'subject' end, most));
    elsif (select count(*) from paddock.templates where version is null and error is null and tenant_id = tenant) >= most_at_once then
        perform paddock.refuse('rate_limited', format('A tenant can make %s templates at once. Try again shortly.', most_at_once));
    end if;
end
$$;

-- Enters the scope as if the path had named it.
create function paddock.template_source(c paddock.call) returns paddock.scopes language plpgsql as $$
begin
    c.params := c.params || jsonb_build_object('scope', c.body -> 'from_scope');
    c.scope := paddock.call_scope(c, '{"kind": "scope as \"from_scope\" names", "audit": true}');
    perform paddock.call_enter(c, '{"action": "sandbox:execute"}');
    perform paddock.require(c, 'sandbox:execute', 'Copying a scope''s files'), paddock.require_private(c, (c.scope).shared),
            paddock.require_template_rights(c, coalesce((c.scope).subject, ''));
    perform paddock.meet_subject(c.tenant_id, (c.scope).subject);
    if paddock.is_offboarded(c.scope) then
        perform paddock.refuse('scope_deleted', 'The scope''s subject was offboarded meanwhile.');
    end if;
    return c.scope;
end
$$;

create function op.template_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    s paddock.scopes := paddock.template_source(c);
    wider text := paddock.scope_widening(paddock.scope_defaults(c.tenant), s);
    variables jsonb := case when c.body @> '{"keep_env": true}' then s.env else '{}' end || coalesce(c.body -> 'env', '{}');
    t paddock.templates;
begin
    if c.body ->> 'name' ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' then
        perform paddock.refuse('invalid_request', 'A template''s "name" must not have the form of an id.');
    elsif octet_length(variables::text) > 1048576 then
        perform paddock.refuse('too_large', 'The template''s "env" is larger than 1 MiB once sealed. Put large values in files.');
    elsif not exists (select from paddock.usable_images(c.tenant_id) where id = s.image_id) then
        perform paddock.refuse('conflict', 'The scope has an image that this tenant can no longer use for new scopes.');
    elsif wider is not null then
        perform paddock.require(c, 'scope:widen', wider || ' is wider than the tenant''s defaults, so a template of this scope');
    end if;
    c.scope := s;
    t.checkpoint_id := (op.checkpoint_create(c)).body ->> 'id';
    perform paddock.checkpoints_prune(d, 3) from paddock.disks d where tenant_id = s.tenant_id and id = s.id;
    perform paddock.require_template_room(c.tenant_id, coalesce(s.subject, ''));
    -- A name means its newest version. A private version among public ones would hide the name from some keys, and give its
    -- files to scopes that asked for the public template.
    if exists (select from paddock.templates where tenant_id = c.tenant_id and subject = coalesce(s.subject, '')
                   and name = c.body ->> 'name' and error is null and private <> (c.body @> '{"private": true}')) then
        perform paddock.refuse('conflict', 'A template''s versions are all private or none is, and this one would differ. Use another name.');
    end if;
    insert into paddock.templates (tenant_id, subject, name, scope_id, image_id, profile, sudo, limits, network, may_widen, env,
                                   private, expires_at, checkpoint_id, worker_id)
    values (s.tenant_id, coalesce(s.subject, ''), c.body ->> 'name', s.id, s.image_id, s.profile, s.sudo, s.limits, s.network,
            'scope:widen' = any (c.actions), variables, c.body @> '{"private": true}',
            now() + make_interval(secs => (c.body -> 'ttl_seconds')::integer), t.checkpoint_id,
            (select worker_id from paddock.disks where tenant_id = s.tenant_id and id = s.id))
    returning * into t;
    insert into paddock.template_services
    select tenant_id, t.id, name, seq, spec, shown, env, interactive from paddock.services where tenant_id = s.tenant_id and scope_id = s.id;
    -- A scope that has never run has no files of its own.
    if exists (select from paddock.checkpoints where tenant_id = t.tenant_id and id = t.checkpoint_id and taken_at is not null
                   and coalesce(tree_id, base_tree, s.template_tree) is null) then
        t := paddock.template_finish(t, null, '{"size_bytes": 0, "entries": 0}');
    else
        perform paddock.poke(t.worker_id);
    end if;
    return paddock.reply(201, paddock.show(c, t), jsonb_build_object('reason', format('%s, from the scope %s', t.name, s.id)));
end
$$;

-- Scopes that started from it hold its tree for themselves.
create function paddock.template_remove(chosen paddock.templates) returns void language plpgsql as $$
declare
    t paddock.templates;
begin
    delete from paddock.templates where tenant_id = chosen.tenant_id and id = chosen.id returning * into t;
    perform paddock.tree_release(t.tenant_id, t.id), paddock.template_end_order(t), paddock.effect('template:' || chosen.id);
end
$$;

-- A name with no version stands for all of them.
create function op.template_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    named paddock.templates := paddock.template_of(c);
    t paddock.templates;
begin
    if c.params ? 'subject' and named.subject = '' then
        perform paddock.not_found('template of this subject');
    end if;
    perform paddock.require_template_rights(c, named.subject);
    for t in select * from paddock.templates where tenant_id = c.tenant_id and subject = named.subject and name = named.name
                 and version is not null and (id = named.id or name = c.params ->> 'template') order by version for update loop
        perform paddock.template_remove(t), paddock.template_announce(t, 'template.deleted');
    end loop;
    return paddock.reply(204);
end
$$;

create function paddock.templates_erase(tenant uuid, whose text) returns void language plpgsql as $$
begin
    perform paddock.template_remove(t) from paddock.templates t where tenant_id = tenant and subject = whose;
    delete from paddock.template_names where tenant_id = tenant and subject = whose;
end
$$;
