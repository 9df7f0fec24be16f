-- A change of rules settles the pending approvals that it leaves nothing to ask about.

-- What the rules say of a request's approval; null if they leave it to a person. A rule that allows its host says nothing.
create function paddock.approval_ruling(t paddock.tenants, s paddock.scopes, a paddock.approvals, out allowed boolean, out why text)
language plpgsql as $$
declare
    effect text := paddock.request_effect(t, s, a.host, a.port, a.method, a.path);
begin
    if s.network ->> 'mode' = 'none' or paddock.rules_deny(paddock.rule_set((s.network -> 'deny') || (t.network -> 'deny')), a.host, a.port) then
        allowed := false;
        why := 'The network rules no longer let the scope reach its host.';
    elsif effect <> 'prompt' then
        allowed := effect = 'allow';
        why := format('The request rules %s it.', effect);
    end if;
end
$$;

-- The scope's pending approvals that its rules answer, in the order in which a worker applies them. Requests cost more to
-- judge, so they are left out unless somebody has just changed the rules.
create function paddock.approvals_ruled(t paddock.tenants, s paddock.scopes, with_requests boolean)
returns table (approval_id uuid, allowed boolean, why text) language plpgsql as $$
declare
    tenant_deny jsonb;
    deny jsonb;
    allow jsonb;
    a paddock.approvals;
begin
    for a in select * from paddock.approvals where tenant_id = s.tenant_id and scope_id = s.id and state = 'pending' loop
        continue when a.expires_at <= now();
        if a.method is not null then
            return query select a.id, r.allowed, r.why from paddock.approval_ruling(t, s, a) as r where with_requests and r.allowed is not null;
            continue;
        end if;
        if allow is null then
            tenant_deny := paddock.rule_set(t.network -> 'deny');
            deny := paddock.rule_set(s.network -> 'deny');
            allow := paddock.rule_set(s.network -> 'allow');
        end if;
        select a.id, v.yes, v.words into approval_id, allowed, why from (values
            (1, s.network ->> 'mode' = 'none', false, 'The scope''s network was turned off.'),
            (2, paddock.rules_deny(tenant_deny, a.host, a.port), false, 'A rule of the tenant denies it.'),
            (3, paddock.rules_deny(deny, a.host, a.port), false, 'A rule of the scope denies it.'),
            (4, paddock.rules_allow(allow, a.host, a.port), true, 'A rule of the scope allows it.'),
            (5, s.network ->> 'mode' = 'open', true, 'The scope''s network was opened.'),
            (6, s.network ->> 'approval' = 'deny', false, 'The scope no longer asks for approval.'))
            as v (rank, applies, yes, words)
        where v.applies order by v.rank limit 1;
        if found then
            return next;
        end if;
    end loop;
end
$$;

-- Makes no grant, so access ends with the rule. `changer` is the key that changed the rules, if it is known.
create function paddock.approvals_settle(t paddock.tenants, s paddock.scopes, changer paddock.keys) returns void
language plpgsql as $$
declare
    ruled record;
    a paddock.approvals;
begin
    if not exists (select from paddock.approvals_ruled(t, s, changer.id is not null)) then
        return;
    end if;
    select * into s from paddock.scopes where tenant_id = s.tenant_id and id = s.id for no key update;
    for ruled in select * from paddock.approvals_ruled(t, s, changer.id is not null) loop
        update paddock.approvals
        set state = 'decided', decision = case when ruled.allowed then 'allow_sandbox' else 'deny' end, by_rule = true,
            decided_by = 'policy', decided_at = now(), reason = ruled.why, held_until = least(held_until, now()),
            temporary_seconds = (s.network -> 'temporary_seconds')::integer
        where tenant_id = s.tenant_id and id = ruled.approval_id returning * into a;
        perform paddock.approval_announce(a);
        insert into paddock.audit (tenant_id, key_id, key_name, role, subject, scope_id, action, operation, resource, decision, reason)
        values (a.tenant_id, changer.id, changer.name, changer.role, a.subject, a.scope_id, 'approval:decide', 'approval_settle',
                '/v1/approvals/' || a.id, 'allow', format('%s %s: %s', a.decision, paddock.approval_target(a), a.reason));
    end loop;
end
$$;

-- After a change of the tenant's `deny` or `requests`. A host's approval that is being raised at this moment is not seen
-- here, and is settled when its worker reports the hold.
create function paddock.approvals_settle_tenant(t paddock.tenants, changer paddock.keys) returns void language plpgsql as $$
declare
    deny jsonb := paddock.rule_set(t.network -> 'deny');
    scope uuid;
begin
    for scope in select distinct scope_id from paddock.approvals
                 where tenant_id = t.id and state = 'pending' and seq > 0
                   and (method is not null or paddock.rules_deny(deny, host, port)) order by 1
    loop
        perform paddock.approvals_settle(t, s, changer) from paddock.scopes s where tenant_id = t.id and id = scope;
    end loop;
end
$$;
