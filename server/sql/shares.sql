-- Shares: previews and file links, which let somebody with no key reach one port or one file.
--
-- A share's secret is derived from its id by the server, and is stored nowhere. The server checks it, learns from
-- api.share_find whose key made the share, and then acts as that key. So all that binds the key binds the share.

-- The `is true` keeps the planner from using the index on expires_at, which is only for the sweep.
create function paddock.is_unexpired(expires_at timestamptz) returns boolean language sql stable return (expires_at > now()) is true;

create function paddock.may_share(c paddock.call) returns boolean language sql immutable
return c.actions @> '{share:write,sandbox:execute}';

create function paddock.show(h paddock.shares) returns jsonb language sql stable
return jsonb_build_object('id', (h).id, 'scope_id', (h).scope_id, 'key_id', (h).key_id,
                          'expires_at', paddock.rfc3339((h).expires_at), 'created_at', paddock.rfc3339((h).created_at))
    || case (h).kind when 'preview' then jsonb_build_object('port', (h).port, 'public', (h).public)
                     else jsonb_build_object('path', (h).path, 'method', (h).method, 'max_bytes', (h).max_bytes) end;

-- The server fills in a `url` that is not null. Only a key that could have made the share gets it.
create function paddock.show(c paddock.call, h paddock.shares) returns jsonb language sql stable
return paddock.show(h) || jsonb_build_object('url', case when paddock.may_share(c) and (h).owner_id is not distinct from
                                                              coalesce((c.key).owner_id, (h).owner_id) then '' end);

-- The scope of the share that a call names. A transfer through a link is a call of its maker, who must still be able to share.
create function paddock.share_scope(c paddock.call, route jsonb) returns uuid language plpgsql as $$
begin
    if route ->> 'action' = 'sandbox:execute' then
        perform paddock.require(c, 'share:write');
    end if;
    return (select scope_id from paddock.shares
            where tenant_id = c.tenant_id and id = c.id and kind = route ->> 'kind' and paddock.is_unexpired(expires_at));
end
$$;

-- The owner that a call named. One that named none acts as whoever is the primary at the time.
create function paddock.named_owner(c paddock.call) returns uuid language sql immutable
return coalesce((c.key).owner_id, (c.params ->> 'paddock_owner')::uuid);

create function paddock.share_add(c paddock.call, h paddock.shares) returns paddock.reply language plpgsql as $$
begin
    perform paddock.require(c, 'sandbox:execute', 'Sharing'), paddock.require_of_subject(c.tenant_id, (c.scope).subject, 'sandbox:execute');
    if (select count(*) from paddock.shares where tenant_id = c.tenant_id and scope_id = (c.scope).id and paddock.is_unexpired(expires_at)) >= 1000 then
        perform paddock.refuse('quota_exceeded', 'A scope has at most 1,000 previews and links. Delete some, or let them expire.');
    end if;
    h.id := overlay(gen_random_uuid()::text placing left(c.tenant_id::text, 4) from 1); -- see acting_lane in the server
    insert into paddock.shares (tenant_id, id, kind, scope_id, subject, key_id, owner_id, port, public, path, method, max_bytes, expires_at)
    values (c.tenant_id, h.id, h.kind, (c.scope).id, (c.scope).subject, (c.key).id, paddock.named_owner(c), h.port, h.public, h.path, h.method,
            h.max_bytes, least(now() + make_interval(secs => (c.body -> 'expires_seconds')::integer), (c.key).expires_at))
    returning * into h;
    perform paddock.emit(c.tenant_id, h.kind || '.created', h.scope_id, h.subject, paddock.show(h));
    return paddock.reply(201, paddock.show(c, h));
end
$$;

create function op.preview_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    h paddock.shares;
begin
    h.kind := 'preview';
    h.port := c.body -> 'port';
    h.public := c.body -> 'public';
    return paddock.share_add(c, h);
end
$$;

create function op.link_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    h paddock.shares;
begin
    h.kind := 'link';
    h.path := c.body ->> 'path';
    h.method := c.body ->> 'method';
    h.max_bytes := coalesce((c.body -> 'max_bytes')::bigint, case h.method when 'PUT' then 100 * 1024 * 1024 end);
    if h.path ~ '(^~|/\.?)$' then
        perform paddock.refuse('is_directory', 'The path names a folder, and a link is to one file. Add the file''s name.');
    elsif h.method = 'GET' and h.max_bytes is not null then
        perform paddock.refuse('invalid_request', '"max_bytes" limits an upload. Set "method" to "PUT", or leave it out.');
    end if;
    return paddock.share_add(c, h);
end
$$;

create function op.share_get(c paddock.call) returns paddock.reply language plpgsql stable as $$
begin
    return paddock.reply(200, (select paddock.show(c, h) from paddock.shares h where tenant_id = c.tenant_id and id = c.id));
end
$$;

create function paddock.share_list(c paddock.call, wanted text) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(c, h))::paddock.item from paddock.shares h
        where tenant_id = c.tenant_id and scope_id = (c.scope).id and kind = wanted and paddock.is_unexpired(expires_at)
          and seq < paddock.page_cursor(c.params)
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function op.preview_list(c paddock.call) returns paddock.reply language sql return paddock.share_list(c, 'preview');
create function op.link_list(c paddock.call) returns paddock.reply language sql return paddock.share_list(c, 'link');

-- A link's transfers are calls, which listen for changes of authority. A preview has a topic of its own.
create function op.share_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    h paddock.shares;
begin
    delete from paddock.shares where tenant_id = c.tenant_id and id = c.id and (c.scope).id is not null returning * into h;
    if not found then
        perform paddock.not_found('preview or link');
    end if;
    perform paddock.emit(c.tenant_id, h.kind || '.deleted', h.scope_id, h.subject, paddock.show(h),
                         case h.kind when 'link' then 'auth:' || c.tenant_id else 'share:' || h.id end);
    return paddock.reply(204);
end
$$;

create function paddock.sweep_shares() returns void language plpgsql as $$
begin
    delete from paddock.shares where ctid = any (array(
        select ctid from paddock.shares where expires_at <= now() limit 1000 for update skip locked));
end
$$;

-- {key_hash, tenant_id, params} with which a server acts as this key and owner, or null if either has ended.
create function paddock.acting_as(tenant uuid, key uuid, owner uuid) returns jsonb language plpgsql stable as $$
declare
    key_hash text := (select encode(hash, 'hex') from paddock.keys where tenant_id = tenant and id = key);
    thread text := (select thread_id from paddock.owners where tenant_id = tenant and id = owner and retired_at is null);
begin
    if (paddock.call_identify(jsonb_build_object('key_hash', key_hash), null)).tenant_id is null or (thread is null) <> (owner is null) then
        return null;
    end if;
    return jsonb_build_object('key_hash', key_hash, 'tenant_id', tenant,
                              'params', jsonb_strip_nulls(jsonb_build_object('paddock_owner', owner, 'paddock_thread', thread)));
end
$$;

create function paddock.found_or_ended(found jsonb) returns jsonb language sql immutable
return jsonb_build_object('more', coalesce(found, '{"error": {"code": "not_found", "detail": "This link has expired, or was withdrawn. Ask for a new one."}}'));

-- The request is {id, kind}.
create function api.share_find(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    reply := paddock.found_or_ended((
        select paddock.acting_as(tenant_id, key_id, owner_id) || paddock.show(h)
               || jsonb_build_object('seconds_left', extract(epoch from expires_at - now()))
        from paddock.shares h where id = (request ->> 'id')::uuid and kind = request ->> 'kind' and paddock.is_unexpired(expires_at)
          and not paddock.awaits_erasure(tenant_id, scope_id)
          and (select 'share:write' = any (paddock.role_actions(k.tenant_id, k.role, k.subject is not null or k.scope_id is not null))
               from paddock.keys k where k.tenant_id = h.tenant_id and k.id = h.key_id)));
end
$$;

-- Ports -----------------------------------------------------------------------------------------------------

-- An admission for connections to ports. It locks the scope itself, because api.call does that only for audited calls.
-- The body lists the ports that are worth waiting for: those of services that are starting, with 0 for one that names no port.
create function op.port_admit(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    s paddock.scopes;
    admitted jsonb;
begin
    select * into s from paddock.scopes where tenant_id = c.tenant_id and id = (c.scope).id for no key update;
    if s.deleted_at is not null then
        perform paddock.refuse('scope_deleted', 'The scope was deleted. Make a new one for the thread.');
    end if;
    admitted := paddock.sandbox_admit(c.tenant, s, c.stamp);
    return paddock.reply(200, to_jsonb(array(
        select coalesce((spec -> 'port')::integer, 0) from paddock.services v
        where s.has_services and tenant_id = s.tenant_id and scope_id = s.id
          and failures < 3
          and (due_at is not null
               or (select started_at from paddock.commands where tenant_id = v.tenant_id and id = v.command_id)
                  > now() - make_interval(secs => case when spec ? 'port' then 60 else 10 end)))),
        admitted);
end
$$;
