-- Grants: the access to a destination that an approval gave. Whoever changes one holds its scope's row.

create function paddock.show(g paddock.grants) returns jsonb language sql stable
return jsonb_build_object('id', (g).id, 'scope_id', (g).scope_id, 'approval_id', (g).approval_id, 'host', (g).host,
    'port', (g).port, 'method', (g).method, 'path', (g).path, 'once', (g).once,
    'created_at', paddock.rfc3339((g).created_at), 'expires_at', paddock.rfc3339((g).expires_at));

-- Live grants are a part of the scope's policy. Without a limit, one policy could outgrow the answer that brings a worker
-- every tenant's. A grant for a single request is never in a policy.
create function paddock.grants_check_room(s paddock.scopes) returns void language plpgsql as $$
begin
    if (select count(*) > 1000 or sum(octet_length(concat(path, case when method is not null then paddock.grant_secrets(g) end))) > 1024 * 1024
        from paddock.grants g
        where tenant_id = s.tenant_id and scope_id = s.id and ended_at is null and not once and coalesce(expires_at > now(), true))
    then
        perform paddock.refuse('quota_exceeded', 'A scope has at most 1,000 live grants, with 1 MiB of paths. Revoke some, or add a rule.');
    end if;
end
$$;

create function paddock.grant_end(g paddock.grants, why text) returns void language plpgsql as $$
begin
    update paddock.grants set ended_at = least(expires_at, now()), end_reason = why
    where tenant_id = g.tenant_id and id = g.id and ended_at is null;
    if found then
        perform paddock.emit(g.tenant_id, 'grant.ended', g.scope_id, subject, paddock.show(g) || jsonb_build_object('reason', why))
        from paddock.scopes where tenant_id = g.tenant_id and id = g.scope_id;
        perform paddock.policy_changed(g.tenant_id, g.scope_id);
    end if;
end
$$;

create function op.grant_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(g))::paddock.item from paddock.grants g
        where tenant_id = c.tenant_id and scope_id = (c.scope).id and seq < paddock.page_cursor(c.params)
          and ended_at is null and (expires_at is null or expires_at > now())
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function op.grant_delete(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    perform paddock.grant_end(g, 'revoked') from paddock.grants g where tenant_id = c.tenant_id and id = c.id;
    return paddock.reply(204);
end
$$;
