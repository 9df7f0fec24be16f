-- Where the files of a scope, or of a subject's memories, are. Their home is the store, and a worker has a working copy.
--
--   none -> made          a worker made a blank disk
--   made -> missing       its worker has lost it, with changes that no checkpoint has
--   any -> stored         it left its worker: drained, dropped, restored or recovered. Any copy there is out of date
--   stored -> made        a worker laid its checkpoint out
--
-- A worker lets nothing write to a disk until it has *opened* it here, which sets `changed_at`. Only a save clears that
-- again, and only one that the worker began after it had stopped all writing (saves.sql). So a disk whose `changed_at`
-- is null can be taken from a worker at any time, without asking it: it cannot open the disk again.
--
-- Rows are locked in this order: the scope, its sandbox, its disk, its memories' disk, a job.

create function paddock.disk_lock(tenant uuid, its_id uuid, its_kind text, whose text) returns paddock.disks language plpgsql as $$
declare
    d paddock.disks;
begin
    loop
        select * into d from paddock.disks where tenant_id = tenant and id = its_id for no key update;
        exit when found;
        insert into paddock.disks (tenant_id, id, kind, subject) values (tenant, its_id, its_kind, whose) on conflict do nothing;
    end loop;
    return d;
end
$$;

-- Locks a disk that a worker has named, and refuses unless it is still that worker's.
create function paddock.disk_confirm(named paddock.disks) returns paddock.disks language plpgsql as $$
declare
    d paddock.disks;
begin
    select * into d from paddock.disks where id = named.id and worker_id is not distinct from named.worker_id for no key update;
    if not found then
        perform paddock.refuse('conflict', 'The scope was deleted meanwhile, or is on another worker now.');
    end if;
    return d;
end
$$;

create function paddock.disk_announce(d paddock.disks, what text, data jsonb) returns void language sql
return case (d).kind
    when 'disks' then paddock.emit((d).tenant_id, 'scope.' || what, (d).id, (d).subject, data || jsonb_build_object('id', (d).id), 'scope:' || (d).id)
    else paddock.emit((d).tenant_id, 'subject.memories_' || what, null, (d).subject, data || jsonb_build_object('subject', (d).subject)) end;

create function paddock.disk_size_mb(d paddock.disks) returns bigint language sql stable
return coalesce((select (limits -> 'disk_mb')::bigint from paddock.scopes where tenant_id = (d).tenant_id and id = (d).id),
                (select size_mb from paddock.memories where id = (d).id));

-- Leaving a worker -------------------------------------------------------------------------------------------

-- Has the worker discard its copy. With `keep`, the copy has changes that were given up, and stays until its scope is deleted.
create function paddock.leave_over(worker uuid, its_id uuid, its_kind text, keep boolean default false) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    insert into paddock.leftovers as l
    values (worker, its_id, its_kind, coalesce((select generation from paddock.sandboxes where scope_id = its_id), 0), keep)
    on conflict (worker_id, disk_id) do update set generation = greatest(l.generation, excluded.generation), kept = l.kept or keep;
    perform paddock.poke(worker);
end
$$;

-- From here on the disk is what its checkpoint holds, and `target` lays that out at its next use. Whatever still runs on the
-- old copy is cut off. The caller holds the rows of the disk and of its sandbox.
create function paddock.disk_release(d paddock.disks, target uuid) returns void language plpgsql as $$
declare
    was_awake boolean := (select state <> 'stopped' from paddock.sandboxes where scope_id = d.id);
begin
    update paddock.disks set worker_id = target, state = case when worker_id is null then state else 'stored' end, revision = revision + 1,
                             changed_at = null, save_error = null, unavailable_at = null
    where tenant_id = d.tenant_id and id = d.id;
    if d.worker_id is null then
        return;
    end if;
    perform paddock.job_end(tenant_id, id) from paddock.snapshot_jobs where tenant_id = d.tenant_id and d.id in (scope_id, fork_id);
    perform paddock.leave_over(d.worker_id, d.id, d.kind);
    update paddock.sandboxes set worker_id = target, state = 'stopped', busy = false, has_disk = true,
                                 stale_generation = generation, stopped_generation = generation where scope_id = d.id;
    if was_awake then
        perform paddock.command_finish(d.tenant_id, id, '{"state": "lost"}') from paddock.commands
        where tenant_id = d.tenant_id and scope_id = d.id and state = 'running';
        perform paddock.emit(d.tenant_id, 'sandbox.stopped', d.id, d.subject, jsonb_build_object('id', d.id, 'died', false), 'scope:' || d.id);
    end if;
end
$$;

-- Releases a saved disk whose worker cannot be asked about its commands. One that came after the save has not started, or
-- the disk would have been opened, and now it never can. So it has failed, and is not lost.
create function paddock.disk_release_saved(d paddock.disks, target uuid) returns void language plpgsql as $$
begin
    perform paddock.command_finish(d.tenant_id, id, jsonb_build_object(
        'state', 'failed', 'error', 'The command did not reach its worker, and never started. Run it again.'))
    from paddock.commands
    where tenant_id = d.tenant_id and scope_id = d.id and state = 'running' and service is null and started_at >= d.saved_at;
    perform paddock.disk_release(d, target);
end
$$;

-- Releases a disk if it is saved and nothing is using it.
create function paddock.disk_release_idle(candidate paddock.disks, target uuid) returns void language plpgsql as $$
declare
    b paddock.sandboxes;
    d paddock.disks;
begin
    if candidate.kind = 'disks' then
        select * into b from paddock.sandboxes where scope_id = candidate.id for update skip locked;
        if not found or b.state <> 'stopped' or paddock.is_at_work(b) then
            return;
        end if;
    end if;
    select * into d from paddock.disks where id = candidate.id for no key update skip locked;
    if d.revision = candidate.revision and d.changed_at is null
       and (d.kind = 'disks' or not exists (select from paddock.memories_users(d))) then
        perform paddock.disk_release(d, target);
    end if;
end
$$;

-- Erases a deleted scope's or subject's checkpoints. Says whether the deletion must wait until the worker has erased its copy.
create function paddock.disk_forget(tenant uuid, its_id uuid) returns boolean language plpgsql as $$
declare
    d paddock.disks;
    must_wait boolean;
begin
    select * into d from paddock.disks where tenant_id = tenant and id = its_id for update;
    perform paddock.save_end_jobs(d, 0);
    perform paddock.checkpoint_remove(k) from paddock.checkpoints k where tenant_id = tenant and disk_id = its_id;
    delete from paddock.disks where tenant_id = tenant and id = its_id;
    must_wait := d.kind = 'disks' and (d.state <> 'stored' or (select address -> 'up' = 'true' from paddock.worker_addresses where id = d.worker_id));
    perform paddock.leave_over(d.worker_id, d.id, d.kind) where d.worker_id is not null and not must_wait;
    return must_wait is not false;
end
$$;

-- What a worker asks ----------------------------------------------------------------------------------------

-- A file from before the disk's last save or fetch counts as none.
create function paddock.worker_has_file(d paddock.disks, body jsonb) returns boolean language sql immutable
return (body -> 'has_file')::boolean and coalesce((body -> 'stamp')::bigint >= (d).stamp, true);

-- The worker has no file for a disk that it made.
create function paddock.disk_note_absent(d paddock.disks) returns paddock.disks language plpgsql as $$
begin
    update paddock.disks set state = case when changed_at is null then 'stored' else 'missing' end, revision = revision + 1
    where tenant_id = d.tenant_id and id = d.id returning * into d;
    perform paddock.checkpoint_orders_fail(d, jsonb_build_object('code', 'worker_unavailable', 'detail',
        'The scope''s worker has lost its disk. Go back to the last checkpoint with `paddock scope recover`.'));
    return d;
end
$$;

-- Before a worker uses a disk. The answer is {open}, {missing}, or {fetch} if it must first make the file: from the
-- checkpoint, or blank. A launch makes a new scope's blank disk itself.
create function paddock.disk_open(d paddock.disks, body jsonb) returns jsonb language plpgsql as $$
declare
    has_file boolean;
    writes boolean;
begin
    update paddock.sandboxes set has_disk = true where scope_id = d.id and (body -> 'has_file')::boolean and not has_disk;
    d := paddock.disk_confirm(d);
    has_file := paddock.worker_has_file(d, body);
    writes := has_file and (body -> 'writes')::boolean;
    -- A call from before a restore would start the restored files on the image and the base that the scope had then.
    if d.state = 'stored' and nullif((body -> 'generation')::bigint, 0) <= (select stale_generation from paddock.sandboxes where scope_id = d.id) then
        perform paddock.refuse('conflict', 'The sandbox was stopped meanwhile. Try again.');
    end if;
    if not has_file and d.state = 'made' then
        d := paddock.disk_note_absent(d);
    end if;
    if d.state = 'stored' or d.state = 'none' and not has_file and not (body -> 'launches')::boolean then
        delete from paddock.leftovers where worker_id = d.worker_id and disk_id = d.id;
        return jsonb_build_object('fetch', jsonb_build_object('revision', d.revision, 'size_mb', paddock.disk_size_mb(d)) || coalesce(
            (select jsonb_strip_nulls(jsonb_build_object('tree', tree_id, 'without_workspace', without_workspace))
             from paddock.checkpoints where tenant_id = d.tenant_id and id = d.checkpoint_id), '{}'));
    elsif not has_file then
        return case d.state when 'missing' then '{"missing": true}' else '{"open": false}' end;
    elsif writes or d.state <> 'made' then
        update paddock.disks set state = 'made', revision = revision + 1, used_at = now(), unavailable_at = null,
                                 changed_at = coalesce(changed_at, case when writes then now() end),
                                 due_at = case when changed_at is null then now() + interval '5 minutes' else due_at end
        where tenant_id = d.tenant_id and id = d.id;
    end if;
    return jsonb_build_object('open', writes);
end
$$;

create function paddock.disk_fetched(d paddock.disks, body jsonb) returns jsonb language plpgsql as $$
begin
    d := paddock.disk_confirm(d);
    update paddock.disks set state = 'made', stamp = revision, used_at = now()
    where tenant_id = d.tenant_id and id = d.id and state in ('stored', 'none') and revision = (body -> 'revision')::bigint;
    return '{}';
end
$$;

-- An order to discard may be old when it is carried out. So the worker asks again while it keeps all others from the disk.
create function paddock.leftover_discard(worker uuid, body jsonb) returns jsonb language plpgsql as $$
declare
    disk uuid := body ->> 'scope_id';
begin
    if body @> '{"done": true}' then
        delete from paddock.leftovers where worker_id = worker and disk_id = disk;
    end if;
    return jsonb_build_object('due', exists (select from paddock.leftovers where worker_id = worker and disk_id = disk and not kept));
end
$$;

-- The cold tier. A worker drops saved disks after a day, or sooner if it or the disk's tenant is short of room there.
create function paddock.drop_cold_disks(worker uuid, room jsonb) returns void language plpgsql as $$
declare
    crowding uuid[] := paddock.texts(room -> 'crowding');
    is_short boolean := room @> '{"short": true}';
    before timestamptz := case when is_short or crowding <> '{}' then now() - interval '5 seconds' else now() - interval '1 day' end;
begin
    -- Wait for the worker to erase the disks that it has dropped already. That may free enough.
    if exists (select from paddock.leftovers where worker_id = worker and not kept offset 8) then
        return;
    end if;
    perform paddock.attempt('select paddock.disk_release_idle($1, $2)', d, worker) from (
        select d from paddock.disks d where worker_id = worker and changed_at is null and state <> 'stored' and used_at < before
            and (is_short or tenant_id = any (crowding) or used_at < now() - interval '1 day')
            and case kind when 'disks' then (select state = 'stopped' from paddock.sandboxes where scope_id = d.id)
                          else not exists (select from paddock.memories_users(d)) end
        order by used_at limit 8) as oldest;
end
$$;

-- What a worker's sync adds for disks.
create function paddock.sync_disks(worker uuid, body jsonb) returns jsonb language plpgsql as $$
begin
    perform paddock.drop_cold_disks(worker, body -> 'room');
    return paddock.sync_saves(worker, body) || jsonb_build_object('discard', array(
        select jsonb_build_object('id', disk_id, 'kind', kind, 'generation', generation) from paddock.leftovers
        where worker_id = worker and not kept limit 200));
end
$$;

create function paddock.abandon_disk(b paddock.sandboxes) returns void language plpgsql as $$
begin
    perform paddock.leave_over(b.worker_id, b.scope_id, 'disks'), paddock.scope_finish_deleting(b.tenant_id, b.scope_id);
end
$$;

create function paddock.sweep_leftovers() returns void language plpgsql as $$
begin
    -- Deletions do not wait for a worker that was revoked or has left. It is told if it ever comes back.
    perform paddock.attempt('select paddock.abandon_disk($1)', b) from (
        select b from paddock.workers w join paddock.sandboxes b on b.worker_id = w.id
        where (w.key_hash is null or paddock.has_left(w)) and b.state = 'deleting' order by random() limit 200) as due;
    update paddock.leftovers set kept = false where ctid = any (array(
        select ctid from paddock.leftovers where kept and not exists (select from paddock.disks where id = disk_id offset 0)
        for no key update skip locked));
end
$$;
