-- Giving up changes that only a lost worker has. It is never done unasked, and always announced.

-- Whether its worker is down, or has lost it.
create function paddock.is_out_of_reach(d paddock.disks) returns boolean language sql stable
return coalesce((d).state = 'missing' or (select not paddock.is_up(w) from paddock.workers w where id = (d).worker_id), false);

-- The worker may return, and what it has may be worth saving by hand.
create function paddock.keep_old_copy(d paddock.disks) returns void language sql
return case when (d).changed_at is not null and (d).state = 'made' then paddock.leave_over((d).worker_id, (d).id, (d).kind, true) end;

-- How far back a disk goes.
create function paddock.setback(d paddock.disks, k paddock.checkpoints) returns jsonb language sql stable
return jsonb_build_object('checkpoint_id', (k).id, 'checkpoint_taken_at', paddock.rfc3339((k).taken_at),
                          'checkpoint_age_seconds', floor(extract(epoch from now() - (k).taken_at)),
                          'lost_since', paddock.rfc3339((d).changed_at));

-- The caller holds the row. Whichever scope uses them next chooses their worker.
create function paddock.memories_recover(m paddock.disks) returns jsonb language plpgsql as $$
declare
    outcome jsonb := paddock.setback(m, (select k from paddock.checkpoints k where tenant_id = m.tenant_id and id = m.checkpoint_id));
begin
    perform paddock.keep_old_copy(m), paddock.memories_release(m, m.worker_id), paddock.disk_announce(m, 'recovered', outcome);
    return outcome;
end
$$;

-- The newest snapshot of /workspace that has changes which the checkpoint lacks. What counts is when it was begun, since a
-- snapshot that was slow to store can be older than a checkpoint that was stored before it.
create function paddock.later_snapshot(s paddock.scopes, d paddock.disks) returns paddock.snapshots language plpgsql as $$
declare
    n paddock.snapshots;
begin
    select * into n from paddock.snapshots
    where tenant_id = s.tenant_id and d.changed_at is not null
      and (scope_id = s.id and record ->> 'root' = '/workspace' or id = s.from_snapshot)
      and (d.checkpoint_id is null or scope_id is not distinct from s.id and began_at > d.changed_at)
    order by seq desc limit 1 for key share;
    return n;
end
$$;

-- Brings a scope back from its checkpoint, with the workspace of any later snapshot. The caller holds the scope's row.
-- It looks at all workers, so it runs as the owner.
create function paddock.scope_recover(s paddock.scopes, accept_empty boolean) returns jsonb
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    d paddock.disks;
    m paddock.disks;
    k paddock.checkpoints;
    n paddock.snapshots;
    memories_lost boolean := false;
    outcome jsonb;
begin
    perform paddock.memories_lock_users(paddock.memories_disk(s)) where s.memories;
    perform from paddock.sandboxes where scope_id = s.id for no key update;
    d := paddock.disk_lock(s.tenant_id, s.id, 'disks', s.subject);
    -- A subject's or a tenant's memories are erased before its last scopes are.
    if (paddock.memories_disk(s)).id is not null then
        m := paddock.memories_lock(s);
        memories_lost := m.changed_at is not null and paddock.is_out_of_reach(m);
    end if;
    if paddock.is_out_of_reach(d) then
        select * into k from paddock.checkpoints where tenant_id = d.tenant_id and id = d.checkpoint_id;
        n := paddock.later_snapshot(s, d);
        if d.changed_at is not null and k.id is null and n.id is null and s.base_tree is null and not accept_empty then
            perform paddock.refuse('conflict', 'The scope has no checkpoint, and no snapshot of /workspace. Wait for its worker, '
                                               'or accept an empty scope with "empty": true.');
        elsif k.id is not null and n.id is not null then
            k.base_tree := n.tree_id;
            k.without_workspace := true;
            k.config := k.config || jsonb_build_object('from_snapshot', n.id);
            k.id := paddock.checkpoint_add_automatic(d, k);
        end if;
        if d.changed_at is null then
            perform paddock.disk_release_saved(d, coalesce(paddock.other_worker(s), d.worker_id));
        else
            perform paddock.keep_old_copy(d);
            s := paddock.scope_rebase(paddock.scope_rewind(s, d, k, coalesce(paddock.other_worker(s), d.worker_id)), n.id);
        end if;
        outcome := paddock.setback(d, k);
    elsif memories_lost then
        outcome := paddock.setback(null, null); -- its own disk is left as it is
    else
        perform paddock.refuse('conflict', 'The scope''s disk is not lost: its worker is up, or it never had one.');
    end if;
    outcome := outcome || jsonb_build_object(
        'scope_id', s.id, 'snapshot_id', n.id, 'snapshot_created_at', paddock.rfc3339(n.created_at),
        'snapshot_age_seconds', floor(extract(epoch from now() - n.created_at)), 'memories_lost', memories_lost,
        'memories', case when memories_lost then paddock.memories_recover(m) end);
    perform paddock.disk_announce(d, 'recovered', outcome || jsonb_build_object('state', s.state, 'revision', s.revision));
    return outcome;
end
$$;

create function op.scope_recover(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.reply(200, paddock.scope_recover(c.scope, coalesce(c.body @> '{"empty": true}', false)));
end
$$;

-- Recovers a disk that was chosen without a lock, unless it has changed since. Says what became of it, or why nothing did.
create function paddock.disk_recover(chosen paddock.disks, accept_empty boolean) returns jsonb language plpgsql as $$
declare
    about jsonb := jsonb_build_object('tenant_id', chosen.tenant_id, 'subject', chosen.subject,
                                      'scope_id', case chosen.kind when 'disks' then chosen.id end);
    s paddock.scopes;
    d paddock.disks;
begin
    select * into s from paddock.scopes where tenant_id = chosen.tenant_id and id = chosen.id for no key update;
    perform paddock.memories_lock_users(case chosen.kind when 'disks' then paddock.memories_disk(s) else chosen end);
    perform from paddock.sandboxes where scope_id = chosen.id for no key update;
    select * into d from paddock.disks where id = chosen.id for no key update;
    if d.revision is distinct from chosen.revision or not paddock.is_out_of_reach(d) then
        return null;
    end if;
    return about || '{"recovered": true}' || case d.kind when 'disks' then paddock.scope_recover(s, accept_empty)
                                                         else paddock.memories_recover(d) end;
exception when sqlstate 'PD000' then
    return about || paddock.setback(chosen, null) || jsonb_build_object('recovered', false, 'error', sqlerrm);
end
$$;

-- Those with unsaved changes come first. Scopes that have nothing to go back to come last, so a repeat always gets further.
create function op.worker_recover(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    most constant integer := 500;
    accept_empty boolean := coalesce(c.body @> '{"empty": true}', false);
    dry_run boolean := coalesce(c.body @> '{"dry_run": true}', false);
    is_up boolean := (op.worker_get(c)).body ->> 'state' = 'up';
    lost paddock.disks[];
    items jsonb[];
begin
    lost := array(
        select d from (select d from paddock.disks d where worker_id = c.id and changed_at is not null and (state = 'missing' or not is_up)
                       union all
                       select d from paddock.disks d where worker_id = c.id and changed_at is null and state <> 'stored'
                                                       and kind = 'disks' and not is_up) as held
        order by (d).kind = 'disks' and (d).checkpoint_id is null and not accept_empty and not exists (
                     select from paddock.snapshots where tenant_id = (d).tenant_id and scope_id = (d).id),
                 (d).changed_at, (d).id limit most + 1);
    if is_up and cardinality(lost) = 0 then
        perform paddock.refuse('conflict', 'The worker is up, and has lost nothing. To empty it, drain it.');
    end if;
    begin
        -- Memories go first, or they would be recovered with the first of their scopes and not be listed.
        items := array_remove(array(select paddock.disk_recover(d, accept_empty)
                                    from (select d from unnest(lost[:most]) d order by kind = 'disks', changed_at) as in_order), null);
        if dry_run then
            raise sqlstate 'PD001';
        end if;
    exception when sqlstate 'PD001' then
        null;
    end;
    return paddock.reply(200, jsonb_build_object('items', items, 'dry_run', dry_run, 'more', cardinality(lost) > most));
end
$$;

create function paddock.disk_note_unavailable(chosen paddock.disks) returns void language plpgsql as $$
declare
    d paddock.disks;
begin
    update paddock.disks set unavailable_at = now() where id = chosen.id and revision = chosen.revision and changed_at is not null
    returning * into d;
    perform paddock.disk_announce(d, 'unavailable', jsonb_build_object(
        'unsaved_since', paddock.rfc3339(d.changed_at), 'checkpoint_taken_at',
        (select paddock.rfc3339(taken_at) from paddock.checkpoints where tenant_id = d.tenant_id and id = d.checkpoint_id)))
    where d.id is not null;
end
$$;

-- Announces the disks whose unsaved changes are on a lost worker, and recovers them for tenants that have set
-- auto_recover_seconds. A scope with no checkpoint is emptied only if its changes are at most five minutes old, which is what any
-- scope may lose.
create function paddock.sweep_unavailable(settled boolean, deadline timestamptz) returns void language plpgsql as $$
declare
    w paddock.workers;
    -- No worker is heard during an outage of the servers or the database, so that time does not count against any of them.
    heard_since timestamptz := (select min(coalesce(back_at, '-infinity')) from paddock.workers r where paddock.is_up(r));
begin
    update paddock.disks set unavailable_at = null where ctid = any (array(
        select ctid from paddock.disks d where unavailable_at is not null and state = 'made' and not paddock.is_out_of_reach(d)
        limit 1000 for no key update skip locked));
    for w in select * from paddock.workers r where case when not paddock.is_up(r) then settled or paddock.is_gone(r) end loop
        perform paddock.attempt('select paddock.disk_note_unavailable($1)', d) from (
            select d from paddock.disks d where worker_id = w.id and changed_at is not null and unavailable_at is null limit 200) as due;
    end loop;
    perform paddock.attempt('select paddock.disk_note_unavailable($1)', d) from (
        select d from paddock.disks d where worker_id is not null and state = 'missing' and unavailable_at is null limit 200) as due;
    perform paddock.attempt('select paddock.disk_recover($1, $2)', d, is_new) from (
        select d, d.changed_at > silent_since - interval '5 minutes' as is_new
        from paddock.disks d, lateral (
            select case when d.state = 'missing' then d.unavailable_at when paddock.is_gone(r) then seen_at end as silent_since
            from paddock.workers r where id = d.worker_id offset 0) as its_worker
        where d.unavailable_at is not null
          and silent_since is not null
          and greatest(silent_since, case when d.state <> 'missing' then heard_since end)
              < now() - make_interval(secs => (select auto_recover_seconds from paddock.tenants where id = d.tenant_id))
        order by random() limit 200) as due
    where clock_timestamp() < deadline;
end
$$;
