-- What E2B's clients need beyond a scope: tokens that last, and ports that have a host with no preview.

-- Stores a key's access token for a sandbox. If the key already has one, that is kept and returned, since URLs may have been
-- signed with it. The call that made the sandbox also gives its ports' settings: `public` and `host_mask`, or `like`, a
-- scope to copy them from.
create function op.e2b_access_put(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    a paddock.e2b_access;
begin
    perform from paddock.scopes where tenant_id = c.tenant_id and id = (c.scope).id and deleted_at is null for no key update;
    if not found then
        perform paddock.not_found('scope');
    end if;
    select * into a from paddock.e2b_access where tenant_id = c.tenant_id and scope_id = (c.params ->> 'like')::uuid
    order by not public, host_mask is null limit 1;
    insert into paddock.e2b_access (tenant_id, scope_id, key_id, owner_id, sealed, public, host_mask)
    values (c.tenant_id, (c.scope).id, (c.key).id, (c.scope).primary_owner_id, c.params ->> 'sealed',
            coalesce(a.public, c.params @> '{"public": true}'), coalesce(a.host_mask, c.params ->> 'host_mask'))
    on conflict (tenant_id, scope_id, key_id) do update
    set owner_id = excluded.owner_id, sealed = case when e2b_access.owner_id = excluded.owner_id and not c.params ? 'replace'
                                                    then e2b_access.sealed else excluded.sealed end
    returning * into a;
    delete from paddock.e2b_access where tenant_id = a.tenant_id and scope_id = a.scope_id and not public and host_mask is null
        and seq = any (array(select seq from paddock.e2b_access where tenant_id = a.tenant_id and scope_id = a.scope_id
                             order by seq + 0 desc offset 16));
    return paddock.reply(200, jsonb_build_object('sealed', a.sealed));
end
$$;

-- What api.share_find gives, for the ports of the sandbox `scope`: as `acting`, which is from a traffic token, or else as
-- the key that made them public.
create function api.e2b_ports_find(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    scope uuid := request ->> 'scope';
    a paddock.e2b_access;
    acting jsonb;
begin
    select * into a from paddock.e2b_access where scope_id = scope order by not public, host_mask is null limit 1;
    if found and request ? 'acting' then
        acting := paddock.acting_as(a.tenant_id, (select id from paddock.keys where hash = decode(request #>> '{acting,key_hash}', 'hex')),
                                    (request #>> '{acting,paddock_owner}')::uuid);
    elsif a.public and (select public_ports from paddock.tenants where id = a.tenant_id) then
        acting := paddock.acting_as(a.tenant_id, a.key_id, a.owner_id);
    end if;
    reply := paddock.found_or_ended(case
        when a.tenant_id is null or paddock.awaits_erasure(a.tenant_id, scope) then null
        when acting is null then jsonb_build_object('error', jsonb_build_object('code', 'forbidden', 'detail',
            'Send the sandbox''s traffic access token in the header E2B-Traffic-Access-Token. For a browser, make a preview, '
            'or have an admin turn on the tenant''s public_ports.'))
        else acting || jsonb_build_object('scope_id', scope, 'host_mask', a.host_mask) end);
end
$$;

-- A signed URL may name no sandbox, so the server tries each token: {tokens, next}, newest first, from `before`.
create function api.e2b_access_list(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    page constant integer := 200;
begin
    if request ? 'scope' then
        reply := jsonb_build_object('more', jsonb_build_object('tokens', array(
            select sealed from paddock.e2b_access where scope_id = (request ->> 'scope')::uuid)));
        return;
    end if;
    select jsonb_build_object('more', jsonb_build_object('tokens', coalesce(jsonb_agg(sealed), '[]'),
                                                         'next', case when count(*) = page then min(seq) end))
    into reply from (select seq, sealed from paddock.e2b_access
                     where seq < coalesce((request ->> 'before')::bigint, 9223372036854775807) order by seq desc limit page) as tokens;
end
$$;
