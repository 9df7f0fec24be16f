-- Snapshots, forks, and the jobs in which a worker captures, compares, merges or restores a workspace.
set local role paddock_owner;

create table paddock.snapshots (
    tenant_id uuid,
    id uuid,
    seq bigint generated always as identity,
    scope_id uuid not null, -- it outlives the scope
    subject text,
    tree_id uuid not null,
    config jsonb not null, -- {image, profile, limits}, for its forks
    record jsonb not null,
    forked boolean not null default false, -- from then on its unpacked size counts as stored, since workers keep a copy
    created_at timestamptz not null default now(),
    primary key (tenant_id, id),
    foreign key (tenant_id, tree_id) references paddock.trees
);
create index on paddock.snapshots (tenant_id, seq);
create index on paddock.snapshots (tenant_id, scope_id, seq);
create index on paddock.snapshots (tenant_id, subject, seq) where subject is not null;
create index on paddock.snapshots (tree_id);
call paddock.isolate('paddock.snapshots');

create index on paddock.scopes (base_tree) where base_tree is not null and state <> 'deleted';
create index on paddock.scopes (tenant_id, from_snapshot) where from_snapshot is not null and deleted_at is null;

-- The state in which a fork was last merged into a scope.
create table paddock.merge_bases (
    tenant_id uuid,
    scope_id uuid,
    fork_id uuid,
    id uuid not null default gen_random_uuid(),
    tree_id uuid not null,
    job_seq bigint not null,
    primary key (tenant_id, scope_id, fork_id)
);
create index on paddock.merge_bases (tenant_id, fork_id);
call paddock.isolate('paddock.merge_bases');

-- A job holds trees, and lets the workers of its scopes read them and add one.
create table paddock.snapshot_jobs (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    seq bigint generated always as identity,
    scope_id uuid not null,
    fork_id uuid,
    plan jsonb not null,
    captured uuid, -- the fork's tree, in a merge
    expires_at timestamptz not null default now() + interval '2 hours',
    tended_at timestamptz not null default now(), -- when its server last showed that it is alive
    primary key (tenant_id, id)
);
create index on paddock.snapshot_jobs (expires_at);
call paddock.isolate('paddock.snapshot_jobs');

create function paddock.show(n paddock.snapshots) returns jsonb language sql stable
return (n).record || jsonb_build_object('id', (n).id, 'scope_id', (n).scope_id, 'subject', (n).subject,
                                        'created_at', paddock.rfc3339((n).created_at));

create function paddock.snapshot_of(c paddock.call, wanted uuid) returns paddock.snapshots language plpgsql as $$
declare
    n paddock.snapshots;
begin
    select * into n from paddock.snapshots where tenant_id = c.tenant_id and id = wanted;
    if not found or not paddock.sees(c.key, n.subject, n.scope_id) then
        perform paddock.not_found('snapshot');
    end if;
    return n;
end
$$;

-- One whose contents the call will use. It cannot be deleted before the commit.
create function paddock.snapshot_use(c paddock.call, wanted uuid) returns paddock.snapshots language plpgsql as $$
declare
    n paddock.snapshots;
begin
    perform from paddock.snapshots where tenant_id = c.tenant_id and id = wanted for key share;
    n := paddock.snapshot_of(c, wanted);
    perform paddock.require(c, 'sandbox:execute', 'Using a snapshot'),
            paddock.require_of_subject(c.tenant_id, n.subject, 'sandbox:execute');
    return n;
end
$$;

create function op.snapshot_get(c paddock.call) returns paddock.reply language sql
return paddock.reply(200, paddock.show(paddock.snapshot_of(c, (c).id)));

create function op.snapshot_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(n))::paddock.item from paddock.snapshots n
        where tenant_id = c.tenant_id and seq < paddock.page_cursor(c.params)
          and (c.only_scope is null or scope_id = c.only_scope) and (c.only_subject is null or subject = c.only_subject)
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

-- Says where the pages with the wanted entries are. The cursor counts entries.
create function op.snapshot_entries(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    n paddock.snapshots := paddock.snapshot_of(c, c.id);
    first bigint := case when c.params ->> 'after' <> '' then paddock.page_cursor(c.params) else 0 end;
    past bigint := first + paddock.page_size(c.params);
    t paddock.trees := (select r from paddock.trees r where tenant_id = c.tenant_id and id = n.tree_id);
    pages bytea;
    skip bigint;
begin
    select coalesce(string_agg(substring(t.pages from i::integer * 32 - 31 for 32), '' order by i), ''), first - min(upto - listed)
    into pages, skip
    from (select i, listed, sum(listed) over (order by i) as upto from unnest(t.counts) with ordinality as p (listed, i)) as page
    where listed > 0 and upto > first and upto - listed < past;
    return row(200, jsonb_build_object('next', case when past < (n.record -> 'entries')::bigint then past::text end),
               paddock.blobs_locate(c.tenant_id, t.id, pages) || jsonb_build_object('skip', skip), pages)::paddock.reply;
end
$$;

create function paddock.snapshot_remove(n paddock.snapshots) returns void language plpgsql as $$
begin
    delete from paddock.snapshots where tenant_id = n.tenant_id and id = n.id returning * into n;
    perform paddock.charge(n.tenant_id, 0, -(n.record -> 'bytes')::bigint) where n.forked;
    perform paddock.tree_release(n.tenant_id, n.id);
end
$$;

create function op.snapshot_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    n paddock.snapshots;
    forks bigint;
begin
    perform from paddock.snapshots where tenant_id = c.tenant_id and id = c.id for update;
    n := paddock.snapshot_of(c, c.id);
    perform paddock.require_of_subject(c.tenant_id, n.subject, 'snapshot:write');
    select count(*) into forks from paddock.scopes where tenant_id = c.tenant_id and from_snapshot = n.id and deleted_at is null;
    if forks > 0 then
        perform paddock.refuse('conflict', format('The snapshot is the base of %s live fork(s). Delete those scopes first.', forks));
    end if;
    perform paddock.snapshot_remove(n),
            paddock.emit(c.tenant_id, 'snapshot.deleted', n.scope_id, n.subject, jsonb_build_object('id', n.id));
    return paddock.reply(204);
end
$$;

-- Forks -----------------------------------------------------------------------------------------------------

-- A new scope's settings: the request's, over those of any snapshot that it names. A profile is passed on only where
-- it narrows. The first fork pays for the base.
create function paddock.fork_base(c paddock.call, out subject text, out settings jsonb) language plpgsql as $$
declare
    n paddock.snapshots;
begin
    settings := c.body;
    if c.body ? 'from_snapshot' then
        n := paddock.snapshot_use(c, (c.body ->> 'from_snapshot')::uuid);
        update paddock.snapshots set forked = true where tenant_id = n.tenant_id and id = n.id and not forked;
        perform paddock.charge(n.tenant_id, 0, (n.record -> 'bytes')::bigint) where found;
        subject := n.subject;
        settings := jsonb_strip_nulls(jsonb_build_object(
            'image', (select id from paddock.usable_images(c.tenant_id) where id = (n.config ->> 'image')::uuid),
            'profile', nullif(n.config ->> 'profile', 'standard')))
            || c.body || jsonb_build_object('limits', (n.config -> 'limits') || coalesce(c.body -> 'limits', '{}'));
    end if;
end
$$;

-- The tree that a fork started from; null for another scope. Once recovery has laid it over a later snapshot, this is
-- the other tree that it holds.
create function paddock.fork_origin(s paddock.scopes) returns uuid language sql stable
return coalesce((select tree_id from paddock.holds where tenant_id = (s).tenant_id and holder = (s).id and tree_id <> (s).base_tree),
                (s).base_tree);

-- Lays a scope's workspace over the snapshot, if one is given, on whichever worker it is placed next. It must have no
-- disk there. The caller holds the snapshot's row.
create function paddock.scope_rebase(s paddock.scopes, snapshot uuid) returns paddock.scopes language plpgsql as $$
declare
    tree uuid;
    origin uuid;
begin
    if snapshot is not null then
        origin := paddock.fork_origin(s);
        select tree_id into strict tree from paddock.snapshots where tenant_id = s.tenant_id and id = snapshot;
        perform paddock.tree_release(s.tenant_id, s.id), paddock.tree_hold(s.tenant_id, tree, s.id),
                paddock.tree_hold(s.tenant_id, origin, s.id);
        update paddock.scopes set from_snapshot = snapshot, base_tree = tree
        where tenant_id = s.tenant_id and id = s.id returning * into s;
    end if;
    return s;
end
$$;

-- Forgets what was merged into a scope from a fork, where null stands for any. The next merge is of the fork's whole work.
create function paddock.merges_forget(tenant uuid, target uuid, fork uuid) returns void
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    holder uuid;
begin
    for holder in delete from paddock.merge_bases where tenant_id = tenant and (target is null or scope_id = target)
                                                    and (fork is null or fork_id = fork) returning id loop
        perform paddock.tree_release(tenant, holder);
    end loop;
end
$$;

-- Jobs ------------------------------------------------------------------------------------------------------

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
    array(select distinct (host || ':' || port::text) collate "C" from paddock.grants
          where tenant_id = (t).id and scope_id = (s).id and ended_at is null
            and (expires_at is null or expires_at > clock_timestamp()) order by 1)));

-- Where a part of a job is done, and on what. It gives the scope a worker, and starts no sandbox. The lock keeps a move
-- from beginning before it can see the job.
create function paddock.job_step(s paddock.scopes, job uuid, plan jsonb) returns jsonb language plpgsql as $$
declare
    b paddock.sandboxes;
begin
    select * into b from paddock.sandboxes where tenant_id = s.tenant_id and scope_id = s.id for key share;
    if not found then
        b := paddock.sandbox_place(s);
    end if;
    perform paddock.refuse_if_moving(b.moving);
    return jsonb_build_object('worker', paddock.worker_address(b.worker_id), 'order', plan || jsonb_build_object(
        'job_id', job, 'scope_id', s.id, 'image', paddock.image_reference(s.image_id) -> 'digest', 'limits', s.limits,
        'base', s.base_tree, 'has_disk', b.disk <> 'none'));
end
$$;

create function paddock.job_begin(c paddock.call, plan jsonb, fork paddock.scopes default null) returns paddock.reply
language plpgsql as $$
declare
    job uuid;
    steps jsonb := '[]';
begin
    perform paddock.require_private(c, (c.scope).shared);
    if plan ? 'tree' then
        plan := plan || (select jsonb_build_object('root', root) from paddock.trees
                         where tenant_id = c.tenant_id and id = (plan ->> 'tree')::uuid);
    end if;
    insert into paddock.snapshot_jobs (tenant_id, scope_id, fork_id, plan)
    values (c.tenant_id, (c.scope).id, fork.id, plan) returning id into job;
    perform paddock.tree_hold(c.tenant_id, (plan ->> 'tree')::uuid, job);
    if fork.id is not null then
        steps := steps || paddock.job_step(fork, job, plan || '{"kind": "capture"}');
    end if;
    return paddock.reply(201, case plan ->> 'kind' when 'snapshot' then jsonb_build_object('id', job) end,
                         jsonb_build_object('job_id', job, 'steps', steps || paddock.job_step(c.scope, job, plan)));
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
    if exists (select from paddock.commands where tenant_id = s.tenant_id and scope_id = s.id and state = 'running') then
        perform paddock.refuse('conflict', 'This stops the sandbox, and a command is running. Wait, or cancel it.');
    end if;
    perform paddock.sandbox_stop(s.tenant_id, s.id);
end
$$;

create function op.snapshot_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    s paddock.scopes := c.scope;
    root text := regexp_replace(regexp_replace(c.body ->> 'path', '/(\.?/)+', '/', 'g'), '/\.?$', '');
begin
    if root !~ '^/workspace(/|$)' or root ~ '/\.git(/|$)' then
        perform paddock.refuse('invalid_path', '"path" must be /workspace, or a folder in it that is not part of a .git.');
    end if;
    return paddock.job_begin(c, jsonb_build_object(
        'kind', 'snapshot', 'root', root, 'strict', c.body -> 'strict', 'config_revision', paddock.config_revision(s),
        'grant_revision', paddock.grant_revision(c.tenant, s),
        'config', jsonb_build_object('image', s.image_id, 'profile', s.profile, 'limits', s.limits)));
end
$$;

-- Null if the first call made no snapshot, so that this one may.
create function paddock.snapshot_replay(c paddock.call) returns jsonb language plpgsql as $$
declare
    made jsonb;
    running boolean;
begin
    -- If the first call's server died, nobody else would end its job.
    perform paddock.job_end(tenant_id, id) from paddock.snapshot_jobs
    where tenant_id = c.tenant_id and id = c.id and tended_at < now() - interval '10 seconds';
    select (select paddock.show(n) from paddock.snapshots n where tenant_id = c.tenant_id and id = c.id),
           exists (select from paddock.snapshot_jobs where tenant_id = c.tenant_id and id = c.id) into made, running;
    if made is null and running then
        perform paddock.refuse('conflict', 'The first call with this Idempotency-Key is still under way. Try again shortly.');
    end if;
    return made;
end
$$;

create function op.scope_changes(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    tree uuid := paddock.fork_origin(c.scope);
begin
    if c.params ? 'against' then
        tree := (paddock.snapshot_use(c, (c.params ->> 'against')::uuid)).tree_id;
    elsif tree is null then
        perform paddock.refuse('invalid_request', 'The scope is not a fork, so it has no base. Name a snapshot in "against".');
    end if;
    return paddock.job_begin(c, jsonb_build_object('kind', 'changes', 'tree', tree, 'patch', c.params -> 'patch',
                                                   'path', c.params -> 'path'));
end
$$;

create function op.scope_restore(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    n paddock.snapshots := paddock.snapshot_use(c, (c.body ->> 'snapshot_id')::uuid);
begin
    perform paddock.stop_for_rewrite(c.scope);
    return paddock.job_begin(c, jsonb_build_object('kind', 'restore', 'tree', n.tree_id, 'snapshot_id', n.id));
end
$$;

create function op.scope_merge(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    fork paddock.scopes;
begin
    select * into fork from paddock.scopes where tenant_id = c.tenant_id and id = (c.body ->> 'from_scope')::uuid;
    if not found or not paddock.sees(c.key, fork.subject, fork.id) then
        perform paddock.not_found('scope as "from_scope" names');
    elsif fork.deleted_at is not null or fork.expires_at <= now() then
        perform paddock.refuse('scope_deleted', 'The scope that "from_scope" names was deleted, and its changes with it.');
    elsif fork.base_tree is null or fork.id = (c.scope).id then
        perform paddock.refuse('invalid_request', '"from_scope" must be a fork, made with "from_snapshot", and not this scope.');
    end if;
    -- Placing it takes its row. One that is placed is not locked, or two merges the opposite way would deadlock.
    if not exists (select from paddock.sandboxes where tenant_id = c.tenant_id and scope_id = fork.id) then
        perform from paddock.scopes where tenant_id = c.tenant_id and id = fork.id and deleted_at is null for no key update skip locked;
        if not found then
            perform paddock.refuse('conflict', 'The scope that "from_scope" names is being changed. Try again.');
        end if;
    end if;
    perform paddock.require_of_subject(c.tenant_id, fork.subject, 'sandbox:execute');
    perform paddock.stop_for_rewrite(c.scope) where not (c.body -> 'dry_run')::boolean;
    return paddock.job_begin(c, jsonb_build_object('kind', 'merge', 'tree', paddock.fork_origin(fork),
                                                   'dry_run', c.body -> 'dry_run'), fork);
end
$$;

-- Endings ---------------------------------------------------------------------------------------------------

create function paddock.snapshots_forget_scope(s paddock.scopes) returns void language plpgsql as $$
declare
    holders uuid[];
begin
    with bases as (delete from paddock.merge_bases where tenant_id = s.tenant_id and s.id in (scope_id, fork_id) returning id),
         jobs as (delete from paddock.snapshot_jobs where tenant_id = s.tenant_id and s.id in (scope_id, fork_id) returning id)
    select array(table bases union all table jobs) into holders;
    perform paddock.tree_release(s.tenant_id, holder) from unnest(holders || s.id) as holder;
end
$$;

create function paddock.snapshots_forget_subject(tenant uuid, whose text) returns void language plpgsql as $$
begin
    perform paddock.snapshot_remove(n) from paddock.snapshots n where tenant_id = tenant and subject = whose;
end
$$;

-- Says whether the store has nothing of the tenant's left.
create function paddock.snapshots_purge(tenant uuid) returns boolean language plpgsql as $$
begin
    perform paddock.snapshot_remove(n) from (select r as n from paddock.snapshots r where tenant_id = tenant limit 200) as left_over;
    return not exists (select from paddock.packs where tenant_id = tenant) and not exists (select from paddock.trees where tenant_id = tenant);
end
$$;

-- Trees come last: operations wait for them while holding the tenant's counters.
create function paddock.sweep_snapshots(deadline timestamptz) returns void language plpgsql as $$
begin
    perform paddock.sweep_packs(deadline);
    perform paddock.job_end(tenant_id, id)
    from (select tenant_id, id from paddock.snapshot_jobs where expires_at < now() limit 100 for update skip locked) as due;
    perform paddock.sweep_trees();
end
$$;
