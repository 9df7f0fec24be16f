-- A tenant's end users, and offboarding them.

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

-- Access ends here. The workers remove the disks, and the sweeper erases what the scopes recorded.
create function op.subject_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    whose text := c.params ->> 'subject';
    freed bigint;
begin
    delete from paddock.subjects where tenant_id = c.tenant_id and name = whose;
    if not found then
        perform paddock.not_found('subject');
    end if;
    delete from paddock.keys where tenant_id = c.tenant_id and subject = whose;
    perform paddock.scope_delete(s) from paddock.scopes s where tenant_id = c.tenant_id and subject = whose and deleted_at is null;
    update paddock.scopes set erasing = true, metadata = '{}' where tenant_id = c.tenant_id and subject = whose;
    with skills as (delete from paddock.skills where tenant_id = c.tenant_id and subject = whose returning size::bigint),
         memories as (update paddock.memories set subject = null where tenant_id = c.tenant_id and subject = whose
                      returning size_mb::bigint * 1048576)
    select coalesce(sum(size), 0) into freed from (table skills union all table memories) as stored;
    perform paddock.charge(c.tenant_id, 0, -freed), paddock.snapshots_forget_subject(c.tenant_id, whose),
            paddock.emit(c.tenant_id, 'subject.deleted', null, whose, jsonb_build_object('name', whose), 'auth:' || c.tenant_id);
    return paddock.reply(204);
end
$$;
