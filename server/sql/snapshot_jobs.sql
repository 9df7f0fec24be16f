-- The jobs in which a worker captures, compares, merges or restores a workspace.

create function paddock.revision_of(value jsonb) returns text language sql stable
return 'sha256:' || encode(sha256(convert_to(value::text, 'UTF8')), 'hex');

create function paddock.config_revision(s paddock.scopes) returns text language sql stable
return paddock.revision_of(jsonb_build_array(
    paddock.image_reference((s).image_id) -> 'digest', (s).profile,
    (select jsonb_object_agg(key, trim_scale(value::numeric)) from jsonb_each((s).limits))));

create function paddock.grant_revision(t paddock.tenants, s paddock.scopes) returns text language sql
return paddock.revision_of(jsonb_build_array(
    (s).network -> 'mode', (s).network -> 'approval',
    array(select distinct rule collate "C" from jsonb_array_elements_text((s).network -> 'allow') as rule order by 1),
    array(select distinct rule collate "C"
          from jsonb_array_elements_text(((s).network -> 'deny') || ((t).network -> 'deny')) as rule order by 1),
    array(select distinct (host || ':' || port::text || coalesce(' ' || method || ' ' || path, '')) collate "C" from paddock.grants
          where tenant_id = (t).id and scope_id = (s).id and ended_at is null
            and (expires_at is null or expires_at > clock_timestamp()) order by 1))
    || case when (s).network ? 'requests' or (t).network ? 'requests'
            then jsonb_build_array((s).network -> 'requests', (t).network -> 'requests') else '[]' end);

-- Where a part of a job is done, and on what. It gives the scope a worker, and starts no sandbox. The lock keeps a drain
-- from taking the disk away before it can see the job.
create function paddock.job_step(s paddock.scopes, job uuid, plan jsonb) returns jsonb language plpgsql as $$
declare
    b paddock.sandboxes;
begin
    select * into b from paddock.sandboxes where tenant_id = s.tenant_id and scope_id = s.id for key share;
    if not exists (select from paddock.disks d join paddock.worker_addresses w on w.id = d.worker_id
                   where d.tenant_id = s.tenant_id and d.id = s.id and d.state <> 'stored' and w.address -> 'up' = 'true') then
        b := paddock.sandbox_place(s);
    end if;
    return jsonb_build_object('worker', paddock.worker_address(b.worker_id), 'order', plan || jsonb_build_object(
        'job_id', job, 'scope_id', s.id, 'image', paddock.image_reference(s.image_id) -> 'digest', 'limits', s.limits,
        'tenant_id', s.tenant_id, 'base', s.base_tree, 'stale_generation', b.stale_generation));
end
$$;

create function paddock.job_begin(c paddock.call, plan jsonb, fork paddock.scopes default null) returns paddock.reply
language plpgsql as $$
declare
    job uuid := gen_random_uuid();
    steps jsonb := '[]';
begin
    if plan ? 'tree' then
        plan := plan || (select jsonb_build_object('root', case root when '/' then '/workspace' else root end) from paddock.trees
                         where tenant_id = c.tenant_id and id = (plan ->> 'tree')::uuid);
    end if;
    -- The steps come first, since a disk that changes workers ends its jobs.
    if fork.id is not null then
        steps := steps || paddock.job_step(fork, job, plan || '{"kind": "capture"}');
    end if;
    steps := steps || paddock.job_step(c.scope, job, plan);
    insert into paddock.snapshot_jobs (tenant_id, id, scope_id, fork_id, plan) values (c.tenant_id, job, (c.scope).id, fork.id, plan);
    perform paddock.tree_hold(c.tenant_id, (plan ->> 'tree')::uuid, job);
    return paddock.reply(201, case plan ->> 'kind' when 'snapshot' then jsonb_build_object('id', job) end,
                         jsonb_build_object('job_id', job, 'steps', steps));
end
$$;

create function paddock.job_end(tenant uuid, job uuid) returns void language plpgsql as $$
begin
    delete from paddock.snapshot_jobs where tenant_id = tenant and id = job;
    perform paddock.tree_release(tenant, job) where found;
end
$$;

create function api.snapshot_job_end(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    set local synchronous_commit = off; -- if this is lost, the job expires
    perform paddock.job_end((request ->> 'tenant_id')::uuid, (request ->> 'job_id')::uuid);
    reply := '{}';
end
$$;

create function api.snapshot_job_tend(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    set local synchronous_commit = off;
    update paddock.snapshot_jobs set tended_at = now()
    where tenant_id = (request ->> 'tenant_id')::uuid and id = (request ->> 'job_id')::uuid;
    reply := '{}';
end
$$;

-- The worker checks again, since a command may be admitted before the job gets there.
create function paddock.stop_for_rewrite(s paddock.scopes) returns void language plpgsql as $$
begin
    if paddock.runs_command(s.tenant_id, s.id) then
        perform paddock.refuse('conflict', 'This stops the sandbox, and a command is running. Wait, or cancel it.');
    end if;
    perform paddock.sandbox_stop(s.tenant_id, s.id);
end
$$;
