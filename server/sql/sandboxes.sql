-- When a sandbox may run; placement.sql and disks.sql say where. The database decides; the worker follows, and reports back.
--
--   stopped -> live        at first use, in a new generation
--   live -> stopping       idle, evicted, or stopped by force
--   stopping -> live       used again, in a new generation
--   live, stopping -> stopped    the worker saw that generation end
--   any -> deleting        with its scope; the row goes when the disk has
--
-- A live one may be asleep; see sleep.sql.

-- Whether busy background processes still keep the sandbox in use. They do for max_command_seconds after its last call.
create function paddock.may_work(b paddock.sandboxes) returns boolean language plpgsql as $$
begin
    return b.used_at > clock_timestamp() - (select make_interval(secs => (quotas -> 'max_command_seconds')::integer)
                                            from paddock.tenants where id = b.tenant_id);
end
$$;

-- A service's run does not count: it ends with its sandbox, and starts again with it.
create function paddock.runs_command(tenant uuid, scope uuid) returns boolean language plpgsql as $$
begin
    return exists (select from paddock.commands where tenant_id = tenant and scope_id = scope and state = 'running' and service is null);
end
$$;

create function paddock.in_use(b paddock.sandboxes) returns boolean language plpgsql as $$
begin
    if b.processes = 'asleep' then
        return false; -- not even by commands that a pause has frozen
    elsif b.processes = 'working' and paddock.may_work(b) then
        return true;
    end if;
    return b.busy
        or exists (select from paddock.leases
                   where tenant_id = b.tenant_id and scope_id = b.scope_id and expires_at > clock_timestamp())
        or paddock.runs_command(b.tenant_id, b.scope_id);
end
$$;

-- Starts the idle time afresh.
create function paddock.sandbox_touch(tenant uuid, scope uuid) returns void language plpgsql as $$
begin
    update paddock.sandboxes set used_at = clock_timestamp() where tenant_id = tenant and scope_id = scope;
end
$$;

-- Stops a scope's sandbox by force. Returns the generation to wait for.
create function paddock.sandbox_stop(tenant uuid, scope uuid) returns bigint language plpgsql as $$
declare
    b paddock.sandboxes;
begin
    update paddock.sandboxes set state = 'stopping', stale_generation = generation
    where tenant_id = tenant and scope_id = scope and state in ('live', 'stopping') returning * into b;
    if found then
        perform paddock.poke(b.worker_id);
    end if;
    return coalesce(b.generation, 0);
end
$$;

-- Stops a sandbox unless it is in use or being admitted. It reads the row again under its lock, to see any admission
-- since the candidate was chosen.
create function paddock.sandbox_stop_parked(candidate paddock.sandboxes) returns boolean language plpgsql as $$
declare
    b paddock.sandboxes;
begin
    select * into b from paddock.sandboxes where scope_id = candidate.scope_id and state is not distinct from 'live'
    for no key update skip locked;
    if not found or b.used_at <> candidate.used_at or paddock.in_use(b) then
        return false;
    end if;
    update paddock.sandboxes set state = 'stopping' where scope_id = b.scope_id;
    perform paddock.poke(b.worker_id);
    return true;
end
$$;

create function paddock.sandbox_wake(t paddock.tenants, s paddock.scopes, b paddock.sandboxes) returns paddock.sandboxes
language plpgsql as $$
declare
    room bigint := t.quotas ->> 'max_running_sandboxes';
    live paddock.sandboxes[];
begin
    if room is not null then
        perform paddock.take_turn(t.id, 'sandboxes');
        live := array(select l from paddock.sandboxes l where tenant_id = t.id and state = 'live' order by processes <> 'none', used_at);
        if not paddock.stop_some_parked(live, cardinality(live) + 1 - room) then
            perform paddock.check_quota(t.quotas, 'max_running_sandboxes', room + 1);
        end if;
    end if;
    perform paddock.make_room_on_worker(b.worker_id, s);
    if s.has_services then
        perform paddock.services_wake(s);
    end if;
    update paddock.sandboxes set state = 'live', generation = generation + 1, started_at = now(), busy = false, sleep_order = null,
                                 idle_check_at = used_at + make_interval(secs => idle_seconds),
                                 -- Processes that the worker never reported as ended went with it.
                                 lost_processes = lost_processes or state = 'stopped' and processes <> 'none',
                                 processes = case state when 'stopped' then 'none' else processes end
    where tenant_id = b.tenant_id and scope_id = b.scope_id returning * into b;
    return b;
end
$$;

-- `sandbox` of docs/protocols.md, but for `as_of`.
create function paddock.sandbox_describe(t paddock.tenants, s paddock.scopes, b paddock.sandboxes) returns jsonb
language plpgsql as $$
declare
    memories jsonb;
begin
    if s.memories then
        select jsonb_build_object('id', id, 'size_mb', size_mb) into memories from paddock.memories
        where tenant_id = t.id and subject = s.subject;
        if not found then
            perform paddock.refuse('scope_deleted', 'The scope''s subject was offboarded meanwhile.');
        end if;
    end if;
    return jsonb_build_object(
        'scope_id', s.id, 'tenant_id', t.id, 'generation', b.generation, 'stale_generation', b.stale_generation,
        'has_disk', b.has_disk, 'image', (select digest from paddock.images where id = s.image_id),
        'profile', s.profile, 'limits', s.limits, 'env', s.env, 'network', paddock.policy(t, s, b),
        'has_services', s.has_services, 'skills', paddock.skills_of(s), 'memories', memories, 'base', s.base_tree,
        'template', s.template_tree, 'sudo', s.sudo);
end
$$;

-- A stamp that changes whenever the description does, except for the time that its grants have left. It includes PostgreSQL's
-- start time, because revisions can repeat after a restore or a failover.
create function paddock.sandbox_stamp(t paddock.tenants, s paddock.scopes, b paddock.sandboxes) returns text
language sql stable
return concat_ws(' ', (s).id, (s).revision, (s).has_services, (s).base_tree, (t).policy_revision, (t).skills_revision, (b).policy_revision,
                 (b).generation, (b).stale_generation, (b).has_disk, (t).name, pg_postmaster_start_time());

-- Lets the scope's sandbox run, and says where and how: {worker, as_of, lost_processes, stamp, sandbox}. It leaves out
-- the last two if the server has kept them (server/workers/description_cache.c). The caller holds the scope's row.
create function paddock.sandbox_admit(t paddock.tenants, s paddock.scopes, kept_stamp text) returns jsonb
language plpgsql as $$
declare
    b paddock.sandboxes;
    admitted jsonb;
    mismatch text;
begin
    update paddock.sandboxes set used_at = clock_timestamp(), admissions = admissions + 1,
                                 sleep_order = case sleep_order when 'wake' then sleep_order end,
                                 processes = case processes when 'asleep' then 'quiet' else processes end
    where tenant_id = t.id and scope_id = s.id returning * into b;
    if s.paused or b.state is distinct from 'live' or s.memories and (paddock.memories_disk(s)).worker_id <> b.worker_id then
        if s.paused then
            return paddock.sandbox_admit(t, paddock.scope_resume_for_use(t, s), kept_stamp);
        end if;
        b := paddock.sandbox_wake(t, s, paddock.sandbox_place(s));
    end if;
    -- `t` was read before the scope was locked, so skills_revision is read again. The description with the highest `as_of` must
    -- have the newest skills.
    select jsonb_build_object('worker', address, 'as_of', b.admissions, 'lost_processes', b.lost_processes), protocol_mismatch,
           (select skills_revision from paddock.tenants where id = t.id)
    into admitted, mismatch, t.skills_revision from paddock.worker_addresses where id = b.worker_id;
    if mismatch is not null then
        perform paddock.refuse('worker_unavailable', mismatch);
    elsif admitted #> '{worker,up}' = 'false' and (paddock.sandbox_place(s)).worker_id <> b.worker_id then
        return paddock.sandbox_admit(t, s, kept_stamp);
    end if;
    if paddock.sandbox_stamp(t, s, b) = kept_stamp then
        return admitted;
    end if;
    return admitted || jsonb_build_object('stamp', paddock.sandbox_stamp(t, s, b), 'sandbox', paddock.sandbox_describe(t, s, b));
end
$$;

-- Files and ports need nothing more of the database.
create function op.sandbox_use(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.reply(200, null, paddock.sandbox_admit(c.tenant, c.scope, c.stamp));
end
$$;
