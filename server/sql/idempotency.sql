-- Calls that carry an Idempotency-Key: the first acts, and the others get its answer. How depends on where it acts.
--
--     in the database   the key's row is written in the same transaction
--     in a job          the row names the job, whose worker says when it starts to apply its change, and when it has
--     in a sandbox      the row counts the attempts that may have acted, and the guest keeps a receipt

-- A repeat of these shows the resource as it is then, so that no copy of a large or secret record is kept.
create function paddock.replays_resource(operation text) returns boolean language sql immutable
return operation like '%\_create' or operation in ('scope_update', 'scope_resume', 'settings_update');

-- Null if the first call made nothing after all, so that this one may.
create function paddock.replay_resource(c paddock.call, operation text, resource uuid) returns jsonb language plpgsql as $$
begin
    c.id := resource;
    case operation
        when 'tenant_create' then return (op.tenant_get(c)).body;
        when 'worker_create', 'worker_key_create' then return (op.worker_get(c)).body;
        when 'enrolment_token_create' then return (op.enrolment_token_get(c)).body;
        when 'image_create' then return (op.image_get(c)).body;
        when 'pin_create' then return (op.pin_get(c)).body;
        when 'key_create' then return (op.key_get(c)).body;
        when 'webhook_create' then return (op.webhook_get(c)).body;
        when 'settings_update' then return (op.settings_get(c)).body;
        when 'scope_update', 'scope_resume' then return paddock.show(c.scope);
        when 'command_create', 'cell_create' then return paddock.show(paddock.command_of(c));
        when 'snapshot_create' then
            return (select paddock.show(n) from paddock.snapshots n where tenant_id = c.tenant_id and id = resource);
        when 'checkpoint_create' then
            return (select paddock.show(k) from paddock.checkpoints k where tenant_id = c.tenant_id and id = resource and error is null);
        when 'template_create' then
            return (select paddock.show(c, t) from paddock.templates t where tenant_id = c.tenant_id and id = resource and error is null);
        when 'preview_create', 'link_create' then
            perform paddock.refuse('not_found', 'What the first call with this Idempotency-Key made has ended. Use a new key.')
            where not exists (select from paddock.shares where tenant_id = c.tenant_id and id = resource);
            return (op.share_get(c)).body;
        when 'tenant_key_create' then
            c.tenant_id := c.params ->> 'id';
            return (op.key_get(c)).body;
        when 'owner_create' then
            perform paddock.may_change_owners(c);
            return (select paddock.show(o) from paddock.owners o where tenant_id = c.tenant_id and id = resource);
        when 'scope_create' then
            c.scope := (select s from paddock.scopes s where tenant_id = c.tenant_id and id = resource);
            perform paddock.require_of_subject(c.tenant_id, (c.scope).subject, 'scope:write');
            return paddock.show(c.scope);
    end case;
end
$$;

create function paddock.replay(first paddock.idempotency) returns paddock.reply language sql stable
return paddock.reply((first).status, nullif((first).answer -> 'body', 'null'),
                     coalesce(nullif((first).answer -> 'more', 'null'), '{}') || jsonb_build_object(
                         'replayed', true, 'reason', 'repeats an earlier call', 'content_hash', encode((first).content_hash, 'hex')));

-- Whether the call repeats one that itself deleted its scope or retired its owner, and so must not be refused for that.
-- The lock keeps the sweep from removing the row before paddock.call_once finds it.
create function paddock.repeats_own_exit(c paddock.call, request jsonb) returns boolean language plpgsql as $$
begin
    if request #>> '{route,operation}' not in ('scope_delete', 'owner_create', 'owner_delete') then
        return false;
    end if;
    perform from paddock.idempotency
    where tenant_id = c.tenant_id and hash = decode(request #>> '{idempotency,hash}', 'hex') and status is not null for update;
    return found;
end
$$;

create function paddock.unknown_outcome(why text) returns text language sql stable
return format('The first call with this Idempotency-Key may have taken effect: %s. Check, and use a new key if it did not.', why);

-- Jobs ------------------------------------------------------------------------------------------------------

-- Lets a repeat go on only if the first call's job ended without changing anything. If no server has tended the job for ten
-- seconds, its server has died, and the job is ended here. Its worker is then refused when it asks to apply the change.
create function paddock.require_job_failed(first paddock.idempotency) returns void language plpgsql as $$
begin
    if exists (select from paddock.snapshot_jobs where tenant_id = first.tenant_id and id = first.resource_id
                                                   and tended_at >= now() - interval '10 seconds') then
        perform paddock.refuse('conflict', 'The first call with this Idempotency-Key is still under way. Try again shortly.',
                               '{"under_way": true}');
    elsif first.sent_at is not null then
        perform paddock.refuse('outcome_unknown', paddock.unknown_outcome('its worker broke off as it put the new files in place'));
    end if;
    perform paddock.job_end(first.tenant_id, first.resource_id);
end
$$;

-- Attempts in a sandbox -------------------------------------------------------------------------------------

-- Counts an attempt, and runs its operation. Input and signals go to the guest at once, so their `sent_at` is set here. A file
-- call's is set later, by api.attempt_commit.
create function paddock.attempt_begin(c paddock.call, function text, first paddock.idempotency) returns paddock.reply
language plpgsql as $$
declare
    repeat boolean := first.attempts > 0;
    reply paddock.reply;
begin
    c.params := c.params || jsonb_build_object('repeat', repeat);
    reply := paddock.call_op(c, function);
    update paddock.idempotency
    set attempts = attempts + 1, scope_id = (c.scope).id,
        sent_at = coalesce(sent_at, case function when 'command_control' then clock_timestamp() end)
    where tenant_id = first.tenant_id and hash = first.hash returning * into first;
    reply.more := reply.more || jsonb_build_object('once', jsonb_strip_nulls(jsonb_build_object(
        'repeat', repeat, 'guest', first.guest, 'stamp', paddock.microseconds(first.sent_at))));
    return reply;
end
$$;

-- A guest has received all of a file call, and waits for the order to carry it out. This records which guest that is. Only that
-- guest keeps the receipt, so a repeat that reaches another is `outcome_unknown`.
create function api.attempt_commit(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    this_content bytea := decode(request ->> 'content_hash', 'hex');
    this_guest uuid := request ->> 'guest';
    first paddock.idempotency;
begin
    select * into first from paddock.idempotency
    where tenant_id = (request ->> 'tenant_id')::uuid and hash = decode(request ->> 'hash', 'hex') for update;
    if first.content_hash <> this_content then
        reply := '{"more": {"error": {"code": "conflict", "detail": "This Idempotency-Key was used with another body. Use a new key."}}}';
    elsif first.answer is not null then
        reply := paddock.answer(paddock.replay(first));
    elsif first.guest <> this_guest then
        reply := jsonb_build_object('more', jsonb_build_object('error', jsonb_build_object(
            'code', 'outcome_unknown', 'detail', paddock.unknown_outcome('the sandbox has been restarted since'))));
    else
        first.sent_at := coalesce(first.sent_at, clock_timestamp());
        update paddock.idempotency set guest = coalesce(guest, this_guest), sent_at = first.sent_at, content_hash = this_content
        where tenant_id = first.tenant_id and hash = first.hash;
        reply := jsonb_build_object('more', jsonb_build_object('stamp', paddock.microseconds(first.sent_at)));
    end if;
end
$$;

-- Ends an attempt. With a `status`, it stores the answer for repeats. Without one, the attempt is known to have changed nothing.
create function api.attempt_end(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    tenant uuid := request ->> 'tenant_id';
    key_hash bytea := decode(request ->> 'hash', 'hex');
begin
    set local synchronous_commit = off; -- if this is lost, the attempt goes on counting, and a repeat asks the guest
    if request ? 'status' then
        update paddock.idempotency set status = (request -> 'status')::integer, answer = jsonb_build_object('body', request -> 'body')
        where tenant_id = tenant and hash = key_hash and answer is null;
    else
        update paddock.idempotency set attempts = attempts - 1, guest = case when attempts > 1 then guest end,
                                       sent_at = case when attempts > 1 then sent_at end
        where tenant_id = tenant and hash = key_hash and attempts > 0;
    end if;
    reply := '{}';
end
$$;

-- The call --------------------------------------------------------------------------------------------------

create function paddock.call_once(c paddock.call, request jsonb) returns paddock.reply language plpgsql as $$
declare
    operation text := request #>> '{route,operation}';
    function text := request #>> '{route,function}';
    this_request bytea := decode(request #>> '{idempotency,request_hash}', 'hex');
    first paddock.idempotency;
    reply paddock.reply;
begin
    -- This waits for a racing call with the same key to end.
    insert into paddock.idempotency (tenant_id, hash, request_hash)
    values (c.tenant_id, decode(request #>> '{idempotency,hash}', 'hex'), this_request)
    on conflict (tenant_id, hash) do update set hash = excluded.hash returning * into first;
    if first.request_hash <> this_request then
        perform paddock.refuse('conflict', 'This Idempotency-Key was used with another body. Use a new key.');
    elsif first.answer is not null then
        return paddock.replay(first);
    elsif function in ('sandbox_use', 'command_control') then
        return paddock.attempt_begin(c, function, first);
    elsif first.resource_id is not null then
        if paddock.replays_resource(operation) then
            first.answer := jsonb_build_object('body', paddock.replay_resource(c, operation, first.resource_id));
            if first.answer -> 'body' <> 'null' then
                return paddock.replay(first);
            end if;
        end if;
        perform paddock.require_job_failed(first);
    end if;
    reply := paddock.call_op(c, function);
    if paddock.replays_resource(operation) then
        update paddock.idempotency set resource_id = (reply.body ->> 'id')::uuid, status = reply.status
        where tenant_id = c.tenant_id and hash = first.hash;
    elsif reply.more ? 'job_id' then
        update paddock.idempotency set resource_id = (reply.more ->> 'job_id')::uuid, scope_id = (c.scope).id
        where tenant_id = c.tenant_id and hash = first.hash;
    elsif reply.status is not null then
        update paddock.idempotency set status = reply.status, scope_id = (c.scope).id,
                                       answer = jsonb_build_object('body', reply.body, 'more', reply.more - '{with_poke,sandbox}'::text[])
        where tenant_id = c.tenant_id and hash = first.hash;
    end if;
    return reply;
end
$$;
