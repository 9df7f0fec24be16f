-- What happens by the clock, and what is finished in the background. Every step is a bounded batch, and can be repeated.
--
-- An item that is locked or fails holds up only itself: each goes through paddock.attempt, and a batch is drawn at
-- random from what is due, so that items which fail every time cannot keep the others out of it.

-- Runs a statement on $1 and $2. If it fails it is undone, and left for a later sweep. The first failure that is more than
-- a lock is kept for the server's log.
create function paddock.attempt(statement text, first anyelement default null::integer, second anycompatible default null::integer)
returns void language plpgsql as $$
begin
    execute statement using first, second;
exception when lock_not_available then
    set local lock_timeout = '1ms'; -- many more items may need the same lock
when others then
    if paddock.is_outage(sqlstate) then
        raise;
    end if;
    perform set_config('paddock.sweep_failure', format('%s: %s', statement, left(sqlerrm, 200)), true)
    where coalesce(current_setting('paddock.sweep_failure', true), '') = '';
end
$$;

create function paddock.sweep_expired() returns void language plpgsql as $$
begin
    perform paddock.attempt('select paddock.scope_expire($1)', s) from (
        select t as s from paddock.scopes t where expires_at <= now() and deleted_at is null
        order by random() limit 200 for no key update skip locked) as due;
    perform paddock.attempt('select paddock.approval_lapse($1, ''expired'')', a) from (
        select a from (select a from paddock.approvals a where state = 'pending' and expires_at <= now() order by random()) p,
            lateral (select from paddock.scopes where tenant_id = (a).tenant_id and id = (a).scope_id for no key update skip locked) s
        limit 200) as due;
    perform paddock.attempt('select paddock.grant_end($1, ''expired'')', g) from (
        select g from (select g from paddock.grants g where ended_at is null and expires_at <= now() order by random()) r,
            lateral (select from paddock.scopes where tenant_id = (g).tenant_id and id = (g).scope_id for no key update skip locked) s
        limit 200) as due;
    delete from paddock.keys where ctid = any (array(
        select ctid from paddock.keys where expires_at < now() - interval '1 day' limit 1000 for update skip locked));
end
$$;

-- The idle time starts when the last lease ends.
create function paddock.lease_lapse(lease tid) returns void language plpgsql as $$
declare
    ended paddock.leases;
begin
    delete from paddock.leases where ctid = lease returning * into ended;
    update paddock.sandboxes set used_at = greatest(used_at, ended.expires_at) where scope_id = ended.scope_id;
end
$$;

create function paddock.sweep_idle() returns void language plpgsql as $$
begin
    perform paddock.attempt('select paddock.lease_lapse($1)', ctid) from (
        select ctid from paddock.leases where expires_at <= now() order by random() limit 1000 for update skip locked) as due;
    perform paddock.attempt('select paddock.sandbox_rest($1)', b) from (
        select b from (select b from paddock.sandboxes b where state = 'live' and sleep_order is null and idle_check_at <= now()
                                                           and used_at < now() - make_interval(secs => idle_seconds)
                       union all
                       select b from paddock.sandboxes b
                       where state = 'live' and sleep_order is not null and ordered_at < now() - interval '1 day') as due
        -- A sandbox that nobody can reach is not idle.
        where (b).worker_id <> all (array(select id from paddock.workers where protocol_mismatch is not null))
        offset 0) as idle -- or the planner asks rest_is_due first
    where paddock.rest_is_due(b);
end
$$;

-- Moves the next idle check later for sandboxes that were used meanwhile. Calls to them wait for these row locks until the sweep
-- commits, so this is its last step.
create function paddock.sweep_used() returns void language plpgsql as $$
begin
    update paddock.sandboxes set idle_check_at = used_at + make_interval(secs => idle_seconds) where ctid = any (array(
        select ctid from paddock.sandboxes
        where state = 'live' and sleep_order is null and idle_check_at <= now() and used_at >= now() - make_interval(secs => idle_seconds)
        limit 1000 for no key update skip locked));
end
$$;

-- A worker normally ends its own commands. This marks as lost those of a worker that has been silent for a minute, once they are
-- cancelled or a minute past their timeout. A service's run is lost once its sandbox has been told to stop.
create function paddock.sweep_lost() returns void language plpgsql as $$
begin
    perform paddock.attempt('select paddock.command_finish($1, $2, ''{"state": "lost"}'')', tenant_id, id) from (
        select m.tenant_id, m.id from paddock.commands m join paddock.workers w on w.id = m.worker_id
        where m.state = 'running' and w.seen_at < now() - interval '1 minute'
          and (m.cancel or coalesce(paddock.seconds_left(m) < -60,
                                    (select state from paddock.sandboxes where scope_id = m.scope_id) is distinct from 'live'))
          -- A pause has stopped its clock.
          and (m.cancel or (select state = 'live' and processes = 'asleep' from paddock.sandboxes where scope_id = m.scope_id) is not true)
        order by random() limit 200) as due;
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

-- These two look at a tenant's oldest rows alone, so they need no index on time.
create function paddock.commands_prune(tenant uuid, expiry timestamptz) returns void language plpgsql as $$
begin
    delete from paddock.commands where ctid = any (array(
        select ctid from paddock.commands
        where ctid = any (array(select ctid from paddock.commands where tenant_id = tenant and seq > 0 and state <> 'running'
                                order by seq limit 2000))
          and finished_at < expiry and not holds_output for update skip locked));
end
$$;

create function paddock.audit_prune(tenant uuid, expiry timestamptz) returns void language plpgsql as $$
begin
    delete from paddock.audit where ctid = any (array(
        select ctid from paddock.audit
        where ctid = any (array(select ctid from paddock.audit where tenant_id = tenant order by id limit 5000))
          and created_at < expiry for update skip locked));
end
$$;

-- What is older than this has been kept for as long as `keep` says. Null if it is kept for ever.
create function paddock.expiry(keep jsonb, kind text) returns timestamptz language sql stable
return now() - make_interval(secs => (keep ->> kind)::bigint);

create function paddock.sweep_records(keep jsonb, deadline timestamptz) returns void language plpgsql as $$
declare
    commands_expiry timestamptz := paddock.expiry(keep, 'commands');
    audit_expiry timestamptz := paddock.expiry(keep, 'audit');
    events_expiry timestamptz := paddock.expiry(keep, 'events');
    tenant uuid;
begin
    for tenant in select id from (select id from paddock.tenants union all select '00000000-0000-0000-0000-000000000000') as everyone
                  order by random() loop
        exit when clock_timestamp() > deadline;
        if (select created_at from paddock.events where tenant_id = tenant order by batch, id limit 1) < events_expiry then
            perform paddock.attempt('select paddock.feed_prune($1, $2)', tenant, events_expiry);
        end if;
        if commands_expiry > (select started_at from paddock.commands where tenant_id = tenant and seq > 0 and state <> 'running'
                              order by seq limit 1) then
            perform paddock.attempt('select paddock.commands_prune($1, $2)', tenant, commands_expiry);
        end if;
        if audit_expiry > (select created_at from paddock.audit where tenant_id = tenant order by id limit 1) then
            perform paddock.attempt('select paddock.audit_prune($1, $2)', tenant, audit_expiry);
        end if;
    end loop;
end
$$;

create function paddock.sweep_idempotency(expiry timestamptz) returns void language plpgsql as $$
begin
    delete from paddock.idempotency where ctid = any (array(
        select ctid from paddock.idempotency where created_at < expiry limit 5000 for update skip locked));
end
$$;

-- A worker reports each open connection twice a minute. If it was only out of reach, its next report corrects the row.
create function paddock.sweep_egress(expiry timestamptz, settled boolean) returns void language plpgsql as $$
begin
    update paddock.egress set open = false, reason = 'worker_lost' where settled and ctid = any (array(
        select ctid from paddock.egress where settled and open and ended_at < now() - interval '5 minutes'
        limit 5000 for no key update skip locked));
    perform paddock.records_delete('paddock.egress', 'ended_at < $1 and not open limit 5000 for update skip locked', expiry);
end
$$;

-- Erases what an offboarded subject's scope recorded. Its commands stay as bare counts for usage.
create function paddock.erase_scope(s paddock.scopes, deadline timestamptz) returns void language plpgsql as $$
declare
    m paddock.commands;
    freed bigint;
    in_scope constant text := 'tenant_id = $1 and scope_id = $2';
begin
    for m in select * from paddock.commands where tenant_id = s.tenant_id and scope_id = s.id and seq > 0
                                              and not (output_pruned and command = '' and refusals = '[]' and stored_output = 0) loop
        update paddock.commands set command = '', error = null, refusals = '[]', context = left(context, 0)
        where tenant_id = s.tenant_id and id = m.id returning * into m;
        freed := paddock.output_prune(m, m.stored_output);
        perform paddock.output_count(s.tenant_id, 0, freed) where freed > 0;
        if freed < m.stored_output or clock_timestamp() > deadline then
            return;
        end if;
    end loop;
    -- Until the worker has reported the end, more may come. Events are erased once they are in the feed.
    if not exists (select from paddock.new_events where tenant_id = s.tenant_id and scope_id = s.id)
       and paddock.records_erase('paddock.approvals', s)
       and paddock.records_erase('paddock.egress', s)
       and paddock.records_erase('paddock.requests', s)
       and paddock.delete_some('paddock.idempotency', in_scope, s.tenant_id, s.id)
       and paddock.delete_some('paddock.events', in_scope || ' and type !~ ''^scope''', s.tenant_id, s.id) and s.state = 'deleted'
    then
        update paddock.owners set thread_id = '' where tenant_id = s.tenant_id and scope_id = s.id;
        update paddock.scopes set erasing = false, thread_id = '', skills = null,
                                  network = network - 'requests' || '{"allow": [], "deny": []}'
        where tenant_id = s.tenant_id and id = s.id;
    end if;
end
$$;

-- Deletes a deleted tenant's scopes, waits for the workers, then empties every table that has its id.
create function paddock.purge_tenant(tenant uuid) returns void language plpgsql as $$
declare
    relation regclass;
begin
    perform paddock.attempt('select paddock.scope_delete($1)', s) from (
        select t as s from paddock.scopes t where tenant_id = tenant and deleted_at is null limit 200 for no key update skip locked) as live;
    perform paddock.attempt('select paddock.memories_erase($1)', m)
    from (select m from paddock.memories m where tenant_id = tenant limit 200) as some_of_them;
    if not paddock.snapshots_purge(tenant)
       or exists (select from paddock.scopes where tenant_id = tenant and state in ('active', 'deleting'))
       or exists (select from paddock.memories where tenant_id = tenant) then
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
    perform paddock.attempt('select paddock.erase_scope($1, $2)', s, deadline)
    from (select s from (select t as s from paddock.scopes t where erasing order by state <> 'deleted', deleted_at desc limit 1000) as newest
          order by (s).state <> 'deleted', random() limit 100) as due
    where clock_timestamp() < deadline;
    perform paddock.attempt('select paddock.purge_tenant($1)', id)
    from (select id from paddock.tenants where deleted_at is not null order by random() limit 20) as due
    where clock_timestamp() < deadline;
end
$$;

-- Each server calls this once a second, and one of them does the work. `settled` says that the server
-- has been up long enough for workers to have been heard.
create function api.sweep(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    deadline timestamptz;
    settled boolean := request @> '{"settled": true}';
    keep jsonb := request -> 'keep';
begin
    if paddock.try_turn('sweep') then
        set local lock_timeout = '50ms';
        perform paddock.attempt('select paddock.sweep_drains($1)', clock_timestamp() + interval '100 milliseconds');
        perform paddock.attempt('select paddock.sweep_unavailable($1, $2)', settled, clock_timestamp() + interval '100 milliseconds');
        perform paddock.attempt('select paddock.sweep_leftovers()');
        perform paddock.attempt('select paddock.sweep_templates($1)', settled);
        perform paddock.attempt('select paddock.sweep_backup_holds()');
        perform paddock.attempt('select paddock.sweep_cancellations()');
        perform paddock.attempt('select paddock.sweep_checkpoint_orders()');
        perform paddock.attempt('select paddock.sweep_meters()');
        deadline := clock_timestamp() + interval '200 milliseconds';
        perform paddock.attempt('select paddock.sweep_expired()');
        perform paddock.attempt('select paddock.sweep_idle()');
        perform paddock.attempt('select paddock.sweep_services()');
        perform paddock.attempt('select paddock.sweep_shares()');
        perform paddock.attempt('select paddock.sweep_lost()') where settled;
        perform paddock.attempt('select paddock.sweep_removed($1)', deadline);
        perform paddock.attempt('select paddock.sweep_idempotency($1)', paddock.expiry(keep, 'idempotency'));
        perform paddock.attempt('select paddock.sweep_egress($1, $2)', paddock.expiry(keep, 'egress'), settled);
        perform paddock.attempt('select paddock.sweep_requests($1)', paddock.expiry(keep, 'egress'));
        perform paddock.attempt('select paddock.sweep_approvals($1)', paddock.expiry(keep, 'egress'));
        -- Each of these has time of its own, so that a backlog in one cannot starve the next.
        perform paddock.attempt('select paddock.sweep_output($1, $2)', greatest(paddock.expiry(keep, 'output'), paddock.expiry(keep, 'commands')),
                                clock_timestamp() + interval '100 milliseconds');
        perform paddock.attempt('select paddock.sweep_records($1, $2)', keep, clock_timestamp() + interval '100 milliseconds');
        perform paddock.attempt('select paddock.sweep_offboardings($1)', clock_timestamp() + interval '200 milliseconds');
        perform paddock.attempt('select paddock.sweep_snapshots()');
        perform paddock.attempt('select paddock.sweep_record_quotas()');
        perform paddock.attempt('select paddock.sweep_used()');
    end if;
    reply := paddock.answer(paddock.reply(200, null, jsonb_build_object('failure', nullif(current_setting('paddock.sweep_failure', true), ''))));
end
$$;
