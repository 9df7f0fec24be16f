-- Webhooks. Each is a reader of its tenant's feed, with a cursor that moves only when an event has been delivered.
--
-- `due_at` is when a server should next look at it, and null while it has nothing to do; paddock.feed_publish sets it. A
-- server that claims it gets a lease, and `due_at` is then the lease's end. So one event is under way at a time, and
-- another server takes over if that one dies.
--
-- Like a key, a webhook gets the expiry of the key that made it, and is not affected when that key is revoked.

create function paddock.show(w paddock.webhooks) returns jsonb language sql stable
return jsonb_build_object(
    'id', (w).id, 'url', (w).url, 'types', (w).types, 'enabled', (w).disabled_reason is null, 'disabled_reason', (w).disabled_reason,
    'failing_since', paddock.rfc3339((w).failing_since), 'last_error', (w).last_error,
    'last_delivered_at', paddock.rfc3339((w).last_delivered_at), 'expires_at', paddock.rfc3339((w).expires_at),
    'created_at', paddock.rfc3339((w).created_at));

-- A URL may hold a token, so events have only its host.
create function paddock.webhook_announce(w paddock.webhooks, type text) returns void language sql
return paddock.emit((w).tenant_id, type, null, null, paddock.show(w) - 'url' || jsonb_build_object('host', (w).host));

create function paddock.webhook_of(c paddock.call) returns paddock.webhooks language plpgsql as $$
declare
    w paddock.webhooks;
begin
    select * into w from paddock.webhooks where tenant_id = c.tenant_id and id = c.id;
    if not found then
        perform paddock.not_found('webhook');
    end if;
    return w;
end
$$;

create function op.webhook_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    given jsonb := c.params -> 'webhook';
    w paddock.webhooks;
begin
    -- The feed's lock keeps out another creation, and any publication that would pass the new cursor by.
    perform from paddock.feeds where tenant_id = c.tenant_id for no key update;
    if (select count(*) from paddock.webhooks where tenant_id = c.tenant_id) >= 16 then
        perform paddock.refuse('quota_exceeded', 'A tenant has at most 16 webhooks. Delete one.');
    end if;
    loop
        exit when paddock.feed_publish(c.tenant_id);
    end loop;
    insert into paddock.webhooks (tenant_id, id, url, host, types, sealed, after_batch, expires_at)
    select c.tenant_id, (given ->> 'id')::uuid, given ->> 'url', given ->> 'host', paddock.texts(c.body -> 'types'), given ->> 'sealed',
           last_batch + 1, (c.key).expires_at
    from paddock.feeds where tenant_id = c.tenant_id returning * into w;
    perform paddock.webhook_announce(w, 'webhook.created');
    return paddock.reply(201, paddock.show(w));
end
$$;

create function op.webhook_get(c paddock.call) returns paddock.reply language sql
return paddock.reply(200, paddock.show(paddock.webhook_of(c)));

create function op.webhook_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(w))::paddock.item from paddock.webhooks w
        where tenant_id = c.tenant_id and seq < paddock.page_cursor(c.params) order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

-- Enabling a webhook, even one that is enabled, makes it due at once. It then lasts at least as long as the caller's key.
create function op.webhook_update(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    enabled boolean := c.body -> 'enabled';
    w paddock.webhooks;
begin
    update paddock.webhooks
    set types = case when c.body ? 'types' then paddock.texts(c.body -> 'types') else types end,
        disabled_reason = case enabled when true then null when false then coalesce(disabled_reason, 'asked') else disabled_reason end,
        failing_since = case when enabled and disabled_reason is not null then null else failing_since end,
        failures = case when enabled then least(failures, 1) else failures end,
        expires_at = case when enabled and expires_at < coalesce((c.key).expires_at, 'infinity') then (c.key).expires_at else expires_at end,
        due_at = case when enabled and lease is null then now() else due_at end
    where tenant_id = c.tenant_id and id = c.id returning * into w;
    if not found then
        perform paddock.not_found('webhook');
    end if;
    perform paddock.webhook_announce(w, 'webhook.updated');
    return paddock.reply(200, paddock.show(w));
end
$$;

create function op.webhook_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    w paddock.webhooks;
begin
    delete from paddock.webhooks where tenant_id = c.tenant_id and id = c.id returning * into w;
    if not found then
        perform paddock.not_found('webhook');
    end if;
    perform paddock.webhook_announce(w, 'webhook.deleted');
    return paddock.reply(204);
end
$$;

create function op.webhook_deliveries(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    w paddock.webhooks := paddock.webhook_of(c);
    before bigint := least(paddock.page_cursor(c.params), w.attempts + 1);
begin
    return paddock.page(c.params, array(
        select (number, jsonb_build_object(
            'event_id', event_id, 'type', type, 'attempt', attempt, 'delivered', error is null, 'status', status, 'error', error,
            'seconds', round(seconds::numeric, 3), 'attempted_at', paddock.rfc3339(attempted_at)))::paddock.item
        from paddock.webhook_deliveries
        where tenant_id = c.tenant_id and webhook_id = w.id and number < before and number >= before - paddock.page_size(c.params) - 1
        order by number desc));
end
$$;

-- Delivery --------------------------------------------------------------------------------------------------

create function api.webhook_claim(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    -- api.changes publishes new events too, but less often. Doing it here delivers them sooner.
    if exists (select from paddock.webhooks) then
        perform paddock.feeds_publish(clock_timestamp() + interval '50 milliseconds');
    end if;
    with claimed as (
        update paddock.webhooks set lease = gen_random_uuid(), due_at = now() + make_interval(secs => (request -> 'lease_seconds')::integer)
        where ctid = any (array(select ctid from paddock.webhooks
                                where due_at <= now() and (failures = 0 or (request -> 'failing_too')::boolean)
                                order by due_at limit (request -> 'most')::integer for no key update skip locked))
        returning tenant_id, id, lease)
    select jsonb_build_object('more', jsonb_build_object('claims', coalesce(jsonb_agg(to_jsonb(claimed)), '[]'))) into reply from claimed;
end
$$;

-- Stores an attempt, and gives the webhook as it is after that. The wait doubles from a second to ten minutes.
create function paddock.webhook_note(w paddock.webhooks, attempt jsonb, give_up interval) returns paddock.webhooks language plpgsql as $$
declare
    sent text := attempt #>> '{event,id}';
begin
    w.attempts := w.attempts + 1;
    w.last_error := attempt ->> 'error';
    insert into paddock.webhook_deliveries
    values (w.tenant_id, w.id, w.attempts, sent, attempt #>> '{event,type}',
            1 + coalesce((select d.attempt from paddock.webhook_deliveries d
                          where tenant_id = w.tenant_id and webhook_id = w.id and number = w.attempts - 1 and event_id = sent), 0),
            nullif((attempt -> 'status')::integer, 0), w.last_error, (attempt -> 'seconds')::real,
            now() - make_interval(secs => (attempt -> 'seconds')::real));
    delete from paddock.webhook_deliveries where tenant_id = w.tenant_id and webhook_id = w.id and number = w.attempts - 1000;
    if w.last_error is null then
        select split_part(sent, '-', 1), split_part(sent, '-', 2), 0, null, now()
        into w.after_batch, w.after_id, w.failures, w.failing_since, w.last_delivered_at;
        return w;
    end if;
    w.due_at := now() + make_interval(secs => least(600, greatest(2 ^ least(w.failures, 10) * (0.75 + random() / 4),
                                                                  (attempt -> 'retry_after')::double precision)));
    w.failures := w.failures + 1;
    w.failing_since := coalesce(w.failing_since, now());
    if w.disabled_reason is null and (attempt -> 'status' = '410' or w.failing_since <= now() - give_up) then
        w.disabled_reason := case attempt -> 'status' when '410' then 'gone' else 'failing' end;
        perform paddock.webhook_announce(w, 'webhook.disabled');
    end if;
    return w;
end
$$;

-- Moves the cursor past what the webhook does not want, up to the next event that it does. With no such event among the
-- next few thousand, `at_end` says whether the feed has more.
create function paddock.webhook_seek(inout w paddock.webhooks, out event jsonb, out at_end boolean) language plpgsql as $$
declare
    used paddock.usage := (select u from paddock.usage u where tenant_id = w.tenant_id);
    e paddock.events;
begin
    if (w.after_batch, w.after_id) < (used.events_pruned, used.events_pruned_id) then
        w.after_batch := used.events_pruned;
        w.after_id := used.events_pruned_id;
        perform paddock.webhook_announce(w, 'webhook.missed_events');
    end if;
    for step in 1 .. 2000 loop
        select * into e from paddock.events where tenant_id = w.tenant_id and (batch, id) > (w.after_batch, w.after_id)
        order by batch, id limit 1;
        at_end := not found;
        exit when at_end;
        if w.types && array[e.type, split_part(e.type, '.', 1) || '.*', '*'] and not paddock.event_is_withdrawn(e) then
            event := paddock.show(e);
            return;
        end if;
        w.after_batch := e.batch;
        w.after_id := e.id;
    end loop;
end
$$;

-- Stores a server's last attempt for a webhook that it has claimed, and gives it the `next` event to send. If the answer
-- has no `next`, the server's lease has ended.
create function api.webhook_step(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    w paddock.webhooks;
    t paddock.tenants;
    sought record;
    event jsonb;
begin
    reply := '{}';
    select * into w from paddock.webhooks
    where tenant_id = (request ->> 'tenant_id')::uuid and id = (request ->> 'id')::uuid and lease = (request ->> 'lease')::uuid
    for no key update;
    if not found then
        return;
    end if;
    select * into t from paddock.tenants where id = w.tenant_id;
    w.due_at := now();
    if request ? 'attempt' then
        w := paddock.webhook_note(w, request -> 'attempt', make_interval(secs => (request -> 'give_up_seconds')::bigint));
    end if;
    if w.disabled_reason is null and w.expires_at <= now() then
        w.disabled_reason := 'expired';
        perform paddock.webhook_announce(w, 'webhook.disabled');
    end if;
    if w.disabled_reason is not null or t.deleted_at is not null then
        w.due_at := null;
    elsif w.due_at = now() and (request -> 'go_on')::boolean then
        sought := paddock.webhook_seek(w);
        -- `due_at` may be cleared only under the feed's lock. Otherwise a batch that is being published would not wake it.
        if sought.at_end and paddock.feed_try_lock(w.tenant_id) then
            perform paddock.feed_publish(w.tenant_id);
            sought := paddock.webhook_seek(sought.w);
            w := sought.w;
            w.due_at := case when not sought.at_end then now() end;
        else
            w := sought.w;
        end if;
        event := sought.event;
        if sought.at_end then -- what it failed to take is no longer wanted, so the next failure is a first one
            w.failures := 0;
            w.failing_since := null;
        end if;
    end if;
    update paddock.webhooks
    set (after_batch, after_id, attempts, failures, failing_since, last_error, last_delivered_at, disabled_reason)
        = (w.after_batch, w.after_id, w.attempts, w.failures, w.failing_since, w.last_error, w.last_delivered_at, w.disabled_reason),
        lease = case when event is not null then lease end,
        due_at = case when event is null then w.due_at else now() + make_interval(secs => (request -> 'lease_seconds')::integer) end
    where tenant_id = w.tenant_id and id = w.id;
    reply := paddock.answer(paddock.reply(200, null, case when event is not null then jsonb_build_object('next', jsonb_build_object(
        'tenant', t.name, 'url', w.url, 'sealed', w.sealed, 'event', event,
        'pin', (select pin from unnest(paddock.pins_of(t.id)) as pin where pin ->> 'host' = w.host))) end));
end
$$;
