-- The short way for the usual command or file call: one that is allowed, in a sandbox that is awake and whose description the
-- server has kept. It takes the locks of paddock.call_run and leaves the same records, in fewer statements.
--
-- It never refuses. In any doubt it writes nothing and gives null, and the call goes the general way. A new condition on these calls must be
-- added here too; tests/sql/warm.sql compares the two ways.

create function paddock.key_was_used(tenant uuid, idempotency jsonb) returns boolean language plpgsql stable as $$
declare
    its_hash bytea := decode(idempotency ->> 'hash', 'hex');
begin
    return exists (select from paddock.idempotency where tenant_id = tenant and hash = its_hash);
end
$$;

create function paddock.call_warm(c paddock.call, request jsonb) returns paddock.reply language plpgsql as $$
declare
    is_command boolean := request #>> '{route,function}' = 'command_create';
    once jsonb := request -> 'idempotency';
    s paddock.scopes;
    admitted jsonb;
    reply paddock.reply;
    ignored text;
begin
    if not (request -> 'route' @> '{"action": "sandbox:execute", "audit": true, "gated": true, "owned": true, "primary": false}'
            and 'sandbox:execute' = any (c.actions) and (c.tenant).quotas @> '{"requests_per_second": null}'
            and case when is_command then (c.tenant).quotas @> '{"max_running_commands": null}'
                     else request #>> '{route,function}' = 'sandbox_use' and once is null end) then
        return null;
    end if;
    s := (select locked from paddock.scopes locked
          where tenant_id = c.tenant_id and id = nullif(c.params ->> 'scope', 'shared')::uuid
            and exists (select from paddock.turns where tenant_id = c.tenant_id and kind = 'gate' and seat = paddock.gate_seat() for key share)
          for no key update);
    c.scope := s;
    c.owner := case when paddock.names_owner(c) then paddock.live_owner(c)
                    when (c.tenant).isolation <> 'required' then paddock.primary_owner(s) end;
    -- This statement begins after the locks were granted, so it sees a cutover or an offboarding that they waited for.
    update paddock.sandboxes b set used_at = clock_timestamp(), admissions = admissions + 1
    where tenant_id = c.tenant_id and scope_id = s.id and (c.owner).id is not null
      and s.deleted_at is null and not s.erasing and not s.paused and (s.expires_at > now()) is not false
      and not (s.shared and (c.tenant).isolation = 'required') and (not c.bound or paddock.sees(c.key, s.subject, s.id))
      and (s.subject is null or not paddock.is_offboarded(s) and paddock.forbidding_role(c.tenant_id, s.subject, 'sandbox:execute') is null)
      and not exists (select from paddock.locks
                      where tenant_id = c.tenant_id and name = 'workspace-cutover' and expires_at > clock_timestamp())
      and state is not distinct from 'live' and sleep_order is null and processes <> 'asleep'
      and (not s.memories or (paddock.memories_disk(s)).worker_id = worker_id)
      and paddock.sandbox_stamp(c.tenant, s, b) = c.stamp
      and (c.tenant).skills_revision = (select skills_revision from paddock.tenants where id = c.tenant_id)
      and (select up and protocol_mismatch is null from paddock.worker_addresses where id = b.worker_id)
      and (once is null or not paddock.key_was_used(c.tenant_id, once))
    returning jsonb_build_object('worker', (select address from paddock.worker_addresses where id = b.worker_id),
                                 'as_of', b.admissions, 'lost_processes', b.lost_processes)
    into admitted;
    if not found then
        return null;
    elsif once is not null then -- a racing call with the same key waits for the scope
        insert into paddock.idempotency (tenant_id, hash, request_hash, resource_id, status)
        values (c.tenant_id, decode(once ->> 'hash', 'hex'), decode(once ->> 'request_hash', 'hex'), (c.body ->> 'id')::uuid, 202);
    end if;
    reply := case when is_command then paddock.command_record(c, admitted) else paddock.reply(200, null, admitted) end;
    ignored := paddock.call_audit(c, request, reply.body, 'allow', 'role ' || (c.key).role);
    return reply;
end
$$;
