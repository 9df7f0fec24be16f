-- What happens by the clock, and what is finished in the background. Every step is a bounded batch that skips
-- rows in use, and can be repeated.

create function paddock.sweep_expired() returns void language plpgsql as $$
begin
    perform paddock.scope_delete(s) from (select t as s from paddock.scopes t where expires_at <= now() and deleted_at is null
                                          limit 200 for no key update skip locked) as due;
    perform paddock.approval_lapse(a, 'expired') from (
        select p as a from paddock.approvals p join paddock.scopes s on s.tenant_id = p.tenant_id and s.id = p.scope_id
        where p.state = 'pending' and p.expires_at <= now() limit 200 for no key update of s skip locked) as due;
    perform paddock.grant_end(g, 'expired') from (
        select r as g from paddock.grants r join paddock.scopes s on s.tenant_id = r.tenant_id and s.id = r.scope_id
        where r.ended_at is null and r.expires_at <= now() limit 200 for no key update of s skip locked) as due;
    delete from paddock.keys where ctid = any (array(select ctid from paddock.keys where expires_at < now() - interval '1 day' limit 1000));
end
$$;

create function paddock.sweep_idle() returns void language plpgsql as $$
begin
    -- The idle time starts when the last lease ends.
    with ended as (delete from paddock.leases where ctid = any (array(
                       select ctid from paddock.leases where expires_at <= now() limit 1000 for update skip locked)) returning *)
    update paddock.sandboxes b set used_at = greatest(b.used_at, l.expires_at) from ended l where b.scope_id = l.scope_id;
    perform paddock.sandbox_stop_parked(b) from (
        select l as b from paddock.sandboxes l where state = 'live' and used_at < now() - make_interval(secs => idle_seconds)
          -- A sandbox that nobody can reach is not idle.
          and worker_id <> all (array(select id from paddock.workers where protocol_mismatch is not null))
        offset 0) as idle -- or the planner asks in_use first, of every live sandbox
    where not paddock.in_use(b);
end
$$;

-- A worker ends its own commands. These are those of a worker that has not come back by their deadline.
create function paddock.sweep_lost() returns void language plpgsql as $$
begin
    perform paddock.command_finish(tenant_id, id, '{"state": "lost"}') from (
        select m.tenant_id, m.id from paddock.commands m join paddock.workers w on w.id = m.worker_id
        where m.state = 'running' and w.seen_at < now() - interval '1 minute'
          and (m.cancel or paddock.seconds_left(m) < -60) limit 200) as due;
end
$$;

-- Removes some of a command's output, and says whether that was all.
create function paddock.prune_output(tenant uuid, command uuid) returns boolean language plpgsql as $$
declare
    removed integer;
begin
    delete from paddock.command_events where ctid = any (array(
        select ctid from paddock.command_events where tenant_id = tenant and command_id = command limit 2000));
    get diagnostics removed = row_count;
    return removed < 2000;
end
$$;

-- Deletes up to 2,000 rows that match, and says whether that was all.
create function paddock.delete_some(relation regclass, condition text, tenant uuid, scope uuid default null)
returns boolean language plpgsql as $$
declare
    removed integer;
begin
    execute format('delete from %1$s where ctid = any (array(select ctid from %1$s where %2$s limit 2000))', relation, condition)
    using tenant, scope;
    get diagnostics removed = row_count;
    return removed < 2000;
end
$$;

create function paddock.sweep_retention(keep jsonb, deadline timestamptz) returns void language plpgsql as $$
declare
    m record;
begin
    delete from paddock.idempotency where ctid = any (array(select ctid from paddock.idempotency
        where created_at < now() - make_interval(secs => (keep -> 'idempotency')::bigint) limit 5000 for update skip locked));
    delete from paddock.egress where ctid = any (array(select ctid from paddock.egress
        where ended_at < now() - make_interval(secs => (keep -> 'egress')::bigint) limit 5000));
    perform paddock.feeds_prune(now() - make_interval(secs => (keep -> 'events')::bigint));
    for m in select tenant_id, id from paddock.commands where last_event > 0 and not output_pruned and state <> 'running'
                 and finished_at < now() - make_interval(secs => (keep -> 'output')::bigint) limit 5000 loop
        exit when clock_timestamp() > deadline or not paddock.prune_output(m.tenant_id, m.id);
        update paddock.commands set output_pruned = true where tenant_id = m.tenant_id and id = m.id;
    end loop;
end
$$;

-- Erases what an offboarded subject's scope recorded. Its commands stay as bare counts for usage.
create function paddock.erase_scope(s paddock.scopes, deadline timestamptz) returns void language plpgsql as $$
declare
    m record;
    in_scope constant text := 'tenant_id = $1 and scope_id = $2';
begin
    for m in select id from paddock.commands where tenant_id = s.tenant_id and scope_id = s.id
                                               and not (output_pruned and command = '') loop
        if clock_timestamp() > deadline or not paddock.prune_output(s.tenant_id, m.id) then
            return;
        end if;
        update paddock.commands set command = '', error = null, output_pruned = true where tenant_id = s.tenant_id and id = m.id;
    end loop;
    -- Until the worker has reported the end, more may come. Events are erased once they are in the feed.
    if not exists (select from paddock.new_events where tenant_id = s.tenant_id and scope_id = s.id)
       and paddock.delete_some('paddock.approvals', in_scope, s.tenant_id, s.id)
       and paddock.delete_some('paddock.egress', in_scope, s.tenant_id, s.id)
       and paddock.delete_some('paddock.idempotency', in_scope, s.tenant_id, s.id)
       and paddock.delete_some('paddock.events', in_scope || ' and type !~ ''^scope''', s.tenant_id, s.id) and s.state = 'deleted'
    then
        delete from paddock.command_events e using paddock.commands c
        where c.tenant_id = s.tenant_id and c.scope_id = s.id and e.tenant_id = c.tenant_id and e.command_id = c.id;
        update paddock.owners set thread_id = '' where tenant_id = s.tenant_id and scope_id = s.id;
        update paddock.scopes set erasing = false, thread_id = '', skills = null, network = network || '{"allow": [], "deny": []}'
        where tenant_id = s.tenant_id and id = s.id;
    end if;
end
$$;

-- Deletes a deleted tenant's scopes, waits for the workers, then empties every table that has its id.
create function paddock.purge_tenant(tenant uuid) returns void language plpgsql as $$
declare
    relation regclass;
begin
    perform paddock.scope_delete(s) from (select t as s from paddock.scopes t where tenant_id = tenant and deleted_at is null limit 200) as live;
    update paddock.memories set subject = null where tenant_id = tenant and subject is not null;
    if not paddock.snapshots_purge(tenant)
       or exists (select from paddock.scopes where tenant_id = tenant and state in ('active', 'deleting'))
       or exists (select from paddock.memories where tenant_id = tenant and worker_id is not null) then
        return;
    end if;
    -- Without its feed, no event moves to a table that has been emptied. Tables that others refer to go last.
    delete from paddock.feeds where tenant_id = tenant;
    for relation in select c.oid from pg_class c join pg_attribute a on a.attrelid = c.oid and a.attname = 'tenant_id'
                    where c.relnamespace = 'paddock'::regnamespace and c.relkind = 'r' and c.relname <> 'dashboard_logins'
                    order by exists (select from pg_constraint where confrelid = c.oid), c.relname = 'scopes' loop
        if not paddock.delete_some(relation, 'tenant_id = $1', tenant) then
            return;
        end if;
    end loop;
    delete from paddock.tenants where id = tenant;
end
$$;

create function paddock.sweep_removed(deadline timestamptz) returns void language plpgsql as $$
begin
    perform paddock.sweep_offboardings(deadline);
    perform paddock.erase_scope(s, deadline)
    from (select t as s from paddock.scopes t where erasing order by state <> 'deleted', deleted_at desc limit 100) as due
    where clock_timestamp() < deadline;
    perform paddock.purge_tenant(id) from (select id from paddock.tenants where deleted_at is not null order by random() limit 20) as due
    where clock_timestamp() < deadline;
    delete from paddock.memories where subject is null and worker_id is null;
end
$$;

-- Each server calls this once a second, and one of them does the work. `settled` says that the server
-- has been up long enough for workers to have been heard.
create function api.sweep(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    deadline timestamptz := clock_timestamp() + interval '200 milliseconds';
begin
    if paddock.try_turn('sweep') then
        perform paddock.sweep_fleet((request -> 'settled')::boolean), paddock.sweep_expired(), paddock.sweep_idle();
        if (request -> 'settled')::boolean then
            perform paddock.sweep_lost();
        end if;
        perform paddock.sweep_removed(deadline), paddock.sweep_retention(request -> 'keep', deadline + interval '100 milliseconds');
        perform paddock.sweep_snapshots(deadline + interval '200 milliseconds');
    end if;
    reply := paddock.answer(paddock.reply(200));
end
$$;
