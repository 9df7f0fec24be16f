-- Network rules, and the policy that a worker enforces. Names arrive in their normal form.

create function paddock.rule_name(rule text) returns text language sql immutable
return split_part(rule, ':', 1);

create function paddock.rule_port(rule text) returns integer language sql immutable
return nullif(split_part(rule, ':', 2), '')::integer;

-- A list of rules as the keys of an object, in which one is found without reading the others.
create function paddock.rule_set(rules jsonb) returns jsonb language sql immutable
return (select coalesce(jsonb_object_agg(rule, true), '{}') from jsonb_array_elements_text(rules) as rule);

-- Whether the set has a rule for this name, or for a pattern that covers it, that ends in one of the two endings. An ending is
-- ':PORT', or '' for a rule with no port, or null to match nothing.
-- `name` may be a pattern itself: *.example.com covers *.a.example.com.
create function paddock.rules_cover(rule_set jsonb, name text, ending text, other_ending text) returns boolean
language plpgsql immutable as $$
declare
    rest text := case when starts_with(name, '*.') then substr(name, 3) else name end;
begin
    while not rule_set ?| array[name || ending, name || other_ending] loop
        if strpos(rest, '.') = 0 then
            return false;
        end if;
        rest := substr(rest, strpos(rest, '.') + 1);
        name := '*.' || rest;
    end loop;
    return true;
end
$$;

-- A rule with no port allows 80 and 443. A null `port` asks for both.
create function paddock.rules_allow(rule_set jsonb, name text, port integer) returns boolean language sql immutable
return paddock.rules_cover(rule_set, name, ':' || port::text, case when coalesce(port, 80) in (80, 443) then '' end);

-- A rule with no port denies every port. A null `port` asks for all.
create function paddock.rules_deny(rule_set jsonb, name text, port integer) returns boolean language sql immutable
return paddock.rules_cover(rule_set, name, ':' || port::text, '');

-- Merges changes into network settings. An empty list of request rules is not stored.
create function paddock.network_merge(network jsonb, changes jsonb) returns jsonb language sql immutable
return (network || coalesce(changes, '{}')) - case when changes -> 'requests' = '[]' then 'requests' else '' end;

create function paddock.show_network(network jsonb) returns jsonb language sql immutable
return '{"requests": []}' || network;

-- The first way in which `new` lets a sandbox do more than `old`, or null. Even under `open`, a new rule widens:
-- it could reach a pin. Each set is in a subquery, so that it is built once.
create function paddock.widening(old jsonb, new jsonb) returns text language plpgsql immutable as $$
begin
    return coalesce(
        case when array_position('{none,allowlist,open}', new ->> 'mode') > array_position('{none,allowlist,open}', old ->> 'mode')
             then 'The mode ' || (new ->> 'mode')
             when old ->> 'approval' = 'deny' and new ->> 'approval' = 'prompt' then 'Prompting for approval'
             when new -> 'temporary_seconds' > old -> 'temporary_seconds' then 'A longer temporary_seconds' end,
        (select 'Allowing ' || rule from jsonb_array_elements_text(new -> 'allow') as rule
         where not paddock.rules_allow((select paddock.rule_set(old -> 'allow')), paddock.rule_name(rule), paddock.rule_port(rule)) limit 1),
        (select 'No longer denying ' || rule from jsonb_array_elements_text(old -> 'deny') as rule
         where not paddock.rules_deny((select paddock.rule_set(new -> 'deny')), paddock.rule_name(rule), paddock.rule_port(rule)) limit 1),
        paddock.requests_widening(old -> 'requests', new -> 'requests'));
end
$$;

-- A yes to a request covers only the secrets that the person saw on it.
create function paddock.grant_secrets(g paddock.grants) returns text[] language plpgsql stable as $$
begin
    return (select secrets from paddock.approvals where tenant_id = g.tenant_id and id = g.approval_id);
end
$$;

create function paddock.policy(t paddock.tenants, s paddock.scopes, b paddock.sandboxes) returns jsonb
language plpgsql as $$
begin
    return s.network || jsonb_build_object(
        'scope_id', s.id, 'tenant', t.name, 'tenant_id', t.id, 'revision', b.policy_revision + t.policy_revision,
        'deny', (s.network -> 'deny') || (t.network -> 'deny'), 'pins', paddock.pins_of(t.id),
        'tenant_requests', coalesce(t.network -> 'requests', '[]'), 'records_full', t.records_full,
        'secrets', case when s.secrets <> '{}' then paddock.secrets_of(s) else '{}' end
                   || case when s.headers <> '[]' then paddock.headers_of(s) end,
        'grants', array(select jsonb_strip_nulls(jsonb_build_object('id', id, 'host', host, 'port', port, 'method', method, 'path', path,
                                   'secrets', case when method is not null then paddock.grant_secrets(g) end))
                               || jsonb_build_object('seconds_left', extract(epoch from expires_at - clock_timestamp()))
                        from paddock.grants g
                        where tenant_id = t.id and scope_id = s.id and ended_at is null and not once
                          and (expires_at is null or expires_at > clock_timestamp())),
        'pending', array(select id from paddock.approvals
                         where tenant_id = t.id and scope_id = s.id and state = 'pending'));
end
$$;

create function paddock.policy_changed(tenant uuid, scope uuid) returns void language plpgsql as $$
declare
    b paddock.sandboxes;
begin
    update paddock.sandboxes set policy_revision = policy_revision + 1
    where tenant_id = tenant and scope_id = scope returning * into b;
    if b.state <> 'stopped' then
        perform paddock.poke(b.worker_id);
    end if;
end
$$;

create function paddock.sandboxes_live(tenant uuid) returns setof paddock.sandboxes language plpgsql stable as $$
begin
    return query select * from paddock.sandboxes where tenant_id = tenant and state = 'live';
end
$$;

-- Merges changes into the tenant's default. Its `deny` and `requests` bind the scopes that exist, too.
create function paddock.tenant_set_network(tenant uuid, changes jsonb, changer paddock.keys) returns void language plpgsql as $$
declare
    t paddock.tenants;
begin
    update paddock.tenants set network = paddock.network_merge(network, changes), policy_revision = policy_revision + 1
    where id = tenant and changes is not null returning * into t;
    if changes ?| '{deny,requests}' then
        perform paddock.approvals_settle_tenant(t, changer);
        perform paddock.poke(worker_id)
        from (select distinct worker_id from paddock.sandboxes_live(tenant)) as w;
    end if;
end
$$;
