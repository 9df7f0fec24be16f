-- Making a template, and getting it to the workers.
--
-- An order waits for a checkpoint of its scope. A worker then merges that with what it lies over, from the store alone, into
-- a tree that needs only the image. No server has a part in it that another could not take over.

-- The checkpoint that an order asked for becomes one of the scope's automatic ones.
create function paddock.template_end_order(t paddock.templates) returns void language plpgsql as $$
begin
    perform paddock.job_end(t.tenant_id, t.job_id);
    perform from paddock.checkpoints where tenant_id = t.tenant_id and id = t.checkpoint_id for no key update skip locked;
    if found then
        update paddock.checkpoints set automatic = true where tenant_id = t.tenant_id and id = t.checkpoint_id;
    end if;
end
$$;

-- Has the workers fetch it ahead of need, in place of its name's other versions. A tenant has eight such templates at most.
-- A subject's own, or a private one, goes only where its scopes do.
create function paddock.template_want(t paddock.templates) returns void language plpgsql as $$
begin
    if t.subject <> '' or t.private or t.tree_id is null or t.wanted_at > now() - interval '1 hour' or exists (
           select from paddock.templates where tenant_id = t.tenant_id and subject = '' and name = t.name and version > t.version) then
        return;
    end if;
    -- It may be in use by many calls at once, and none of them should wait.
    update paddock.templates set wanted_at = now() where ctid = any (array(
        select ctid from paddock.templates where tenant_id = t.tenant_id and id = t.id for no key update skip locked));
    update paddock.templates set wanted_at = null where ctid = any (array(
        select ctid from paddock.templates where tenant_id = t.tenant_id and wanted_at is not null and id <> t.id and id not in (
            select id from paddock.templates where tenant_id = t.tenant_id and wanted_at is not null and name <> t.name
            order by wanted_at desc limit 7)
        for no key update skip locked));
end
$$;

-- A number is never used again, so name@version always means the same files. Its time to live starts here.
-- The caller holds the row.
create function paddock.template_finish(ordered paddock.templates, tree uuid, facts jsonb) returns paddock.templates
language plpgsql as $$
declare
    t paddock.templates;
begin
    insert into paddock.template_names as n values (ordered.tenant_id, ordered.subject, ordered.name, 1)
    on conflict (tenant_id, subject, name) do update set last_version = n.last_version + 1 returning last_version into t.version;
    update paddock.templates
    set (version, tree_id, size_bytes, entries, checkpoint_id, job_id, worker_id, seq)
        = (t.version, tree, (facts -> 'size_bytes')::bigint, (facts -> 'entries')::integer, null, null, null, default),
        expires_at = expires_at + (now() - created_at),
        awaited_until = case when job_id is not null and expires_at is not null then now() + interval '1 minute' end
    where tenant_id = ordered.tenant_id and id = ordered.id returning * into t;
    perform paddock.tree_hold(t.tenant_id, tree, t.id);
    perform paddock.template_end_order(ordered), paddock.template_want(t), paddock.template_announce(t, 'template.created');
    return t;
end
$$;

-- The row stays for a minute, for the call that waits.
create function paddock.template_fail(ordered paddock.templates, why jsonb) returns void language plpgsql as $$
declare
    t paddock.templates;
begin
    update paddock.templates set error = why, created_at = now()
    where tenant_id = ordered.tenant_id and id = ordered.id and version is null and error is null returning * into t;
    if found then
        -- The detail can name a file, and the event outlives its subject.
        perform paddock.template_end_order(t), paddock.template_announce(t, 'template.failed', why - 'detail');
    end if;
end
$$;

create function paddock.template_could_make(w paddock.workers, t paddock.templates) returns boolean language sql stable
return paddock.takes_orders(w) and (select digest from paddock.images where id = (t).image_id) = any ((w).images);

-- An order is for its scope's worker, and for any other while that one cannot carry it out.
create function paddock.template_is_for(worker uuid, t paddock.templates) returns boolean language sql stable
return (t).version is null and (t).error is null
    and exists (select from paddock.workers w where id = worker and paddock.template_could_make(w, t))
    and not exists (select from paddock.workers w where id = (t).worker_id and id <> worker and paddock.template_could_make(w, t));

-- What a worker's sync adds for templates.
create function paddock.sync_templates(worker uuid) returns jsonb language plpgsql as $$
begin
    return jsonb_build_object(
        'templates_ahead', exists (select from paddock.templates where wanted_at is not null),
        'make_templates', array(
            select jsonb_build_object('id', id, 'tenant_id', tenant_id, 'image', (select digest from paddock.images where id = t.image_id))
            from paddock.templates t where version is null and error is null and paddock.template_is_for(worker, t)
              and (select taken_at from paddock.checkpoints where tenant_id = t.tenant_id and id = t.checkpoint_id) is not null));
end
$$;

-- Answers with the job, or with none if there is nothing for this worker to do. `packs` is as in save_begin.
create function paddock.template_begin(worker uuid, wanted uuid) returns jsonb language plpgsql as $$
declare
    t paddock.templates;
    k paddock.checkpoints;
    under uuid;
    job uuid;
begin
    select * into t from paddock.templates where id = wanted for no key update;
    if not found or not paddock.template_is_for(worker, t) then
        return '{}';
    end if;
    select * into k from paddock.checkpoints where tenant_id = t.tenant_id and id = t.checkpoint_id and taken_at is not null
    for key share skip locked;
    if not found then
        return '{}';
    end if;
    select template_tree into under from paddock.scopes where tenant_id = t.tenant_id and id = t.scope_id;
    perform paddock.job_end(t.tenant_id, t.job_id);
    insert into paddock.snapshot_jobs (tenant_id, scope_id, plan) values (t.tenant_id, t.id, '{"kind": "template", "root": "/"}')
    returning id into job;
    update paddock.templates set worker_id = worker, job_id = job where tenant_id = t.tenant_id and id = t.id;
    if k.config ->> 'image' <> t.image_id::text then
        perform paddock.template_fail(t, '{"code": "conflict", "detail": "The scope''s image was changed meanwhile. Try again."}');
        return '{}';
    end if;
    perform paddock.tree_hold(t.tenant_id, tree, job) from unnest(array[k.tree_id, k.base_tree, under]) as tree;
    return jsonb_strip_nulls(jsonb_build_object('job_id', job, 'tree', k.tree_id, 'base', k.base_tree, 'template', under,
                                                'without_workspace', k.without_workspace, 'packs', '[]'::jsonb));
end
$$;

create function paddock.template_report_failure(worker uuid, body jsonb) returns jsonb language plpgsql as $$
begin
    perform paddock.template_fail(t, jsonb_build_object('code', body ->> 'code', 'detail', body ->> 'detail'))
    from paddock.templates t where id = (body ->> 'scope_id')::uuid and worker_id = worker;
    return '{}';
end
$$;

create function paddock.template_commit(j paddock.snapshot_jobs, tree uuid, facts jsonb) returns jsonb language plpgsql as $$
begin
    perform paddock.template_finish(t, tree, facts) from paddock.templates t where tenant_id = j.tenant_id and id = j.scope_id;
    return '{}';
end
$$;

-- A worker reads and writes trees in the name of a disk. A template stands in for one, for the worker that is making it and
-- for those that are to fetch it ahead.
create function paddock.template_as_disk(worker uuid, wanted uuid) returns paddock.disks language plpgsql stable as $$
declare
    d paddock.disks;
begin
    select tenant_id, id, 'templates' into d.tenant_id, d.id, d.kind from paddock.templates t
    where id = wanted and (worker_id = worker and error is null or wanted_at is not null
                           and exists (select from paddock.workers w where id = worker and paddock.template_could_make(w, t)));
    return d;
end
$$;

-- Notes the bases that a worker has, and lists the templates that it lacks. Tenants take turns.
create function paddock.templates_ahead(worker uuid, has uuid[]) returns jsonb language plpgsql as $$
begin
    set local synchronous_commit = off;
    update paddock.workers set bases = has where id = worker and not (bases @> has and bases <@ has);
    return jsonb_build_object('fetch', array(
        select jsonb_build_object('id', t.id, 'tenant_id', tenant_id, 'tree', tree_id, 'image', i.digest,
                                  'size_bytes', size_bytes, 'entries', entries)
        from (select *, row_number() over (partition by tenant_id order by wanted_at desc) as turn
              from (select id, tenant_id, tree_id, image_id, size_bytes, entries, wanted_at from paddock.templates
                    where wanted_at is not null order by wanted_at desc limit 512) as newest) as t
            join paddock.images i on i.id = t.image_id join paddock.workers w on w.id = worker
        where tree_id <> all (has) and i.digest = any (w.images) and paddock.takes_scopes(w) order by turn, size_bytes limit 64));
end
$$;

-- Why an order can no longer be carried out, or null.
create function paddock.template_obstacle(t paddock.templates, settled boolean) returns jsonb language plpgsql as $$
declare
    k paddock.checkpoints := (select r from paddock.checkpoints r where tenant_id = t.tenant_id and id = t.checkpoint_id);
begin
    if k.error is not null then
        return k.error;
    elsif k.id is null and not exists (select from paddock.snapshot_jobs where tenant_id = t.tenant_id and id = t.job_id) then
        return '{"code": "conflict", "detail": "The scope, or the checkpoint that was taken for the template, was deleted meanwhile."}';
    elsif not settled then
        return null;
    elsif k.taken_at is null and (select paddock.is_out_of_reach(d) from paddock.disks d where id = k.disk_id) then
        return '{"code": "worker_unavailable", "detail": "The scope has changes that only a worker has which is down. Wait for it."}';
    elsif not exists (select from paddock.workers w where paddock.template_could_make(w, t)) then
        return '{"code": "worker_unavailable", "detail": "No running worker has the scope''s image. Try again shortly."}';
    elsif t.created_at < now() - interval '8 hours' then
        return '{"code": "worker_unavailable", "detail": "No worker has made the template in eight hours. Tell the operator."}';
    end if;
    return null;
end
$$;

create function paddock.sweep_templates(settled boolean) returns void language plpgsql as $$
begin
    perform paddock.attempt('select paddock.template_fail($1, $2)', t, why) from (
        select t, paddock.template_obstacle(t, settled) as why
        from (select t from paddock.templates t where version is null and error is null order by random() limit 200) as orders offset 0) as judged
    where why is not null;
    perform paddock.attempt('select paddock.template_remove($1), paddock.template_announce($1, ''template.deleted'')', t) from (
        select t from paddock.templates t where expires_at <= now() and version is not null and (awaited_until > now()) is not true
        limit 100 for update skip locked) as due;
    delete from paddock.templates where ctid = any (array(
        select ctid from paddock.templates where version is null and error is not null and created_at < now() - interval '1 minute'
        limit 1000 for update skip locked));
    update paddock.templates set wanted_at = null where ctid = any (array(
        select ctid from paddock.templates where wanted_at < now() - interval '7 days' limit 1000 for no key update skip locked));
end
$$;
