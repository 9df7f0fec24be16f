-- What becomes of a live sandbox that nothing uses. Its worker reports `processes`, which says what calls have left running:
--
--   none       it is stopped once it is idle
--   working    they use CPU or the disk, so it is in use, for up to max_command_seconds after its last call
--   quiet      once it is idle, it is put to sleep
--   asleep     they are frozen. It is parked, and is stopped when room is needed, or after a day
--
-- `sleep_order` is repeated in each sync until the worker has answered it, and then stands while the sandbox sleeps:
--
--   idle       sleep, unless the processes turn out to be at work. Past max_command_seconds it is sent as `overdue`
--   pause      sleep even with commands running, and again if a cancel has woken it
--   wake       a pause has ended
--
-- Orders and their answers carry the sandbox's count of admissions, which shows whether a call was admitted in between.

create function paddock.order_sleep(b paddock.sandboxes, its_order text) returns void language plpgsql as $$
begin
    update paddock.sandboxes set sleep_order = its_order, ordered_at = now() where tenant_id = b.tenant_id and scope_id = b.scope_id;
    perform paddock.poke(b.worker_id);
end
$$;

create function paddock.sync_sleep(worker uuid) returns jsonb[] language plpgsql as $$
begin
    -- If a sandbox's processes neither let it fall asleep nor count as work, its order becomes `overdue` in the end too.
    return array(select jsonb_build_object('scope_id', scope_id, 'as_of', admissions, 'order',
                                           case when sleep_order = 'idle' and not paddock.may_work(b) then 'overdue' else sleep_order end)
                 from paddock.sandboxes b
                 where worker_id = worker and state = 'live' and sleep_order is not null and processes <> 'asleep');
end
$$;

-- Whether it is time to put a sandbox to sleep or stop it. The caller has found that no call has used it for its idle time, or
-- that its sleep order is a day old. The idle time also starts again when background work ends.
create function paddock.rest_is_due(b paddock.sandboxes) returns boolean language plpgsql as $$
begin
    if b.sleep_order is null and b.worked_at > now() - make_interval(secs => b.idle_seconds) and paddock.may_work(b) then
        return false;
    end if;
    return not paddock.in_use(b);
end
$$;

-- Whether a drain must wait for this sandbox. It does not wait for a lease. Nor does it wait for background work in a scope that
-- has services, since that may be a service's, which never ends.
create function paddock.holds_up_drain(b paddock.sandboxes) returns boolean language plpgsql as $$
begin
    return b.processes <> 'asleep' and (b.busy or paddock.runs_command(b.tenant_id, b.scope_id))
        or b.processes = 'working' and b.state = 'live' and paddock.may_work(b)
           and not (select has_services from paddock.scopes where tenant_id = b.tenant_id and id = b.scope_id);
end
$$;

-- Orders an idle sandbox to sleep, or stops it. Only the worker knows whether it has processes right now, so the worker is asked
-- even if it last reported none.
create function paddock.sandbox_rest(candidate paddock.sandboxes) returns void language plpgsql as $$
declare
    b paddock.sandboxes;
begin
    select * into b from paddock.sandboxes where scope_id = candidate.scope_id for no key update skip locked;
    if b is distinct from candidate or not paddock.rest_is_due(b) then
        return;
    elsif b.sleep_order is null and (b.processes <> 'none' or (select paddock.is_up(w) from paddock.workers w where id = b.worker_id)) then
        perform paddock.order_sleep(b, 'idle');
    else
        perform paddock.sandbox_stop_parked(b);
    end if;
end
$$;

-- Takes a report's `processes` item. Beyond the column's values, `told` may be:
--
--   lost    the container has ended, and processes with it
--   gone    there is no container, and the worker does not know what the last one had
--   awake   nothing is new, in answer to `wake`
create function paddock.report_processes(scope uuid, told text, as_of bigint) returns void language plpgsql as $$
declare
    b paddock.sandboxes;
    answers boolean;
    now_has text;
begin
    select * into b from paddock.sandboxes where scope_id = scope for no key update;
    answers := (as_of = b.admissions and b.sleep_order <> 'wake') is true;
    if told = 'asleep' and not answers then
        -- A call was admitted after the order to sleep, so the sandbox must wake. An item with no `as_of` answers no order: it is
        -- from a worker that found the sandbox already asleep.
        if as_of < b.admissions and b.sleep_order is null and b.state = 'live' then
            perform paddock.order_sleep(b, 'wake');
        end if;
        return;
    end if;
    now_has := case when told in ('lost', 'gone') then 'none' when told = 'awake' then b.processes else told end;
    update paddock.sandboxes
    set processes = now_has, lost_processes = lost_processes or told = 'lost' or told = 'gone' and processes <> 'none',
        worked_at = case when processes = 'working' then now() else worked_at end,
        -- Input for a command wakes it with no admission.
        used_at = case when processes = 'asleep' and now_has = 'quiet' then clock_timestamp() else used_at end,
        sleep_order = case when sleep_order = 'wake' and told in ('awake', 'gone') then null
                           when sleep_order = 'idle' and (processes = 'asleep' and now_has = 'quiet'
                                                          or now_has = 'working' and paddock.may_work(b)) then null
                           else sleep_order end
    where scope_id = scope returning * into b;
    if told = 'asleep' then
        perform paddock.effect('scope:' || scope);
    elsif answers and now_has = 'none' and b.sleep_order = 'pause' then
        perform paddock.sandbox_stop(b.tenant_id, scope);
    elsif answers and now_has = 'none' then
        perform paddock.sandbox_stop_parked(b);
    end if;
end
$$;

-- A pause with keep_processes. The server waits until the sandbox sleeps, or until that generation has ended.
create function paddock.sandbox_pause(s paddock.scopes) returns paddock.reply language plpgsql as $$
declare
    b paddock.sandboxes;
begin
    delete from paddock.leases where tenant_id = s.tenant_id and scope_id = s.id;
    select * into b from paddock.sandboxes where tenant_id = s.tenant_id and scope_id = s.id for no key update;
    if b.state = 'live' then
        perform paddock.order_sleep(b, 'pause');
    else
        b.generation := paddock.sandbox_stop(s.tenant_id, s.id);
    end if;
    return paddock.reply(200, null, jsonb_build_object('scope_id', s.id, 'generation', b.generation));
end
$$;

-- Commands that a pause has frozen do not count, or they would lock their tenant out for a day.
create function paddock.check_command_quota(t paddock.tenants, more integer) returns void language plpgsql as $$
declare
    wanted bigint;
begin
    perform paddock.take_turn(t.id, 'commands');
    wanted := paddock.running_commands(t.id) + more;
    if wanted > (t.quotas ->> 'max_running_commands')::bigint then
        perform paddock.check_quota(t.quotas, 'max_running_commands', wanted - count(*)) from paddock.commands m
        where tenant_id = t.id and state = 'running' and service is null
          and (select sleep_order = 'pause' from paddock.sandboxes where scope_id = m.scope_id);
    end if;
end
$$;

-- Wakes a sandbox that a pause froze. It does so at once, since a client may be waiting for one of its commands.
create function paddock.sandbox_resume(t paddock.tenants, s paddock.scopes) returns void language plpgsql as $$
declare
    b paddock.sandboxes;
begin
    perform paddock.take_turn(t.id, 'commands') where t.quotas -> 'max_running_commands' <> 'null'; -- before the row, as a command does
    update paddock.sandboxes set used_at = clock_timestamp(), admissions = admissions + 1,
                                 processes = case processes when 'asleep' then 'quiet' else processes end
    where tenant_id = s.tenant_id and scope_id = s.id and state is not distinct from 'live' and sleep_order = 'pause' returning * into b;
    if found then
        perform paddock.order_sleep(b, 'wake');
        update paddock.commands set postponed_seconds = postponed_seconds + extract(epoch from now() - b.ordered_at)
        where tenant_id = s.tenant_id and scope_id = s.id and state = 'running' and service is null;
        if found and t.quotas -> 'max_running_commands' <> 'null' then
            perform paddock.check_command_quota(t, 0);
        end if;
    end if;
end
$$;
