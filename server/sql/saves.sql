-- Saving a disk as a checkpoint. The worker decides when; the database reminds it of disks that it does not know to be
-- unsaved, and passes on clients' orders. No server has a part in it that another could not take over.

-- `save` lists disks that are due, as many as the worker has asked for, and those for which a checkpoint was ordered.
create function paddock.sync_saves(worker uuid, body jsonb) returns jsonb language plpgsql as $$
declare
    passed_over uuid[] := paddock.texts(body #> '{wants_saves,except}');
    due jsonb[];
begin
    -- A worker that has just started does not know which disks are unsaved, and may have lost some. So all are due.
    update paddock.disks set due_at = now() where body ? 'first' and ctid = any (array(
        select ctid from paddock.disks where body ? 'first' and worker_id = worker and changed_at is not null and due_at > now()
        for no key update skip locked));
    with reminded as (
        update paddock.disks set due_at = now() + interval '1 minute' where ctid = any (array(
            select ctid from paddock.disks where worker_id = worker and changed_at is not null and due_at <= now()
                                             and tenant_id <> all (passed_over)
            order by due_at limit coalesce((body #> '{wants_saves,most}')::integer, 0) for no key update skip locked)) returning *)
    select array(select jsonb_build_object('id', id, 'kind', kind, 'tenant_id', tenant_id, 'urgent', false) from reminded) into due;
    return jsonb_build_object('save', due || array(
        select distinct jsonb_build_object('id', d.id, 'kind', d.kind, 'tenant_id', d.tenant_id, 'urgent', true)
        from paddock.checkpoints k, lateral (select * from paddock.disks where id = k.disk_id offset 0) d
        where k.taken_at is null and k.error is null and d.worker_id = worker));
end
$$;

create function paddock.save_end_jobs(d paddock.disks, spared integer) returns void language plpgsql as $$
begin
    perform paddock.job_end(tenant_id, id) from (
        select tenant_id, id from paddock.snapshot_jobs where tenant_id = d.tenant_id and scope_id = d.id and plan ->> 'kind' = 'checkpoint'
        order by seq desc offset spared) as earlier;
end
$$;

-- Answers with the job, or with none if there is nothing to save. `sealed` says that nothing can write to the disk until the
-- worker opens it again. The empty `packs` in the answer makes a server that has no store refuse (server/store/packs.c).
create function paddock.save_begin(d paddock.disks, body jsonb) returns jsonb language plpgsql as $$
declare
    s paddock.scopes;
    job uuid;
begin
    select * into d from paddock.disks where id = d.id and worker_id is not distinct from d.worker_id for no key update;
    -- The worker opened the disk, but a failover of the database may have lost that commit.
    if d.changed_at is null and d.state = 'made' and (body -> 'was_open')::boolean then
        d.changed_at := now();
    end if;
    if d.changed_at is null or not paddock.worker_has_file(d, body) and d.state = 'missing' then
        return '{}';
    elsif not paddock.worker_has_file(d, body) then
        perform paddock.disk_note_absent(d);
        return '{}';
    end if;
    update paddock.disks set state = 'made', revision = revision + 1, changed_at = d.changed_at, unavailable_at = null,
                             due_at = now() + interval '5 minutes'
    where tenant_id = d.tenant_id and id = d.id returning * into d;
    -- A save that was interrupted keeps what it had stored, for this one.
    perform paddock.save_end_jobs(d, 2);
    select * into s from paddock.scopes where tenant_id = d.tenant_id and id = d.id;
    insert into paddock.snapshot_jobs (tenant_id, scope_id, expires_at, plan)
    values (d.tenant_id, d.id, now() + interval '7 hours', jsonb_build_object(
        'kind', 'checkpoint', 'root', '/', 'base', s.base_tree, 'config', paddock.checkpoint_config(s),
        'revision', d.revision, 'sealed', body -> 'sealed'))
    returning id into job;
    perform paddock.tree_hold(d.tenant_id, tree_id, job) from paddock.checkpoints where tenant_id = d.tenant_id and id = d.checkpoint_id;
    update paddock.checkpoints set job_id = job where tenant_id = d.tenant_id and disk_id = d.id and taken_at is null;
    return jsonb_build_object('job_id', job, 'revision', d.revision, 'size_mb', paddock.disk_size_mb(d), 'packs', '[]'::jsonb);
end
$$;

-- Keeps the newest automatic checkpoints, and the one that the disk rests on.
create function paddock.checkpoints_prune(d paddock.disks, kept integer) returns void language plpgsql as $$
begin
    perform paddock.checkpoint_remove(k) from (
        select k from paddock.checkpoints k where tenant_id = d.tenant_id and disk_id = d.id and automatic order by seq desc offset kept) as old
    where (k).id <> d.checkpoint_id;
end
$$;

-- The store has all of the job's tree. The caller holds the disk's row.
create function paddock.save_commit(j paddock.snapshot_jobs, tree uuid, size bigint) returns jsonb language plpgsql as $$
declare
    d paddock.disks := (select r from paddock.disks r where tenant_id = j.tenant_id and id = j.scope_id);
    is_current boolean := j.plan @> jsonb_build_object('sealed', true, 'revision', d.revision);
    k paddock.checkpoints;
    newest uuid;
begin
    k.taken_at := j.began_at;
    k.tree_id := tree;
    k.base_tree := j.plan ->> 'base';
    k.without_workspace := false;
    k.config := j.plan -> 'config';
    k.size_bytes := size;
    for newest in select id from paddock.checkpoints where tenant_id = d.tenant_id and disk_id = d.id and taken_at is null
                      and error is null and (job_id = j.id or is_current) order by seq loop
        perform paddock.checkpoint_fill(d, newest, k);
    end loop;
    if newest is null then
        select id into newest from paddock.checkpoints where tenant_id = d.tenant_id and id = d.checkpoint_id
            and tree_id = tree and base_tree is not distinct from k.base_tree and not without_workspace;
        newest := coalesce(newest, paddock.checkpoint_add_automatic(d, k));
    end if;
    if d.save_error is not null then
        perform paddock.disk_announce(d, 'save_resumed', '{}');
    end if;
    update paddock.disks set checkpoint_id = newest, changed_at = case when not is_current then k.taken_at end, save_error = null,
                             stamp = (j.plan -> 'revision')::bigint, saved_at = now(), used_at = now()
    where tenant_id = d.tenant_id and id = d.id returning * into d;
    perform paddock.meter_memories(d.tenant_id, d.id, size) where d.kind = 'memories';
    perform paddock.save_end_jobs(d, 0), paddock.checkpoints_prune(d, case d.kind when 'disks' then 3 else 1 end);
    return jsonb_build_object('tree', tree, 'current', is_current);
end
$$;

-- Work goes on, and the worker tries again. Older automatic checkpoints give way if room is what is short.
create function paddock.save_fail(d paddock.disks, body jsonb) returns jsonb language plpgsql as $$
declare
    why jsonb := jsonb_build_object('code', body ->> 'code', 'detail', body ->> 'detail');
begin
    d := paddock.disk_confirm(d);
    -- The job was given up here, or only the answer to its commit was lost.
    if d.changed_at is null or body ? 'job_id' and not exists (
           select from paddock.snapshot_jobs where tenant_id = d.tenant_id and id = (body ->> 'job_id')::uuid) then
        return '{}';
    elsif d.save_error is null then
        -- The detail can name a file, and the event outlives its subject.
        perform paddock.disk_announce(d, 'save_failed', why - 'detail');
    end if;
    update paddock.disks set due_at = now() + interval '5 minutes',
                             save_error = why || jsonb_build_object('since', coalesce(save_error ->> 'since', paddock.rfc3339(now())))
    where tenant_id = d.tenant_id and id = d.id;
    perform paddock.checkpoint_orders_fail(d, why);
    -- A `disk_full` may be the worker's own, which deleting checkpoints would not cure. It is the store's if a whole pack does not fit.
    if why ->> 'code' = 'quota_exceeded'
       or why ->> 'code' = 'disk_full' and paddock.store_lacks_room(d.tenant_id, 16 << 20, (body ->> 'store_free_bytes')::bigint) then
        perform paddock.save_end_jobs(d, 0), paddock.checkpoints_prune(d, 0);
    end if;
    return '{}';
end
$$;
