-- Skills: tars that the tenant, or one subject, offers to sandboxes.

-- A subject's copy shadows the tenant's, even when it is disabled or does not unpack.
create function paddock.skills_of(s paddock.scopes) returns jsonb language plpgsql stable as $$
begin
    return to_jsonb(array(
        select jsonb_strip_nulls(jsonb_build_object('name', name, 'digest', digest, 'folder', folder))
        from (select distinct on (name) name, digest, folder, enabled, error from paddock.skills
              where tenant_id = s.tenant_id and subject in ('', s.subject) order by name, subject <> '' desc) as k
        where enabled and error is null and (s.skills is null or s.skills ? name)));
end
$$;

create function paddock.show(k paddock.skills) returns jsonb language sql stable
return jsonb_build_object('name', (k).name, 'subject', nullif((k).subject, ''), 'enabled', (k).enabled,
    'digest', (k).digest, 'size', (k).size, 'unpacked_size', (k).unpacked_size, 'error', (k).error,
    'folder', (k).folder, 'created_at', paddock.rfc3339((k).created_at));

-- What a skill counts towards `max_stored_bytes`. Until it is measured, that is the size of its tar.
create function paddock.skill_charge(size integer, unpacked_size bigint) returns bigint language sql immutable
return greatest(size, unpacked_size);

-- Refuses a caller who may not change the skill. The server asks this before it reads a tar.
create function op.skill_may_put(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    whose text := coalesce(c.params ->> 'subject', '');
begin
    if (c.key).scope_id is not null then
        perform paddock.refuse('forbidden', 'A key bound to a scope cannot change skills, which other scopes see.');
    elsif whose = '' then
        perform paddock.require(c, 'tenant:write', 'Changing a skill of the whole tenant');
    elsif whose <> (c.key).subject then
        perform paddock.not_found('subject');
    end if;
    return paddock.reply(204);
end
$$;

-- Whose skill the call changes: a subject's, or the tenant's ('').
create function paddock.skill_holder(c paddock.call) returns text language plpgsql as $$
declare
    whose text := coalesce(c.params ->> 'subject', '');
begin
    perform op.skill_may_put(c);
    perform paddock.meet_subject(c.tenant_id, nullif(whose, '')), paddock.take_turn(c.tenant_id, 'skills');
    return whose;
end
$$;

create function paddock.skill_announce(k paddock.skills, type text) returns void language plpgsql as $$
begin
    if k.name is null then
        perform paddock.not_found('skill');
    end if;
    update paddock.tenants set skills_revision = skills_revision + 1 where id = k.tenant_id;
    perform paddock.emit(k.tenant_id, type, null, nullif(k.subject, ''), paddock.show(k));
end
$$;

-- The body is the server's own: what it measured of the tar.
create function op.skill_put(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    whose text := paddock.skill_holder(c);
    unpacked bigint := c.body ->> 'unpacked_size';
    k paddock.skills;
begin
    delete from paddock.skills where tenant_id = c.tenant_id and subject = whose and name = c.params ->> 'name' returning * into k;
    perform paddock.charge(c.tenant_id, 0, paddock.skill_charge(length(c.data), unpacked)
                                           - coalesce(paddock.skill_charge(k.size, k.unpacked_size), 0));
    if (select count(*) from paddock.skills where tenant_id = c.tenant_id and subject = whose) >= 500 then
        perform paddock.refuse('quota_exceeded', 'A tenant, and each subject, has at most 500 skills. Remove one.');
    end if;
    insert into paddock.skills (tenant_id, subject, name, enabled, digest, size, unpacked_size, folder, tar)
    values (c.tenant_id, whose, c.params ->> 'name', (c.params -> 'enabled')::boolean,
            'sha256:' || encode(sha256(c.data), 'hex'), length(c.data), unpacked, c.body ->> 'folder', c.data)
    returning * into k;
    perform paddock.skill_announce(k, 'skill.updated');
    return paddock.reply(200, paddock.show(k));
end
$$;

create function op.skill_update(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    whose text := paddock.skill_holder(c);
    k paddock.skills;
begin
    update paddock.skills set enabled = (c.body -> 'enabled')::boolean
    where tenant_id = c.tenant_id and subject = whose and name = c.params ->> 'name' returning * into k;
    perform paddock.skill_announce(k, 'skill.updated');
    return paddock.reply(200, paddock.show(k));
end
$$;

create function op.skill_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    whose text := paddock.skill_holder(c);
    k paddock.skills;
begin
    delete from paddock.skills where tenant_id = c.tenant_id and subject = whose and name = c.params ->> 'name' returning * into k;
    perform paddock.skill_announce(k, 'skill.deleted');
    perform paddock.charge(c.tenant_id, 0, -paddock.skill_charge(k.size, k.unpacked_size));
    return paddock.reply(204);
end
$$;

-- With a subject, that subject's and the tenant's.
create function op.skill_list(c paddock.call) returns paddock.reply
language plpgsql set plan_cache_mode = force_custom_plan as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(k))::paddock.item from paddock.skills k
        where tenant_id = c.tenant_id and seq < paddock.page_cursor(c.params)
          and (c.only_subject is null and not c.bound or subject in ('', c.only_subject))
          and (not c.bound or subject in ('', (c.key).subject))
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

-- Takes what a server measured of a skill, {skill, unpacked_size, error}, and gives it the next one to measure, with its
-- tar. The skill is stored already, so the quota cannot refuse it.
create function api.skill_survey(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    tenant uuid := request #>> '{skill,tenant_id}';
    k paddock.skills;
    following jsonb;
begin
    if tenant is not null then
        perform paddock.take_turn(tenant, 'skills');
        update paddock.skills set unpacked_size = (request ->> 'unpacked_size')::bigint, error = request ->> 'error'
        where tenant_id = tenant and seq = (request #>> '{skill,seq}')::bigint and unpacked_size is null returning * into k;
        if found then
            update paddock.usage set stored_bytes = stored_bytes + paddock.skill_charge(k.size, k.unpacked_size) - k.size
            where tenant_id = tenant;
            perform paddock.skill_announce(k, 'skill.updated') where k.error is not null;
        end if;
    end if;
    select jsonb_build_object('tenant_id', tenant_id, 'seq', seq), tar into following, data from paddock.skills
    where unpacked_size is null order by seq limit 1;
    reply := paddock.answer(paddock.reply(200, following));
end
$$;
