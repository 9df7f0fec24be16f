-- The tenant's feed of events, and how servers learn of each other's changes.
--
-- Transactions commit in another order than they write, so an event has no place in the feed at first: it waits in
-- new_events. Whoever reads the feed next, or a server's poll, moves the committed ones to `events` as one batch, under
-- the lock on the tenant's row in `feeds`. So batches appear in order, and no open transaction holds the feed up.
--
-- A cursor is "BATCH-ID". With the id 0, it stands before that batch.

-- Adds to the tenant's feed.
create function paddock.emit(tenant uuid, type text, scope uuid, subject text, data jsonb, topic text default null)
returns void language plpgsql as $$
declare
    ignored text;
begin
    insert into paddock.new_events (tenant_id, type, scope_id, subject, data, topic)
    values (tenant, type, scope, subject, data, topic);
    ignored := paddock.effect(concat('events:', tenant, ' ', topic));
end
$$;

-- An event is shown to those who may read what it is about.
create function paddock.event_action(type text) returns text language sql immutable
return case when type ~ '^(approval|grant)\.' then 'approval:read' when type ~ '^key\.' then 'key:read'
            when type ~ '^secret\.' then 'secret:read' when type ~ '^webhook\.' then 'webhook:write'
            when type ~ '^(tenant|role|subject|lock|skill)\.' then 'tenant:read' else 'scope:read' end;

create function paddock.show(e paddock.events) returns jsonb language sql stable
return jsonb_build_object('id', (e).batch || '-' || (e).id, 'type', (e).type, 'scope_id', (e).scope_id, 'subject', (e).subject,
                          'data', (e).data, 'created_at', paddock.rfc3339((e).created_at));

-- Whether the event holds the command line of a subject who was offboarded. It is hidden until the sweep erases it.
create function paddock.event_is_withdrawn(e paddock.events) returns boolean language plpgsql stable as $$
begin
    return e.type = 'approval.created' and e.subject is not null and paddock.awaits_erasure(e.tenant_id, e.scope_id);
end
$$;

create function paddock.feed_try_lock(tenant uuid) returns boolean language plpgsql as $$
begin
    perform from paddock.feeds where tenant_id = tenant for no key update skip locked;
    return found;
end
$$;

-- Moves the tenant's oldest new events to its feed, and says whether that was all. A batch is numbered by the clock, so
-- that a database restored from a backup does not use a number again.
create function paddock.feed_publish(tenant uuid) returns boolean language plpgsql as $$
declare
    most constant integer := 5000;
    previous bigint;
    this_batch bigint;
    last_id bigint;
    moved integer;
begin
    if not exists (select from paddock.new_events where tenant_id = tenant) then
        return true;
    end if;
    select last_batch into previous from paddock.feeds where tenant_id = tenant for no key update;
    if not found then
        return true; -- the tenant is being purged
    end if;
    this_batch := greatest(previous + 1, extract(epoch from clock_timestamp()) * 1000000);
    last_id := coalesce((select id from paddock.new_events where tenant_id = tenant order by id offset most - 1 limit 1),
                        9223372036854775807);
    with taken as (delete from paddock.new_events where tenant_id = tenant and id <= last_id returning *)
    insert into paddock.events (tenant_id, batch, previous_batch, xid, id, type, scope_id, subject, data, topic, created_at)
    select tenant, this_batch, previous, xid, id, type, scope_id, subject, data, topic, created_at from taken;
    get diagnostics moved = row_count;
    update paddock.feeds set last_batch = this_batch where tenant_id = tenant and moved > 0;
    update paddock.webhooks set due_at = now() where tenant_id = tenant and due_at is null and disabled_reason is null and moved > 0;
    return moved < most;
end
$$;

-- Publishes for the tenants whose feeds nobody is reading. Each is found by one step in the index.
create function paddock.feeds_publish(deadline timestamptz) returns void language plpgsql as $$
declare
    tenant uuid := '00000000-0000-0000-0000-000000000000';
begin
    loop
        select tenant_id into tenant from paddock.new_events where tenant_id > tenant order by tenant_id limit 1;
        exit when not found or clock_timestamp() > deadline;
        if paddock.feed_try_lock(tenant) then
            perform paddock.feed_publish(tenant);
        end if;
    end loop;
end
$$;

-- Where a reader goes on from. `last_batch` is the feed's.
create function paddock.feed_position(tenant uuid, cursor text, last_batch bigint, out after_batch bigint, out after_id bigint)
language plpgsql as $$
declare
    used paddock.usage := (select u from paddock.usage u where tenant_id = tenant);
    seen bigint;
begin
    if cursor is null then
        after_batch := used.events_pruned;
        after_id := used.events_pruned_id;
        return;
    elsif cursor !~ '^[0-9]{1,18}-[0-9]{1,18}$' then
        perform paddock.refuse('invalid_request', '"after" must be "now", or the "next" or "id" of an earlier answer.');
    end if;
    after_batch := split_part(cursor, '-', 1);
    after_id := split_part(cursor, '-', 2);
    -- `seen` is the last batch that the reader has read. If the feed has not reached that number, or skipped it, the cursor is
    -- from before a restore.
    seen := after_batch - (after_id = 0)::integer;
    if (after_batch, after_id) < (used.events_pruned, used.events_pruned_id) then
        perform paddock.refuse('conflict', 'Events after this cursor have been pruned. Read the records afresh, and go on from "now".');
    elsif seen > last_batch or seen > (select previous_batch from paddock.events
                                       where tenant_id = tenant and batch > seen order by batch, id limit 1) then
        perform paddock.refuse('conflict', 'This cursor is from before the database was restored. Read the records afresh, and go on from "now".');
    end if;
end
$$;

-- more.full tells the server that there may be more at once.
create function op.event_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    cursor text := nullif(c.params ->> 'after', '');
    published boolean;
    last bigint;
    start record;
    e paddock.events;
    items jsonb[] := '{}';
    seen integer := 0;
    bytes bigint := 0;
begin
    loop
        published := paddock.feed_publish(c.tenant_id);
        exit when published or lower(cursor) is distinct from 'now';
    end loop;
    select last_batch into last from paddock.feeds where tenant_id = c.tenant_id;
    start := paddock.feed_position(c.tenant_id, case lower(cursor) when 'now' then last + 1 || '-0' else cursor end, last);
    cursor := start.after_batch || '-' || start.after_id;
    for e in select * from paddock.events
             where tenant_id = c.tenant_id and (batch, id) > (start.after_batch, start.after_id)
               and (c.only_scope is null or scope_id = c.only_scope) and (c.only_subject is null or subject = c.only_subject)
             order by batch, id limit paddock.page_size(c.params)
    loop
        bytes := bytes + octet_length(to_jsonb(e)::text);
        exit when seen > 0 and bytes > paddock.page_bytes();
        cursor := e.batch || '-' || e.id;
        seen := seen + 1;
        continue when c.bound and e.subject is not null and paddock.awaits_erasure(c.tenant_id, e.scope_id) or paddock.event_is_withdrawn(e);
        if paddock.event_action(e.type) = any (c.actions) then
            items := items || paddock.show(e);
        end if;
    end loop;
    -- A filtered reader that finds nothing moves to the end of the feed. Otherwise its cursor would stay behind, and be refused
    -- once other events were pruned.
    if seen = 0 and num_nonnulls(c.only_scope, c.only_subject) > 0 then
        cursor := last + 1 || '-0';
    end if;
    return paddock.reply(200, jsonb_build_object('items', items, 'next', cursor),
                         jsonb_build_object('full', seen = paddock.page_size(c.params) or bytes > paddock.page_bytes()
                                                    or not published));
end
$$;

-- Removes the oldest events, up to the first that must be kept.
create function paddock.feed_prune(tenant uuid, before timestamptz) returns void language plpgsql as $$
begin
    with pruned as (
        delete from paddock.events where ctid = any (array(
            select ctid from (select ctid, max(created_at) over (order by batch, id) as newest
                              from paddock.events where tenant_id = tenant order by batch, id limit 5000) as oldest
            where newest < before))
        returning batch, id)
    update paddock.usage set events_pruned = p.batch, events_pruned_id = p.id
    from (select * from pruned order by batch desc, id desc limit 1) as p where tenant_id = tenant;
end
$$;

-- Servers tell each other of changes by NOTIFY, after the commit and coalesced.
create function api.notify(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform pg_notify(channel, (request ->> 'server') || ' ' || topic)
    from paddock.installation, jsonb_object_keys(request -> 'topics') as topic;
    reply := '{}';
end
$$;

-- NOTIFY is only a hint: a server can die between its commit and its NOTIFY, and LISTEN does not work through every pooler. So
-- each server also asks, once a second, for the topics of all that was committed since its last snapshot. That is the only use of
-- an event's `xid`.
create function api.changes(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    last_look pg_snapshot := coalesce((request ->> 'snapshot')::pg_snapshot, pg_current_snapshot());
begin
    perform paddock.feeds_publish(clock_timestamp() + interval '200 milliseconds');
    reply := jsonb_build_object('more', jsonb_build_object('snapshot', pg_current_snapshot()::text, 'topics', array(
        select unnest(array['events:' || tenant_id, topic]) from (
            select tenant_id, topic from paddock.new_events where not pg_visible_in_snapshot(xid, last_look)
            union all
            select tenant_id, topic from paddock.events where xid = any (array(select pg_snapshot_xip(last_look)))
            union all
            select tenant_id, topic from paddock.events
            where xid >= pg_snapshot_xmax(last_look) and xid < pg_snapshot_xmax(pg_current_snapshot())) as committed
        union
        select 'command:' || id from paddock.commands where state = 'running' and output_at > now() - interval '2 seconds'
        limit 20000)));
end
$$;
