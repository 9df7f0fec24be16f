-- Recovering a scope whose worker is gone.

-- Takes the scope from its worker, which can then report nothing for it, and gives it another. Says whether its
-- memories had to be left behind too. It spans tenants' workers, so it runs as the owner.
create function paddock.sandbox_abandon(s paddock.scopes) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    b paddock.sandboxes;
    m paddock.memories;
    target uuid;
begin
    perform paddock.move_end(batch, false) from paddock.moves where tenant_id = s.tenant_id and disk_id = s.id;
    select * into b from paddock.sandboxes where scope_id = s.id for no key update;
    if not found or b.disk <> 'missing' and (select paddock.is_up(w) from paddock.workers w where id = b.worker_id) then
        perform paddock.refuse('conflict', 'The scope''s disk is not lost: its worker is up, or it never had one.');
    end if;
    select * into m from paddock.memories where tenant_id = s.tenant_id and subject = s.subject and s.memories for update;
    target := coalesce((select id from paddock.workers w where id = m.worker_id and paddock.is_up(w)), paddock.choose_worker(s));
    if exists (select from paddock.leftovers where worker_id = target and disk_id in (s.id, m.id)) then
        update paddock.leftovers set kept = false where worker_id = target and disk_id in (s.id, m.id);
        perform paddock.poke(target);
        return null;
    end if;
    perform paddock.command_finish(s.tenant_id, id, '{"state": "lost"}') from paddock.commands
    where tenant_id = s.tenant_id and scope_id = s.id and state = 'running';
    perform paddock.leave_over(b.worker_id, s.id, 'disks', true) where target <> b.worker_id;
    update paddock.sandboxes set worker_id = target, state = 'stopped', disk = 'none', busy = false, must_move = false,
                                 stale_generation = generation, stopped_generation = generation where scope_id = s.id;
    if m.worker_id <> target then
        perform paddock.leave_over(m.worker_id, m.id, 'memories', true);
        update paddock.memories set worker_id = target, disk = 'none' where tenant_id = m.tenant_id and id = m.id;
        -- If the worker returns, the subject's other scopes follow their memories.
        update paddock.sandboxes set must_move = true where worker_id <> target and scope_id in (
            select id from paddock.scopes where tenant_id = s.tenant_id and subject = s.subject and memories);
    end if;
    return paddock.memories_give_up(s) or coalesce(m.worker_id <> target, false);
end
$$;

create function op.scope_recover(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    s paddock.scopes := c.scope;
    n paddock.snapshots;
    memories_lost boolean;
begin
    if exists (select from paddock.sandboxes b join paddock.worker_addresses w on w.id = b.worker_id
               where b.tenant_id = s.tenant_id and b.scope_id = s.id and b.disk <> 'missing' and (w.address -> 'up')::boolean) then
        -- Its own disk is there, and is left as it is.
        if paddock.memories_give_up(s) then
            update paddock.scopes set revision = revision + 1 where tenant_id = s.tenant_id and id = s.id returning * into s;
            perform paddock.scope_announce(s, 'scope.recovered');
            return paddock.reply(200, jsonb_build_object('scope_id', s.id, 'snapshot_id', null, 'snapshot_created_at', null,
                                                         'snapshot_age_seconds', null, 'memories_lost', true));
        end if;
    end if;
    select * into n from paddock.snapshots
    where tenant_id = s.tenant_id and (scope_id = s.id and record ->> 'root' = '/workspace' or id = s.from_snapshot)
    order by seq desc limit 1 for key share;
    memories_lost := paddock.sandbox_abandon(s);
    if memories_lost is null then
        return paddock.reply(null, null, '{"error": {"code": "worker_unavailable",
            "detail": "The chosen worker is still discarding an old copy of the scope. Try again shortly."}}');
    elsif n.id is null and not c.body @> '{"empty": true}' then
        perform paddock.refuse('conflict', 'The scope has no snapshot of /workspace. Wait for its worker, or accept an empty workspace with "empty": true.');
    end if;
    update paddock.scopes set revision = revision + 1 where tenant_id = s.tenant_id and id = s.id returning * into s;
    s := paddock.scope_rebase(s, n.id);
    -- Either side may have lost what was merged. A merge must neither take that for done, nor for a deletion.
    perform paddock.merges_forget(s.tenant_id, s.id, null), paddock.merges_forget(s.tenant_id, null, s.id),
            paddock.scope_announce(s, 'scope.recovered');
    return paddock.reply(200, jsonb_build_object(
        'scope_id', s.id, 'snapshot_id', n.id, 'snapshot_created_at', paddock.rfc3339(n.created_at),
        'snapshot_age_seconds', floor(extract(epoch from now() - n.created_at)), 'memories_lost', memories_lost));
end
$$;
