-- A command's `notice`: one line that tells a model what its output does not. Every client shows this same line.

-- The guest serves these itself, and passes one to the proxy only if nothing listens on its port.
create function paddock.is_own_host(host text) returns boolean language sql immutable
return host ~ '^((.*\.)?localhost|paddock|0\.0\.0\.0|127\.0\.[0-9]+\.[0-9]+|\[::1?\])$';

-- A client that ignores the proxy sees only a reset, so this is all that tells of the cause.
create function paddock.refusal_notice(r jsonb) returns text language sql immutable
return case when r ? 'method' then format('The request %s %s to ', r ->> 'method', left(r ->> 'path', 200)) else 'The connection to ' end
    || format('%s:%s ', r ->> 'host', r ->> 'port') || case
    when paddock.is_own_host(r ->> 'host') then 'was not made, since nothing in the sandbox listens on that port'
    when r ->> 'reason' = 'approval_pending' then 'is waiting for a person''s approval: nobody has decided yet, so try again later'
    when r ->> 'reason' in ('denied', 'recently_denied') then 'was denied'
        || coalesce(', with the reason ' || to_json(nullif(btrim(regexp_replace(r ->> 'note', '[[:space:][:cntrl:]\u0080-\u009f\u2028\u2029]+', ' ', 'g')), ''))::text, '')
    when r ->> 'reason' = 'denied_by_rule' then 'is forbidden by a network rule'
    when r ->> 'reason' = 'request_denied' then 'is not allowed by the request rules'
    when r ->> 'reason' = 'network_off' then 'was refused, since this sandbox has no network'
    when r ->> 'reason' = 'not_allowed' then 'is not allowed by the network rules'
    when r ->> 'reason' = 'not_interactive' then 'is not allowed by the network rules, and this command may not ask a person'
    when r ->> 'reason' = 'ip_literal' then 'was refused, since a sandbox reaches hosts only by name'
    when r ->> 'reason' = 'private_address' then 'was refused, since that name leads to an address that is not public'
    when r ->> 'reason' = 'name_not_found' then 'was not made, since DNS has no such name'
    when r ->> 'reason' = 'connect_failed' then 'was allowed, but the host refused it or did not answer'
    when r ->> 'reason' in ('sni_missing', 'sni_mismatch') then 'was refused, since port 443 carries only TLS for that same name'
    when r ->> 'reason' = 'client_tls_failed' then 'failed, since the program does not trust the proxy''s certificate: '
        || 'start it again, or give it /.paddock/trust/authority.pem'
    when r ->> 'reason' = 'too_many_connections' then 'was refused, since too many connections are open'
    when r ->> 'reason' = 'record_quota' then 'was refused, since the tenant has reached its quota max_network_record_bytes, '
        || 'which the operator can raise'
    when r ->> 'reason' = 'grant_ended' then 'was closed, since its approval expired or was revoked'
    else format('was not made (%s)', replace(r ->> 'reason', '_', ' ')) end || '.';

create function paddock.limit_notice(hit text) returns text language sql immutable
return case hit
    when 'memory' then 'The sandbox ran out of memory, and a process was killed.'
    when 'pids' then 'The sandbox reached its limit of processes and threads (pids), so one could not start.'
    when 'disk' then 'The sandbox ran out of disk space.'
    when 'output' then 'The output was too long, and its middle was dropped.' end;

-- Null if there is nothing to tell.
create function paddock.notice(m paddock.commands) returns text language plpgsql stable as $$
declare
    shown constant integer := 5;
    refused integer := jsonb_array_length(m.refusals);
begin
    if refused = 0 and paddock.limits_hit(m) = '{}' and not m.restarted then
        return null;
    end if;
    return concat_ws(' ',
        case when m.restarted and m.context is not null then
            'The context''s kernel was restarted: files are kept, but earlier variables and imports are gone.'
        when m.restarted then
            'The sandbox was restarted since the last command: its files are kept, but its processes are gone.' end,
        (select string_agg(paddock.limit_notice(hit), ' ') from unnest(paddock.limits_hit(m)) as hit),
        -- What a person said, or has yet to say, comes first.
        (select string_agg(paddock.refusal_notice(r), ' ') from (
            select r from jsonb_array_elements(m.refusals) with ordinality as each_one (r, place)
            order by r ->> 'approval_id' is null, place limit shown) as first_few),
        case when refused > shown then format('%s more failed too.', refused - shown) end);
end
$$;
