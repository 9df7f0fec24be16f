-- Pausing and resuming a scope: by a call, at the end of its time to live, and when it is used.

-- The answer names the generation of the sandbox that must end or fall asleep.
create function paddock.scope_pause(s paddock.scopes, keep_processes boolean) returns paddock.reply language plpgsql as $$
begin
    update paddock.scopes set paused = true, expires_at = null, revision = revision + 1
    where tenant_id = s.tenant_id and id = s.id returning * into s;
    perform paddock.scope_announce(s, 'scope.updated');
    return case when keep_processes then paddock.sandbox_pause(s) else paddock.scope_stop(s) end;
end
$$;

create function op.scope_pause(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    if (c.scope).paused then
        perform paddock.refuse('scope_paused', 'The scope is paused already.');
    end if;
    return paddock.scope_pause(c.scope, c.body @> '{"keep_processes": true}');
end
$$;

create function paddock.scope_expire(s paddock.scopes) returns void language plpgsql as $$
begin
    if s.on_expiry = 'delete' then
        perform paddock.scope_delete(s);
    else
        perform paddock.scope_pause(s, s.on_expiry = 'freeze');
    end if;
end
$$;

-- A paused scope's time to live starts afresh. That of any other can only grow.
create function paddock.scope_resume(t paddock.tenants, s paddock.scopes, seconds integer) returns paddock.scopes
language plpgsql as $$
declare
    ends timestamptz := case when s.ttl_seconds is not null then now() + make_interval(secs => seconds) end;
begin
    if s.paused then
        perform paddock.sandbox_resume(t, s);
    end if;
    if s.paused or ends > s.expires_at then
        update paddock.scopes set paused = false, expires_at = ends, revision = revision + 1
        where tenant_id = s.tenant_id and id = s.id returning * into s;
        perform paddock.scope_announce(s, 'scope.updated');
    end if;
    return s;
end
$$;

create function op.scope_resume(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.reply(200, paddock.show(paddock.scope_resume(c.tenant, c.scope,
        coalesce((c.body ->> 'ttl_seconds')::integer, case when (c.scope).paused then (c.scope).ttl_seconds end))));
end
$$;

-- For a call that needs a paused scope's sandbox. Not every such call has locked the scope, or passed the gate.
create function paddock.scope_resume_for_use(t paddock.tenants, s paddock.scopes) returns paddock.scopes language plpgsql as $$
declare
    least_seconds constant integer := 300;
begin
    if s.auto_resume then
        select * into s from paddock.scopes where tenant_id = s.tenant_id and id = s.id for no key update;
    end if;
    if s.deleted_at is not null then
        perform paddock.refuse('scope_deleted', 'The scope was deleted. Make a new one for the thread.');
    elsif not s.paused then
        return s;
    elsif not s.auto_resume then
        perform paddock.refuse('scope_paused', 'The scope is paused. Resume it first.');
    end if;
    perform paddock.refuse('cutover_in_progress', 'The tenant''s workspaces are being cut over. Try again shortly.')
    from paddock.locks where tenant_id = t.id and name = 'workspace-cutover' and expires_at > clock_timestamp();
    return paddock.scope_resume(t, s, greatest(s.ttl_seconds, least_seconds));
end
$$;
