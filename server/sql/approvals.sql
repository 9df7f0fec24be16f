-- Approvals: questions to a person about a destination, or about a request to one. Whoever changes one holds its scope's row.

-- A command as an approval names it. The id came from a sandbox, so it counts only in that sandbox's scope.
create function paddock.approval_command(a paddock.approvals, command_id uuid) returns jsonb
language plpgsql stable set plan_cache_mode = force_generic_plan as $$
declare
    named record;
begin
    select id, left(command, 4096) as command into named from paddock.commands
    where tenant_id = a.tenant_id and id = command_id and scope_id is not distinct from a.scope_id;
    return jsonb_build_object('command_id', named.id, 'command', named.command);
end
$$;

-- For the audit log.
create function paddock.approval_target(a paddock.approvals) returns text language sql stable
return concat((a).method || ' ', (a).host, ':', (a).port, left((a).path, 1024));

create function paddock.approval_grant(a paddock.approvals) returns jsonb
language plpgsql stable set plan_cache_mode = force_generic_plan as $$
begin
    return (select jsonb_build_object(
                'id', id, 'state', coalesce(end_reason, case when expires_at <= now() then 'expired' else 'live' end),
                'ends_at', paddock.rfc3339(coalesce(ended_at, expires_at)))
            from paddock.grants where tenant_id = a.tenant_id and approval_id = a.id);
end
$$;

create function paddock.show(a paddock.approvals, s paddock.scopes) returns jsonb language plpgsql stable as $$
declare
    held boolean := a.state = 'pending' and least(a.held_until, a.expires_at) > now();
    others jsonb := '[]';
begin
    for i in 2 .. case when held then least(cardinality(a.waiting), 4) else 0 end loop
        others := others || paddock.approval_command(a, a.waiting[i]);
    end loop;
    return paddock.approval_command(a, case when a.waiting = '{}' then a.command_id else a.waiting[1] end) || jsonb_build_object(
        'id', a.id, 'scope_id', a.scope_id, 'thread_id', s.thread_id, 'subject', a.subject, 'host', a.host, 'port', a.port,
        'method', a.method, 'path', a.path, 'secrets', a.secrets,
        'state', case when a.state = 'pending' and a.expires_at <= now() then 'expired' else a.state end,
        'waiting', case when held then greatest(cardinality(a.waiting), 1) else 0 end, 'other_commands', others,
        'decision', a.decision, 'decided_by', a.decided_by, 'decided_at', paddock.rfc3339(a.decided_at),
        'decided_key_id', a.decided_key_id, 'decided_role', a.decided_role, 'by_rule', a.by_rule, 'on_behalf_of', a.on_behalf_of,
        'grant', case when a.decision <> 'deny' then paddock.approval_grant(a) end,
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
                         paddock.show(a) - case a.state when 'pending' then '{}' else '{command,other_commands}' end::text[],
                         'approvals:' || a.tenant_id);
    perform paddock.policy_changed(a.tenant_id, a.scope_id);
end
$$;

-- Ends a pending approval with no decision.
create function paddock.approval_lapse(a paddock.approvals, new_state text) returns void language plpgsql as $$
begin
    update paddock.approvals
    set state = new_state, held_until = least(held_until, now()),
        temporary_seconds = (select (network -> 'temporary_seconds')::integer from paddock.scopes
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
                 or jsonb_path_exists(policy, '$.grants[*] ? (@.host == $host && @.port == $port && !exists(@.method))',
                                      jsonb_build_object('host', host, 'port', port)) then 'allowed'
            when policy ->> 'approval' = 'deny' or policy ->> 'mode' = 'open' then 'not_allowed' end;

-- A scope has at most 32 approvals pending, and raises at most 200 in ten minutes.
create function paddock.approvals_flooded(s paddock.scopes) returns boolean language sql
return (select count(*) from paddock.approvals
        where tenant_id = (s).tenant_id and scope_id = (s).id and state = 'pending') >= 32
    or coalesce((select created_at from paddock.approvals where tenant_id = (s).tenant_id and scope_id = (s).id
                 order by seq desc offset 199 limit 1) > now() - interval '10 minutes', false);

-- Records who waits for a pending approval, and until when. It wakes no reader for less than a second's difference.
create function paddock.approval_hold(a paddock.approvals, commands uuid[], until timestamptz) returns paddock.approvals
language plpgsql as $$
begin
    if commands is distinct from a.waiting or (until > now()) <> (a.held_until > now())
       or until > now() and abs(extract(epoch from until - a.held_until)) > 1 then
        update paddock.approvals set waiting = commands, held_until = until
        where tenant_id = a.tenant_id and id = a.id and state is not distinct from 'pending';
        perform paddock.effect('approvals:' || a.tenant_id);
        a.waiting := commands;
        a.held_until := until;
    end if;
    return a;
end
$$;

-- A worker's list of all that it holds for a sandbox: [{approval_id, command_id, seconds_left}]. Only this changes an
-- approval without locking its scope's row, since a report that has locked commands must not wait for their scope.
create function paddock.report_holds(b paddock.sandboxes, holds jsonb) returns void language plpgsql as $$
declare
    a paddock.approvals;
    held record;
begin
    for a in select * from paddock.approvals
             where tenant_id = b.tenant_id and scope_id = b.scope_id and state = 'pending' for no key update
    loop
        select array_agg(command_id order by ordinality) as commands, now() + make_interval(secs => max(seconds_left)) as until
        into held
        from rows from (jsonb_to_recordset(holds) as (approval_id uuid, command_id uuid, seconds_left double precision)) with ordinality
        where approval_id = a.id and seconds_left > 0;
        perform paddock.approval_hold(a, coalesce(held.commands, a.waiting), coalesce(held.until, least(a.held_until, now())));
    end loop;
    if found then
        perform paddock.approvals_settle(t, s, null) from paddock.tenants t, paddock.scopes s
        where t.id = b.tenant_id and s.tenant_id = b.tenant_id and s.id = b.scope_id;
    end if;
end
$$;

-- Finds or raises the approval for what `asked` names: a destination that nothing allows, or a request that a rule holds.
-- `reason` is null while it is pending.
create function paddock.approval_raise(s paddock.scopes, m paddock.commands, asked paddock.approvals,
                                       interactive boolean, out a paddock.approvals, out reason text)
language plpgsql as $$
declare
    hold timestamptz := now() + make_interval(secs => (s.network -> 'hold_seconds')::integer);
begin
    perform paddock.approval_lapse(p, 'expired') from paddock.approvals p
    where tenant_id = s.tenant_id and scope_id = s.id and state = 'pending' and expires_at <= now();
    -- A recent no refuses this one too. But an automatic no, given to a command that may not prompt, does not bind one that may.
    select * into a from (select * from paddock.approvals where tenant_id = s.tenant_id and scope_id = s.id
                          order by seq desc limit 2000) as recent
    where host = asked.host and port = asked.port and (method, path) is not distinct from (asked.method, asked.path)
      and (state = 'pending' and interactive and secrets = asked.secrets
           or decision = 'deny' and decided_at > now() - interval '30 seconds' and not by_rule and (decided_key_id is not null or not interactive))
    order by seq desc limit 1;
    if found then
        reason := case when a.state = 'pending' then null when interactive then 'recently_denied' else 'not_interactive' end;
        if a.state = 'pending' then
            a := paddock.approval_hold(a, case when a.held_until <= now() then array[m.id]
                                               when array_position(a.waiting, m.id) is null then a.waiting || m.id
                                               else a.waiting end, greatest(a.held_until, hold));
        end if;
        if not a.id = any (m.approvals) then
            perform paddock.approval_tell(a, m.id);
        end if;
    elsif paddock.approvals_flooded(s) then
        reason := 'too_many_approvals';
    else
        reason := case when not interactive then 'not_interactive' end;
        -- The charge covers its events too, which repeat the path and the start of the command.
        insert into paddock.approvals (tenant_id, scope_id, subject, command_id, waiting, host, port, method, path, secrets, charged,
                                       held_until, state, decision, decided_by, decided_at, reason, temporary_seconds)
        select s.tenant_id, s.id, s.subject, m.id, array[m.id], asked.host, asked.port, asked.method, asked.path, asked.secrets,
               4096 + 3 * coalesce(octet_length(asked.path), 0) + coalesce(octet_length(left(m.command, 4096)), 0), v.*
        from (values (hold, 'pending', null, null, null, null, null),
                     (now(), 'decided', 'deny', 'policy', now(), 'The command may not prompt.',
                      (s.network -> 'temporary_seconds')::integer)) as v
        where (v.column2 = 'pending') = interactive returning * into a;
        perform paddock.records_count(a.tenant_id, a.charged);
        perform paddock.approval_announce(a);
    end if;
end
$$;

-- The same as paddock.judge, for a request that a worker holds. It may also be 'once', which uses up a grant. `asked.id` is
-- the approval that the request has waited for, if any.
create function paddock.judge_request(t paddock.tenants, s paddock.scopes, asked paddock.approvals, out reason text, out approval uuid)
language plpgsql as $$
declare
    effect text := paddock.request_effect(t, s, asked.host, asked.port, asked.method, asked.path);
    g paddock.grants;
begin
    select id, 'denied' into approval, reason from paddock.approvals
    where tenant_id = s.tenant_id and id = asked.id and scope_id is not distinct from s.id
      and (decision = 'deny' and not by_rule or state is not distinct from 'expired');
    if found then
        return;
    elsif effect <> 'prompt' then
        reason := case effect when 'allow' then 'allowed' else 'request_denied' end;
        return;
    end if;
    select * into g from paddock.grants y
    where tenant_id = s.tenant_id and scope_id = s.id and ended_at is null and coalesce(expires_at > clock_timestamp(), true)
      and (host, port, method, path) = (asked.host, asked.port, asked.method, asked.path)
      and asked.secrets <@ paddock.grant_secrets(y)
    order by once, seq limit 1;
    if g.once then
        perform paddock.grant_end(g, 'used');
    end if;
    reason := case when g.once then 'once' when not g.once then 'allowed' end;
    approval := g.approval_id;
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

-- The cursor is an approval's `seq` in either order.
create function op.approval_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    by_decision boolean := coalesce(c.params ->> 'order' = 'decided', false);
    last_seq bigint := paddock.page_cursor(c.params);
    last_decided timestamptz := 'infinity';
    page paddock.reply;
begin
    if by_decision and c.params ->> 'after' <> '' then
        select decided_at into last_decided from paddock.approvals where tenant_id = c.tenant_id and seq = last_seq;
    end if;
    page := paddock.page(c.params, array(
        select (seq, paddock.show(a))::paddock.item from (
            select seq, decided_at, a from paddock.approvals a
            where tenant_id = c.tenant_id
              and (by_decision or seq < last_seq)
              and (not by_decision or decided_at is not null and (decided_at, seq) < (last_decided, last_seq))
              and (c.only_scope is null or scope_id = c.only_scope) and (c.only_subject is null or subject = c.only_subject)
              and (c.params ->> 'state' is null or state = c.params ->> 'state')
              and (c.params ->> 'kind' is null or (method is null) = (c.params ->> 'kind' = 'host'))
              and (subject is null or not paddock.awaits_erasure(tenant_id, scope_id))
            order by case when by_decision then decided_at end desc, seq desc limit paddock.page_size(c.params) + 1) as chosen
        order by case when by_decision then decided_at end desc, seq desc));
    page.more := jsonb_build_object('etag', left(encode(sha256(convert_to(page.body::text, 'UTF8')), 'hex'), 32));
    return page;
end
$$;

-- Whether a decision agrees with the earlier one, and so is answered as a repeat. If a rule settled the approval, any kind of
-- yes agrees with its yes, but only while the rules still give that outcome.
create function paddock.approval_agrees(c paddock.call, a paddock.approvals) returns boolean language plpgsql as $$
declare
    network jsonb := (c.scope).network;
    reachable boolean;
begin
    if not a.by_rule then
        return a.decision = c.body ->> 'decision';
    end if;
    reachable := case paddock.judge(network || jsonb_build_object('deny', (network -> 'deny') || ((c.tenant).network -> 'deny')),
                                    a.host, a.port)
                 when 'allowed' then true when 'denied_by_rule' then false when 'not_allowed' then network ->> 'mode' = 'open' end;
    if a.method is not null then
        reachable := (select allowed from paddock.approval_ruling(c.tenant, c.scope, a));
    end if;
    return coalesce(reachable = (a.decision <> 'deny') and reachable = (c.body ->> 'decision' <> 'deny'), false);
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
    elsif c.body ? 'path' and a.path is distinct from c.body ->> 'path' then
        perform paddock.refuse('approval_stale', 'The approval is not for the path that was named.');
    elsif a.method is null and c.body ->> 'decision' = 'allow_once' then
        perform paddock.refuse('invalid_request', 'allow_once is for a single request, and this approval is for a host. Use allow_temporary.');
    elsif a.method is not null and c.body ? 'scope_id' and not c.body ? 'path' and c.body ->> 'decision' in ('allow_temporary', 'allow_sandbox') then
        -- A card that shows only a host and a port, as DeerFlow's does, decides in this way.
        perform paddock.refuse('invalid_request', 'This approval is for a request, not for its host. Show its "method" and "path", '
                                                  'and send "path" along with "scope_id".');
    elsif a.decision is not null and (c.body @> '{"only_if_pending": true}' or not paddock.approval_agrees(c, a)) then
        perform paddock.refuse('already_decided', case when a.by_rule then 'A change of rules has settled the approval. ' || a.reason
                                                       else format('The approval was already decided: %s.', a.decision) end);
    elsif a.decision is null and (a.state <> 'pending' or a.expires_at <= clock_timestamp()) then
        perform paddock.refuse('approval_stale', 'The approval has expired. Run the command again to raise another.');
    elsif a.decision is null then
        perform paddock.records_count(a.tenant_id, -a.charged);
        update paddock.approvals
        set state = 'decided', decision = c.body ->> 'decision', reason = c.body ->> 'reason', decided_at = now(), charged = 0,
            decided_key_id = (c.key).id, decided_by = coalesce((c.key).name, (c.key).subject, (c.key).id::text),
            decided_role = (c.key).role, on_behalf_of = c.body ->> 'on_behalf_of', held_until = least(held_until, now()),
            temporary_seconds = ((c.scope).network -> 'temporary_seconds')::integer
        where tenant_id = c.tenant_id and id = c.id returning * into a;
        if a.decision <> 'deny' then
            insert into paddock.grants (tenant_id, scope_id, approval_id, host, port, method, path, once, expires_at)
            values (a.tenant_id, a.scope_id, a.id, a.host, a.port, a.method, a.path, a.decision = 'allow_once',
                    case when a.decision <> 'allow_sandbox' then now() + make_interval(secs => a.temporary_seconds) end)
            returning * into g;
            perform paddock.grants_check_room(c.scope) where not g.once;
        end if;
        perform paddock.approval_announce(a);
        if g.id is not null then
            perform paddock.emit(a.tenant_id, 'grant.created', a.scope_id, a.subject, paddock.show(g));
        end if;
    end if;
    -- The policy goes with the poke, so that the held connection need not wait for a sync.
    return paddock.reply(200, paddock.show(a, c.scope), jsonb_build_object(
        'reason', concat(a.decision, ' ', paddock.approval_target(a), ', on behalf of ' || (c.body ->> 'on_behalf_of')),
        'with_poke', (select paddock.policy(t, c.scope, b) from paddock.sandboxes b join paddock.tenants t on t.id = b.tenant_id
                      where b.tenant_id = c.tenant_id and b.scope_id = a.scope_id)));
end
$$;
