-- What a worker asks while it does a snapshot job, saves a disk, or fetches a tree; see docs/protocols.md.

-- A disk may read its base, its template, its checkpoint, and what its job holds.
create function paddock.tree_job_tree(d paddock.disks, body jsonb) returns paddock.trees language plpgsql as $$
declare
    t paddock.trees;
begin
    select r.* into t from paddock.trees r join paddock.holds h on h.tenant_id = r.tenant_id and h.tree_id = r.id
    where r.tenant_id = d.tenant_id and r.id = (body ->> 'tree')::uuid and r.pages is not null
      and h.holder in (d.id, paddock.template_holder(d.id), d.checkpoint_id, (body ->> 'job_id')::uuid) limit 1;
    if not found then
        perform paddock.not_found('tree');
    end if;
    return t;
end
$$;

-- The tree that a job is storing has the job's id.
create function paddock.tree_job_draft(j paddock.snapshot_jobs) returns uuid language plpgsql as $$
begin
    insert into paddock.trees (tenant_id, id, root) values (j.tenant_id, j.id, j.plan ->> 'root') on conflict do nothing;
    perform paddock.tree_hold(j.tenant_id, j.id, j.id);
    return j.id;
end
$$;

create function paddock.tree_job_add_snapshot(j paddock.snapshot_jobs, tree uuid, facts jsonb) returns jsonb language plpgsql as $$
declare
    n paddock.snapshots;
begin
    insert into paddock.snapshots (tenant_id, id, scope_id, subject, tree_id, began_at, config, record)
    select j.tenant_id, j.id, s.id, s.subject, tree, j.began_at, j.plan -> 'config', facts || (j.plan - '{kind,config}'::text[])
    from paddock.scopes s where s.tenant_id = j.tenant_id and s.id = j.scope_id returning * into n;
    -- The snapshot has the job's id, and so takes over its hold.
    delete from paddock.snapshot_jobs where tenant_id = j.tenant_id and id = j.id;
    perform paddock.emit(n.tenant_id, 'snapshot.created', n.scope_id, n.subject,
                         jsonb_build_object('id', n.id, 'revision', n.record -> 'revision'));
    return paddock.show(n);
end
$$;

-- Without `counts`, the worker asks whether the tenant has this very tree. With them, it has stored all of it.
create function paddock.tree_job_commit(j paddock.snapshot_jobs, body jsonb, list bytea) returns jsonb language plpgsql as $$
declare
    tree uuid;
    pack uuid;
begin
    if body ? 'counts' then
        -- A reservation whose answer was lost is made again, and its first pack is never written.
        for pack in delete from paddock.blob_refs i where tenant_id = j.tenant_id and tree_id = j.id
                        and not (select stored from paddock.packs where tenant_id = i.tenant_id and id = i.pack_id)
                    returning pack_id loop
            perform paddock.pack_suspect(j.tenant_id, pack);
        end loop;
        update paddock.trees set pages = list, counts = paddock.texts(body -> 'counts')::integer[]
        where tenant_id = j.tenant_id and id = j.id returning id into strict tree;
    else
        select id into tree from paddock.trees where tenant_id = j.tenant_id and digest = sha256(list) and root = j.plan ->> 'root'
            and paddock.tree_is_whole(tenant_id, id) limit 1;
        if not paddock.tree_hold(j.tenant_id, tree, j.id) then
            return '{"unknown": true}';
        end if;
    end if;
    if j.plan ->> 'kind' = 'snapshot' then
        return paddock.tree_job_add_snapshot(j, tree, body -> 'facts');
    elsif j.plan ->> 'kind' = 'checkpoint' then
        return paddock.save_commit(j, tree, (body #> '{facts,size_bytes}')::bigint);
    elsif j.plan ->> 'kind' = 'template' then
        return paddock.template_commit(j, tree, body -> 'facts');
    end if;
    update paddock.snapshot_jobs set captured = tree where tenant_id = j.tenant_id and id = j.id;
    return '{}';
end
$$;

-- Asked once the job has the scope to itself, so no other merge can move the base meanwhile.
create function paddock.tree_job_merge_trees(j paddock.snapshot_jobs) returns jsonb language plpgsql as $$
declare
    last paddock.merge_bases;
begin
    select * into last from paddock.merge_bases where tenant_id = j.tenant_id and scope_id = j.scope_id and fork_id = j.fork_id;
    if last.job_seq > j.seq then
        perform paddock.refuse('conflict', 'A later merge of the same fork overtook this one. Try again.');
    end if;
    perform paddock.tree_hold(j.tenant_id, last.tree_id, j.id);
    return jsonb_build_object('base', coalesce(last.tree_id, (j.plan ->> 'tree')::uuid), 'theirs', j.captured);
end
$$;

-- The worker is about to put the new tree in place. From here until it has, a repeat of the call must not run the job again.
create function paddock.tree_job_applying(j paddock.snapshot_jobs) returns jsonb language plpgsql as $$
begin
    update paddock.snapshot_jobs set tended_at = now() where tenant_id = j.tenant_id and id = j.id;
    update paddock.idempotency set sent_at = now() where tenant_id = j.tenant_id and scope_id = j.scope_id and resource_id = j.id;
    return '{}';
end
$$;

-- A restore may undo what was merged, so it forgets the merge bases: the forks can be merged again, whole.
create function paddock.tree_job_applied(j paddock.snapshot_jobs, outcome jsonb) returns jsonb language plpgsql as $$
declare
    holder uuid;
begin
    perform paddock.merges_forget(j.tenant_id, j.scope_id, j.fork_id);
    if j.fork_id is not null then
        insert into paddock.merge_bases (tenant_id, scope_id, fork_id, tree_id, job_seq)
        values (j.tenant_id, j.scope_id, j.fork_id, j.captured, j.seq) returning id into holder;
        perform paddock.tree_hold(j.tenant_id, j.captured, holder);
    end if;
    update paddock.idempotency set status = 200, answer = jsonb_build_object('body', outcome)
    where tenant_id = j.tenant_id and scope_id = j.scope_id and resource_id = j.id;
    perform paddock.emit(tenant_id, case when j.fork_id is null then 'scope.restored' else 'scope.merged' end, id, subject,
                         jsonb_strip_nulls(jsonb_build_object('id', id, 'from_scope', j.fork_id, 'snapshot_id', j.plan -> 'snapshot_id')))
    from paddock.scopes where tenant_id = j.tenant_id and id = j.scope_id;
    return '{}';
end
$$;

create function paddock.tree_job_find(d paddock.disks, body jsonb) returns paddock.snapshot_jobs language plpgsql as $$
declare
    j paddock.snapshot_jobs;
begin
    -- With the disk's or the scope's row held, its deletion comes wholly before or after the checkpoint or snapshot.
    if body ->> 'op' = 'commit' and exists (select from paddock.snapshot_jobs where tenant_id = d.tenant_id
                                                and id = (body ->> 'job_id')::uuid and plan ->> 'kind' = 'checkpoint') then
        perform from paddock.disks where tenant_id = d.tenant_id and id = d.id for no key update;
    elsif body ->> 'op' = 'commit' and d.kind = 'templates' then
        perform from paddock.templates where tenant_id = d.tenant_id and id = d.id for no key update;
    elsif body ->> 'op' in ('commit', 'applying', 'applied') then
        perform from paddock.scopes where tenant_id = d.tenant_id and id = d.id and deleted_at is null for share;
        if not found then
            perform paddock.refuse('scope_deleted', 'The scope was deleted meanwhile.');
        end if;
    end if;
    select * into j from paddock.snapshot_jobs
    where tenant_id = d.tenant_id and id = (body ->> 'job_id')::uuid and d.id in (scope_id, fork_id) for no key update;
    if not found then
        perform paddock.refuse('conflict', 'The operation was given up, or one of its scopes was deleted.');
    end if;
    return j;
end
$$;

create function paddock.tree_job_do(d paddock.disks, body jsonb, list bytea) returns jsonb language plpgsql as $$
declare
    j paddock.snapshot_jobs;
    t paddock.trees;
    made paddock.snapshots;
begin
    if d.id is null then
        perform paddock.refuse('conflict', 'The scope was deleted meanwhile, or is on another worker now.');
    end if;
    select * into made from paddock.snapshots where tenant_id = d.tenant_id and id = (body ->> 'job_id')::uuid and scope_id = d.id;
    if found then
        return paddock.show(made); -- the answer to the commit was lost
    elsif body ? 'job_id' or body ->> 'op' not in ('tree', 'locate') then
        j := paddock.tree_job_find(d, body);
    end if;
    -- These write nothing but a row lock. The others must be durable: a job outlives a crash of the database.
    if body ->> 'op' in ('tree', 'locate') then
        set local synchronous_commit = off;
    end if;
    case body ->> 'op'
    when 'tree' then
        t := paddock.tree_job_tree(d, body);
        return jsonb_build_object('root', t.root, 'pages', translate(encode(t.pages, 'base64'), E'\n', ''));
    when 'locate' then
        return paddock.blobs_locate(d.tenant_id, (paddock.tree_job_tree(d, body)).id, list);
    when 'claim' then
        return jsonb_build_object('lacking', paddock.blobs_claim(d.tenant_id, paddock.tree_job_draft(j), list));
    when 'inherit' then
        return jsonb_build_object('inherited', paddock.tree_inherit(d.tenant_id, paddock.tree_job_draft(j), (body ->> 'tree')::uuid));
    when 'drop' then
        perform paddock.blobs_drop(d.tenant_id, paddock.tree_job_draft(j), list);
        return '{}';
    when 'reserve' then
        perform paddock.require_store_room(d.tenant_id, paddock.texts(body -> 'sizes')::integer[], (body ->> 'store_free_bytes')::bigint);
        return jsonb_build_object('upload', format('%s/%s', d.tenant_id, paddock.pack_reserve(
            d.tenant_id, paddock.tree_job_draft(j), list, paddock.texts(body -> 'sizes')::integer[])));
    when 'stored' then
        update paddock.packs set stored = true, leased_until = now() where tenant_id = d.tenant_id and not stored
            and id = (select pack_id from paddock.blob_refs where tenant_id = d.tenant_id and tree_id = j.id
                                                         and format('%s/%s', tenant_id, pack_id) = body ->> 'key' limit 1);
        return '{}';
    when 'commit' then return paddock.tree_job_commit(j, body, list);
    when 'merge_trees' then return paddock.tree_job_merge_trees(j);
    when 'applying' then return paddock.tree_job_applying(j);
    when 'applied' then return paddock.tree_job_applied(j, body -> 'outcome');
    end case;
end
$$;

-- Whether the tree is the base or template of a scope that is awake on this worker, or has its disk there. A scope that is only
-- in the store does not count, or idle conversations would keep every old template on their workers. A tree may have any number
-- of scopes, so if it has more than a few, this goes through the worker's scopes instead.
create function paddock.base_is_used(worker uuid, tree uuid) returns boolean language plpgsql stable as $$
declare
    few constant integer := 32;
    some_scopes uuid[] := array(select id from paddock.scopes where base_tree = tree and state <> 'deleted' union all
                                select id from paddock.scopes where template_tree = tree and template_tree <> base_tree and state <> 'deleted'
                                limit few);
begin
    if exists (select from unnest(some_scopes) as scope, lateral (select * from paddock.sandboxes where scope_id = scope offset 0) b
               where b.worker_id = worker and (b.state <> 'stopped' or (select state from paddock.disks where id = scope) <> 'stored')) then
        return true;
    elsif cardinality(some_scopes) < few then
        return false;
    end if;
    return exists (
        select from (select tenant_id, scope_id as id from paddock.awake(worker)
                     union all select tenant_id, id from paddock.disks where worker_id = worker and changed_at is not null
                     union all select tenant_id, id from paddock.disks where worker_id = worker and changed_at is null and state <> 'stored') as held
        where (select tree in (base_tree, template_tree) from paddock.scopes where tenant_id = held.tenant_id and id = held.id));
end
$$;

-- Sorts the bases that a worker has unpacked. It should keep those in `used`, and those in `alive` could be needed again. A
-- worker that is short of room keeps only the templates that its own scopes use.
create function paddock.tree_job_bases(worker uuid, trees uuid[], is_short boolean) returns jsonb language sql stable
return jsonb_build_object(
    'used', array(select tree from unnest(trees) as tree
        where not is_short and exists (select from paddock.templates where tree_id = tree and wanted_at is not null offset 0)
           or paddock.base_is_used(worker, tree)),
    'alive', array(select tree from unnest(trees) as tree
        where exists (select from paddock.snapshots where tree_id = tree offset 0)
           or not is_short and exists (select from paddock.templates where tree_id = tree offset 0)));

create function api.worker_snapshot(request jsonb, input bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    worker uuid := paddock.worker_of(request);
    body jsonb := request -> 'body';
    d paddock.disks;
    code text;
    detail text;
begin
    if worker is null then
        reply := paddock.unauthenticated();
        return;
    end if;
    select * into d from paddock.disks where id = (body ->> 'scope_id')::uuid and worker_id is not distinct from worker;
    body := body || jsonb_build_object('store_free_bytes', request -> 'store_free_bytes');
    reply := paddock.answer(paddock.reply(200, case body ->> 'op'
        when 'bases' then paddock.tree_job_bases(worker, paddock.texts(body -> 'trees')::uuid[], body @> '{"short": true}')
        when 'templates_ahead' then paddock.templates_ahead(worker, paddock.texts(body -> 'trees')::uuid[])
        when 'template_begin' then paddock.template_begin(worker, (body ->> 'scope_id')::uuid)
        when 'template_failed' then paddock.template_report_failure(worker, body)
        when 'open' then paddock.disk_open(d, body)
        when 'fetched' then paddock.disk_fetched(d, body)
        when 'save' then paddock.save_begin(d, body)
        when 'save_failed' then paddock.save_fail(d, body)
        when 'discard' then paddock.leftover_discard(worker, body)
        else paddock.tree_job_do(case when d.id is null then paddock.template_as_disk(worker, (body ->> 'scope_id')::uuid) else d end,
                                 body, coalesce(input, '')) end));
exception when sqlstate 'PD000' then
    get stacked diagnostics detail = message_text, code = pg_exception_hint;
    reply := jsonb_build_object('more', jsonb_build_object('error', jsonb_build_object('code', code, 'detail', detail)));
end
$$;
