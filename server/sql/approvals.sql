-- Approvals: questions to a person about a destination. Whoever changes one holds its scope's row.

create function paddock.show(a paddock.approvals, s paddock.scopes) returns jsonb language plpgsql stable as $$
declare
    shown text;
begin
    select left(command, 4096) into shown from paddock.commands where tenant_id = a.tenant_id and id = a.command_id;
    return jsonb_build_object(
        'id', a.id, 'scope_id', a.scope_id, 'thread_id', s.thread_id, 'subject', a.subject, 'command_id', a.command_id,
        'command', shown, 'host', a.host, 'port', a.port,
        'state', case when a.state = 'pending' and a.expires_at <= now() then 'expired' else a.state end,
        'decision', a.decision, 'decided_by', a.decided_by, 'decided_at', paddock.rfc3339(a.decided_at),
        'reason', a.reason, 'temporary_seconds', coalesce(a.temporary_seconds, (s.network -> 'temporary_seconds')::integer),
        'held_until', paddock.rfc3339(a.held_until), 'created_at', paddock.rfc3339(a.created_at),
        'expires_at', paddock.rfc3339(a.expires_at));
end
$$;

create function paddock.show(a paddock.approvals) returns jsonb
language plpgsql stable set plan_cache_mode = force_generic_plan as $$
begin
    return (select paddock.show(a, s) from paddock.scopes s where s.tenant_id = a.tenant_id and s.id = a.scope_id);
end
$$;

-- Shows the approval in a running command's record and stream.
create function paddock.approval_tell(a paddock.approvals, command_id uuid) returns void language plpgsql as $$
declare
    shown bytea := convert_to(paddock.show(a)::text, 'UTF8');
    event integer;
begin
    update paddock.commands
    set last_event = last_event + 1, output_at = now(), stored_output = stored_output + paddock.output_cost(shown),
        approvals = case when a.id = any (approvals) then approvals else approvals || a.id end
    where tenant_id = a.tenant_id and id = command_id and finished_at is null returning last_event into event;
    if found then
        insert into paddock.command_events values (a.tenant_id, command_id, event, 'approval', shown);
        perform paddock.output_count(a.tenant_id, paddock.output_cost(shown), 0), paddock.effect('command:' || command_id);
    end if;
end
$$;

create function paddock.approval_announce(a paddock.approvals) returns void language plpgsql as $$
begin
    perform paddock.approval_tell(a, id) from paddock.commands
    where tenant_id = a.tenant_id and scope_id = a.scope_id and state = 'running'
      and (id = a.command_id or a.id = any (approvals));
    perform paddock.emit(a.tenant_id, 'approval.' || replace(a.state, 'pending', 'created'), a.scope_id, a.subject,
                         paddock.show(a) - 'command', 'approvals:' || a.tenant_id);
    perform paddock.policy_changed(a.tenant_id, a.scope_id);
end
$$;

-- Ends a pending approval with no decision.
create function paddock.approval_lapse(a paddock.approvals, new_state text) returns void language plpgsql as $$
begin
    update paddock.approvals
    set state = new_state, temporary_seconds = (select (network -> 'temporary_seconds')::integer from paddock.scopes
                                                where tenant_id = a.tenant_id and id = a.scope_id)
    where tenant_id = a.tenant_id and id = a.id and state is not distinct from 'pending'
    returning * into a;
    if found then
        perform paddock.approval_announce(a);
    end if;
end
$$;

-- What rules and grants say of a destination: 'allowed', a reason to refuse, or null if a person must be asked.
create function paddock.judge(policy jsonb, host text, port integer) returns text language sql immutable
return case when paddock.rules_deny(paddock.rule_set(policy -> 'deny'), host, port) then 'denied_by_rule'
            when policy ->> 'mode' = 'none' then 'not_allowed'
            when paddock.rules_allow(paddock.rule_set(policy -> 'allow'), host, port)
                 or policy -> 'grants' @> jsonb_build_array(jsonb_build_object('host', host, 'port', port)) then 'allowed'
            when policy ->> 'approval' = 'deny' or policy ->> 'mode' = 'open' then 'not_allowed' end;

-- A scope has at most 32 approvals pending, and raises at most 200 in ten minutes.
create function paddock.approvals_flooded(s paddock.scopes) returns boolean language sql
return (select count(*) from paddock.approvals
        where tenant_id = (s).tenant_id and scope_id = (s).id and state = 'pending') >= 32
    or coalesce((select created_at from paddock.approvals where tenant_id = (s).tenant_id and scope_id = (s).id
                 order by seq desc offset 199 limit 1) > now() - interval '10 minutes', false);

-- Finds or raises the approval for a destination that nothing allows. `reason` is null while it is pending.
create function paddock.approval_raise(s paddock.scopes, m paddock.commands, to_host text, to_port integer,
                                       interactive boolean, out a paddock.approvals, out reason text)
language plpgsql as $$
declare
    hold timestamptz := now() + make_interval(secs => (s.network -> 'hold_seconds')::integer);
begin
    perform paddock.approval_lapse(p, 'expired') from paddock.approvals p
    where tenant_id = s.tenant_id and scope_id = s.id and state = 'pending' and expires_at <= now();
    -- A refusal that nobody was asked about must not keep a person from being asked.
    select * into a from (select * from paddock.approvals where tenant_id = s.tenant_id and scope_id = s.id
                          order by seq desc limit 2000) as recent
    where host = to_host and port = to_port
      and (state = 'pending' and interactive or decision = 'deny' and decided_at > now() - interval '30 seconds'
                                                and (decided_key_id is not null or not interactive))
    order by seq desc limit 1;
    if found then
        reason := case when a.state = 'pending' then null when interactive then 'recently_denied' else 'not_interactive' end;
        if a.state = 'pending' and a.held_until < hold - interval '1 second' then
            update paddock.approvals set held_until = hold where tenant_id = a.tenant_id and id = a.id returning * into a;
            perform paddock.effect('approvals:' || a.tenant_id);
        end if;
        if not a.id = any (m.approvals) then
            perform paddock.approval_tell(a, m.id);
        end if;
    elsif paddock.approvals_flooded(s) then
        reason := 'too_many_approvals';
    else
        reason := case when not interactive then 'not_interactive' end;
        insert into paddock.approvals (tenant_id, scope_id, subject, command_id, host, port, held_until, state, decision,
                                       decided_by, decided_at, reason, temporary_seconds)
        select s.tenant_id, s.id, s.subject, m.id, to_host, to_port, v.*
        from (values (hold, 'pending', null, null, null, null, null),
                     (now(), 'decided', 'deny', 'policy', now(), 'The command may not prompt.',
                      (s.network -> 'temporary_seconds')::integer)) as v
        where (v.column2 = 'pending') = interactive returning * into a;
        perform paddock.approval_announce(a);
    end if;
end
$$;

create function op.approval_get(c paddock.call) returns paddock.reply language plpgsql stable as $$
declare
    a paddock.approvals;
begin
    select * into a from paddock.approvals where tenant_id = c.tenant_id and id = c.id;
    return paddock.reply(200, paddock.show(a, c.scope));
end
$$;

create function op.approval_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    page paddock.reply := paddock.page(c.params, array(
        select (seq, paddock.show(a))::paddock.item from paddock.approvals a
        where tenant_id = c.tenant_id and seq < paddock.page_cursor(c.params)
          and (c.only_scope is null or scope_id = c.only_scope) and (c.only_subject is null or subject = c.only_subject)
          and (c.params ->> 'state' is null or state = c.params ->> 'state')
          and (subject is null or not paddock.awaits_erasure(tenant_id, scope_id))
        order by seq desc limit paddock.page_size(c.params) + 1));
begin
    page.more := jsonb_build_object('etag', left(encode(sha256(convert_to(page.body::text, 'UTF8')), 'hex'), 32));
    return page;
end
$$;

create function op.approval_decide(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    a paddock.approvals;
    g paddock.grants;
begin
    select * into a from paddock.approvals where tenant_id = c.tenant_id and id = c.id;
    if (c.body ->> 'scope_id')::uuid <> a.scope_id then
        perform paddock.refuse('approval_stale', 'The approval belongs to another scope than the one named.');
    elsif (c.scope).deleted_at is not null then
        perform paddock.refuse('approval_stale', 'The approval''s scope was deleted.');
    elsif a.decision <> c.body ->> 'decision' then
        perform paddock.refuse('already_decided', format('The approval was already decided: %s.', a.decision));
    elsif a.decision is null and (a.state <> 'pending' or a.expires_at <= clock_timestamp()) then
        perform paddock.refuse('approval_stale', 'The approval has expired. Run the command again to raise another.');
    elsif a.decision is null then
        update paddock.approvals
        set state = 'decided', decision = c.body ->> 'decision', reason = c.body ->> 'reason', decided_at = now(),
            decided_key_id = (c.key).id, decided_by = coalesce((c.key).name, (c.key).subject, (c.key).id::text),
            temporary_seconds = ((c.scope).network -> 'temporary_seconds')::integer
        where tenant_id = c.tenant_id and id = c.id returning * into a;
        perform paddock.approval_announce(a);
        if a.decision <> 'deny' then
            insert into paddock.grants (tenant_id, scope_id, approval_id, host, port, expires_at)
            values (a.tenant_id, a.scope_id, a.id, a.host, a.port, case when a.decision = 'allow_temporary' then
                    now() + make_interval(secs => a.temporary_seconds) end)
            returning * into g;
            perform paddock.emit(a.tenant_id, 'grant.created', a.scope_id, a.subject, paddock.show(g));
        end if;
    end if;
    -- The policy goes with the poke, so that the held connection need not wait for a sync.
    return paddock.reply(200, paddock.show(a, c.scope), jsonb_build_object(
        'reason', format('%s %s:%s', a.decision, a.host, a.port),
        'with_poke', (select paddock.policy(t, c.scope, b) from paddock.sandboxes b join paddock.tenants t on t.id = b.tenant_id
                      where b.tenant_id = c.tenant_id and b.scope_id = a.scope_id)));
end
$$;
