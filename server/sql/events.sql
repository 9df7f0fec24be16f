-- The tenant's feed of events, and how servers learn of each other's changes.

-- Adds to the tenant's feed.
create function paddock.emit(tenant uuid, type text, scope uuid, subject text, data jsonb, topic text default null)
returns void language plpgsql as $$
declare
    ignored text;
begin
    insert into paddock.events (tenant_id, type, scope_id, subject, data, topic)
    values (tenant, type, scope, subject, data, topic);
    ignored := paddock.effect(concat('events:', tenant, ' ', topic));
end
$$;

-- An event is shown to those who may read what it is about.
create function paddock.event_action(type text) returns text language sql immutable
return case when type ~ '^(approval|grant)\.' then 'approval:read' when type ~ '^key\.' then 'key:read'
            when type ~ '^(tenant|role|subject|lock|skill)\.' then 'tenant:read' else 'scope:read' end;

-- The oldest open transaction that could still add an event. One in another database or of a dashboard's login
-- cannot, and must not hold up every tenant's feed.
create function paddock.event_horizon() returns xid8 language plpgsql as $$
declare
    moment pg_snapshot := pg_current_snapshot();
begin
    return coalesce((select open from pg_snapshot_xip(moment) as open
                     where not exists (select from pg_stat_activity a where a.backend_xid = open::xid
                         and (a.datname <> current_database() or not has_schema_privilege(a.usesysid, 'api', 'usage')))
                     order by open limit 1), pg_snapshot_xmax(moment));
end
$$;

-- A cursor is "xid-id". Only transactions older than the oldest open one are read, since until then an earlier
-- event could still appear. more.held_back tells the server to look again soon.
create function op.event_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    horizon xid8 := paddock.event_horizon();
    cursor text := nullif(c.params ->> 'after', '');
    e paddock.events;
    items jsonb[] := '{}';
    seen integer := 0;
    held_back boolean := false;
begin
    if lower(cursor) = 'now' then
        cursor := horizon || '-0';
    elsif cursor !~ '^[0-9]{1,18}-[0-9]{1,18}$' then
        perform paddock.refuse('invalid_request', '"after" must be "now", or the "next" or "id" of an earlier answer.');
    elsif split_part(cursor, '-', 1)::xid8 < (select events_pruned from paddock.usage where tenant_id = c.tenant_id) then
        perform paddock.refuse('conflict', 'Events after this cursor have been pruned. Read the records afresh, and go on from "now".');
    elsif split_part(cursor, '-', 1)::xid8 > pg_snapshot_xmax(pg_current_snapshot()) then
        perform paddock.refuse('conflict', 'This cursor is from before the database was restored. Read the records afresh, and go on from "now".');
    end if;
    cursor := coalesce(cursor, (select events_pruned from paddock.usage where tenant_id = c.tenant_id) || '-0');
    for e in select * from paddock.events
             where tenant_id = c.tenant_id and (xid, id) > (split_part(cursor, '-', 1)::xid8, split_part(cursor, '-', 2)::bigint)
               and (c.only_scope is null or scope_id = c.only_scope) and (c.only_subject is null or subject = c.only_subject)
             order by xid, id limit paddock.page_size(c.params)
    loop
        held_back := e.xid >= horizon;
        exit when held_back;
        cursor := e.xid || '-' || e.id;
        seen := seen + 1;
        if paddock.event_action(e.type) = any (c.actions) then
            items := items || jsonb_build_object('id', cursor, 'type', e.type, 'scope_id', e.scope_id, 'subject', e.subject,
                                                 'data', e.data, 'created_at', paddock.rfc3339(e.created_at));
        end if;
    end loop;
    -- A filtered reader that finds nothing moves up to the horizon, or the pruning of others' events would overtake it.
    if seen = 0 and num_nonnulls(c.only_scope, c.only_subject) > 0 and split_part(cursor, '-', 1)::xid8 < horizon then
        cursor := horizon || '-0';
    end if;
    return paddock.reply(200, jsonb_build_object('items', items, 'next', cursor),
                         jsonb_build_object('held_back', held_back, 'full', seen = paddock.page_size(c.params)));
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

-- That is only a hint: a server can die between the two, and LISTEN does not pass every pooler. So each also asks,
-- once a second, for the topics of what was committed since its last look.
create function api.changes(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    last_look pg_snapshot := coalesce((request ->> 'snapshot')::pg_snapshot, pg_current_snapshot());
begin
    reply := jsonb_build_object('more', jsonb_build_object('snapshot', pg_current_snapshot()::text, 'topics', array(
        select unnest(array['events:' || tenant_id, topic]) from paddock.events
        where xid >= pg_snapshot_xmin(last_look) and not pg_visible_in_snapshot(xid, last_look)
        union
        select 'command:' || id from paddock.commands where state = 'running' and output_at > now() - interval '2 seconds'
        limit 20000)));
end
$$;
