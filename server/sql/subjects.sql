-- A tenant's end users, and offboarding them.
--
-- A subject may have any number of keys, scopes and snapshots, so offboarding only notes which they are, in a row of
-- `offboardings`. From then on whoever looks one up treats it as gone, and the sweep removes them in batches.

-- Notes that a subject exists, and keeps it from being offboarded until this transaction ends.
create function paddock.meet_subject(tenant uuid, subject text) returns void language plpgsql as $$
begin
    while subject is not null loop
        insert into paddock.subjects (tenant_id, name) values (tenant, subject) on conflict do nothing;
        perform from paddock.subjects where tenant_id = tenant and name = subject for key share;
        exit when found;
    end loop;
end
$$;

create function paddock.is_offboarded(k paddock.keys) returns boolean language plpgsql stable as $$
begin
    return exists (select from paddock.offboardings where tenant_id = k.tenant_id and subject = k.subject and last_key >= k.seq);
end
$$;

create function paddock.is_offboarded(s paddock.scopes) returns boolean language plpgsql stable as $$
begin
    return exists (select from paddock.offboardings where tenant_id = s.tenant_id and subject = s.subject and last_scope >= s.seq);
end
$$;

-- A snapshot counts as offboarded if its scope does, since one that was being taken may be recorded after the offboarding.
create function paddock.is_offboarded(n paddock.snapshots) returns boolean language plpgsql stable as $$
begin
    return exists (select from paddock.offboardings where tenant_id = n.tenant_id and subject = n.subject
                       and last_scope >= (select seq from paddock.scopes where tenant_id = n.tenant_id and id = n.scope_id));
end
$$;

-- Whether the scope's subject was offboarded, and what it recorded is not erased yet. Lists must not show that.
create function paddock.awaits_erasure(tenant uuid, scope uuid) returns boolean
language plpgsql stable set plan_cache_mode = force_generic_plan as $$
begin
    return coalesce((select erasing or paddock.is_offboarded(s) from paddock.scopes s where tenant_id = tenant and id = scope), false);
end
$$;

create function paddock.show(u paddock.subjects) returns jsonb language sql stable
return jsonb_build_object('name', (u).name, 'role', (u).role, 'created_at', paddock.rfc3339((u).created_at));

create function op.subject_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(u))::paddock.item from paddock.subjects u
        where tenant_id = c.tenant_id and seq < paddock.page_cursor(c.params)
          and (c.only_subject is null or name = c.only_subject) and (not c.bound or name = (c.key).subject)
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function op.subject_get(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    subject jsonb := (op.subject_list(c)).body #> '{items,0}';
begin
    if subject is null then
        perform paddock.not_found('subject');
    end if;
    return paddock.reply(200, subject);
end
$$;

create function op.subject_put(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    u paddock.subjects;
begin
    if c.body ->> 'role' is not null then
        perform paddock.check_role(c.tenant_id, c.body ->> 'role');
    end if;
    insert into paddock.subjects (tenant_id, name, role) values (c.tenant_id, c.params ->> 'subject', c.body ->> 'role')
    on conflict (tenant_id, name) do update set role = excluded.role returning * into u;
    perform paddock.emit(c.tenant_id, 'subject.updated', null, u.name, paddock.show(u), 'auth:' || c.tenant_id);
    return paddock.reply(200, paddock.show(u));
end
$$;

-- Deletes the next batch of an offboarded subject's scopes, and stops early at one that is locked. Returns whether none is left.
-- Workers then remove their disks, and paddock.erase_scope removes what they recorded.
create function paddock.offboard_scopes(o paddock.offboardings, most integer) returns boolean language plpgsql as $$
declare
    next record;
    s paddock.scopes;
begin
    for next in select id, seq from paddock.scopes
                where tenant_id = o.tenant_id and subject = o.subject and seq > o.reached_scope and seq <= o.last_scope
                order by seq limit most loop
        select * into s from paddock.scopes where tenant_id = o.tenant_id and id = next.id for no key update skip locked;
        exit when not found;
        perform paddock.scope_delete(s);
        update paddock.scopes set erasing = true, metadata = '{}' where tenant_id = s.tenant_id and id = s.id;
        o.reached_scope := next.seq;
    end loop;
    update paddock.offboardings set reached_scope = o.reached_scope, tended_at = clock_timestamp()
    where tenant_id = o.tenant_id and subject = o.subject;
    return o.reached_scope >= o.last_scope;
end
$$;

-- Removes up to `most` each of the keys, scopes and snapshots, and the offboarding itself when none is left. The caller
-- holds its row. Snapshots come last, when no scope can add one.
create function paddock.offboard_some(o paddock.offboardings, most integer) returns void language plpgsql as $$
declare
    last_key bigint := least(o.last_key, (select seq from paddock.keys where tenant_id = o.tenant_id and subject = o.subject
                                          order by seq offset most - 1 limit 1));
begin
    delete from paddock.keys where tenant_id = o.tenant_id and subject = o.subject and seq <= last_key;
    if paddock.offboard_scopes(o, most) then
        perform paddock.snapshot_remove(n) from (
            select r as n from paddock.snapshots r where tenant_id = o.tenant_id and subject = o.subject and paddock.is_offboarded(r)
            order by seq limit most for update skip locked) as due;
        if last_key = o.last_key and not exists (select from paddock.snapshots n where tenant_id = o.tenant_id
                                                     and subject = o.subject and paddock.is_offboarded(n)) then
            delete from paddock.offboardings where tenant_id = o.tenant_id and subject = o.subject;
        end if;
    end if;
end
$$;

-- Stops the subject's sandboxes. The sweep does it again, for those that were locked or just starting.
create function paddock.offboard_stop(o paddock.offboardings) returns void language plpgsql as $$
begin
    perform paddock.sandbox_stop(o.tenant_id, scope_id) from (
        select scope_id from paddock.sandboxes b where tenant_id = o.tenant_id and state = 'live'
            and (select subject = o.subject and seq <= o.last_scope from paddock.scopes where tenant_id = o.tenant_id and id = b.scope_id)
        for no key update skip locked) as live;
end
$$;

create function paddock.sweep_offboardings(deadline timestamptz) returns void language plpgsql as $$
declare
    o paddock.offboardings;
begin
    for batch in 1 .. 10 loop
        select * into o from paddock.offboardings order by tended_at limit 1 for update skip locked;
        exit when not found;
        -- One that fails goes to the back of the line too.
        update paddock.offboardings set tended_at = clock_timestamp() where tenant_id = o.tenant_id and subject = o.subject;
        perform paddock.attempt('select paddock.offboard_stop($1)', o);
        perform paddock.attempt('select paddock.offboard_some($1, 50)', o);
        exit when clock_timestamp() > deadline;
    end loop;
end
$$;

-- Access ends here, and what is running is stopped. A subject who has little needs no more than the first batch.
create function op.subject_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    whose text := c.params ->> 'subject';
    o paddock.offboardings;
    freed bigint;
begin
    delete from paddock.subjects where tenant_id = c.tenant_id and name = whose;
    if not found then
        perform paddock.not_found('subject');
    end if;
    insert into paddock.offboardings (tenant_id, subject, last_key, last_scope)
    values (c.tenant_id, whose,
            coalesce((select seq from paddock.keys where tenant_id = c.tenant_id and subject = whose order by seq desc limit 1), 0),
            coalesce((select seq from paddock.scopes where tenant_id = c.tenant_id and subject = whose order by seq desc limit 1), 0))
    on conflict (tenant_id, subject) do update set last_key = excluded.last_key, last_scope = excluded.last_scope
    returning * into o;
    perform paddock.secrets_erase(c.tenant_id, whose);
    perform paddock.offboard_some(o, 20);
    perform paddock.offboard_stop(o);
    perform paddock.templates_erase(c.tenant_id, whose);
    perform paddock.memories_erase(m) from paddock.memories m where tenant_id = c.tenant_id and subject = whose;
    with skills as (delete from paddock.skills where tenant_id = c.tenant_id and subject = whose
                    returning paddock.skill_charge(size, unpacked_size) as size)
    select coalesce(sum(size), 0) into freed from skills;
    perform paddock.charge(c.tenant_id, 0, -freed),
            paddock.emit(c.tenant_id, 'subject.deleted', null, whose, jsonb_build_object('name', whose), 'auth:' || c.tenant_id);
    return paddock.reply(204);
end
$$;
