-- Scopes. An operation that changes one is called with its row already locked.

-- For a scope whose own disk is saved: whether losing its worker would lose nothing. Its memories must be saved too. A command
-- that started after the save counts as a change, even before its worker has opened the disk.
create function paddock.stays_saved(s paddock.scopes, saved_at timestamptz) returns boolean language plpgsql as $$
begin
    return (not s.memories or (paddock.memories_disk(s)).changed_at is null) and not exists (
        select from paddock.commands where tenant_id = s.tenant_id and scope_id = s.id and state = 'running' and started_at > saved_at);
end
$$;

-- The records of one tenant's scopes, in the same order. They are text, which is several times cheaper to build than jsonb.
create function paddock.scope_records(tenant uuid, scopes paddock.scopes[]) returns text[]
language plpgsql set plan_cache_mode = force_generic_plan as $$
declare
    images jsonb := '{}';
    each_one paddock.scopes;
begin
    foreach each_one in array scopes loop
        continue when images ? each_one.image_id::text;
        images := images || jsonb_build_object(each_one.image_id, paddock.image_reference(each_one.image_id));
    end loop;
    return array(select row_to_json(record)::text from (
        select s.id, s.thread_id, s.subject, s.shared, s.state, s.revision, s.primary_owner_id,
            (select thread_id from paddock.owners where tenant_id = tenant and id = s.primary_owner_id) as primary_thread_id,
            images -> s.image_id::text as image, s.profile, s.limits, paddock.show_network(s.network) as network, s.secrets,
            s.skills, s.memories, s.metadata, s.idle_seconds, s.from_snapshot, s.template, s.sudo, s.paused, s.on_expiry, s.auto_resume,
            case s.headers when '[]' then s.headers else paddock.show_headers(s.headers) end as headers,
            (d.state <> 'stored' and (select not up from paddock.worker_addresses where id = d.worker_id)) is true as worker_down,
            paddock.rfc3339(s.expires_at) as expires_at, paddock.rfc3339(s.created_at) as created_at,
            coalesce((select case when b.processes = 'asleep' then '{"state":"parked","asleep":true}'::json
                                  when paddock.in_use(b) then '{"state":"running","asleep":false}' else '{"state":"parked","asleep":false}' end
                      from paddock.sandboxes b where tenant_id = tenant and scope_id = s.id and state is not distinct from 'live'),
                     '{"state":"stopped","asleep":false}') as sandbox,
            coalesce(d.save_error, case when s.memories then (paddock.memories_disk(scopes[s.ordinality])).save_error end) as save_error,
            case when d.checkpoint_id is not null then (
                select json_build_object('id', id, 'taken_at', paddock.rfc3339(taken_at), 'current',
                                         d.changed_at is null and paddock.stays_saved(scopes[s.ordinality], d.used_at))
                from paddock.checkpoints where tenant_id = tenant and id = d.checkpoint_id) end as checkpoint
        from unnest(scopes) with ordinality as s
            left join lateral (select worker_id, state, checkpoint_id, changed_at, used_at, save_error from paddock.disks
                               where tenant_id = tenant and id = s.id offset 0) as d on true) as record);
end
$$;

create function paddock.show(s paddock.scopes) returns jsonb language plpgsql as $$
begin
    return (paddock.scope_records(s.tenant_id, array[s]))[1];
end
$$;

-- A scope's thread, for the lists of what happened in it. Null once its subject is offboarded.
create function paddock.thread_of(tenant uuid, scope uuid) returns text
language plpgsql stable set plan_cache_mode = force_generic_plan as $$
begin
    return (select case when not (erasing or subject is not null and paddock.is_offboarded(s)) then thread_id end
            from paddock.scopes s where tenant_id = tenant and id = scope);
end
$$;

-- The scopes, deleted ones too, that a list's filter `thread_id` stands for. Null without that filter.
create function paddock.thread_scopes(c paddock.call) returns uuid[] language plpgsql stable as $$
begin
    if not c.params ? 'thread_id' then
        return null;
    end if;
    return array(select id from paddock.scopes s where tenant_id = c.tenant_id and thread_id = c.params ->> 'thread_id'
                   and (c.only_scope is null or id = c.only_scope) and (c.only_subject is null or subject is not distinct from c.only_subject)
                   and not (erasing or subject is not null and paddock.is_offboarded(s)));
end
$$;

create function paddock.scope_announce(s paddock.scopes, type text) returns void language sql
return paddock.emit((s).tenant_id, type, (s).id, (s).subject,
                    jsonb_build_object('id', (s).id, 'state', (s).state, 'revision', (s).revision),
                    case when type <> 'scope.created' then 'scope:' || (s).id end);

create function paddock.default_profile(t paddock.tenants) returns text language sql immutable
return coalesce((t).profile, case (t).isolation when 'required' then 'strict' else 'standard' end);

-- Lays the settings in a request over a scope.
create function paddock.scope_apply(t paddock.tenants, s paddock.scopes, body jsonb) returns paddock.scopes
language plpgsql as $$
begin
    if body ? 'image' or s.image_id is null then
        s.image_id := paddock.image_for(t, body ->> 'image');
    end if;
    if body ? 'skills' then
        s.skills := nullif(body -> 'skills', 'null');
    end if;
    if body ? 'ttl_seconds' then
        s.ttl_seconds := body ->> 'ttl_seconds';
        s.expires_at := case when s.paused then null else now() + make_interval(secs => s.ttl_seconds) end;
    end if;
    s.on_expiry := coalesce(body ->> 'on_expiry', s.on_expiry, 'delete');
    s.auto_resume := coalesce((body -> 'auto_resume')::boolean, s.auto_resume, false);
    s.profile := coalesce(body ->> 'profile', s.profile);
    if s.profile = 'strict' and body @> '{"sudo": true}' then
        perform paddock.refuse('invalid_request', '"sudo" needs the standard profile, and this scope''s is strict.');
    end if;
    s.sudo := s.profile = 'standard' and coalesce((body -> 'sudo')::boolean, s.sudo, true);
    s.limits := s.limits || coalesce(body -> 'limits', '{}');
    s.network := paddock.network_merge(s.network, body -> 'network');
    if body ? 'secrets' then
        s.secrets := array(select name from unnest(paddock.texts(body -> 'secrets')) with ordinality as given (name, place)
                           group by name order by min(place));
    end if;
    s.env := jsonb_strip_nulls(s.env || coalesce(body -> 'env', '{}'));
    s.from_snapshot := coalesce((body ->> 'from_snapshot')::uuid, s.from_snapshot);
    s.metadata := coalesce(body -> 'metadata', s.metadata);
    s.memories := coalesce((body -> 'memories')::boolean, s.memories);
    s.idle_seconds := coalesce((body -> 'idle_seconds')::integer, s.idle_seconds);
    if octet_length(s.metadata::text) > 65536 then
        perform paddock.refuse('too_large', '"metadata" is larger than 64 KiB.');
    elsif octet_length(s.env::text) > 1048576 then
        perform paddock.refuse('too_large', 'The scope''s "env" is larger than 1 MiB once sealed. Put large values in files.');
    end if;
    return s;
end
$$;

-- The first way in which `new` lets a sandbox do more than `old`, or null.
create function paddock.scope_widening(old paddock.scopes, new paddock.scopes) returns text language sql immutable
return coalesce(case when (old).profile = 'strict' and (new).profile = 'standard' then 'The standard profile' end,
                case when (new).sudo and not (old).sudo then '"sudo"' end,
                paddock.widening((old).network, (new).network));

-- Refuses a change that the key or the tenant's ceilings do not allow.
create function paddock.scope_check(c paddock.call, old paddock.scopes, new paddock.scopes) returns void
language plpgsql as $$
declare
    wider text := case when not 'scope:widen' = any (c.actions) then paddock.scope_widening(old, new) end;
begin
    if wider is not null then
        perform paddock.require(c, 'scope:widen', wider || ' widens the sandbox, and so');
    end if;
    if new.secrets <> old.secrets then
        perform paddock.secrets_check(c, old.secrets, new);
    end if;
    perform paddock.check_quota((c.tenant).quotas, 'max_' || key, value::numeric)
    from jsonb_each(new.limits) where value <> old.limits -> key;
end
$$;

create function paddock.scope_defaults(t paddock.tenants) returns paddock.scopes language plpgsql stable as $$
declare
    s paddock.scopes;
    own paddock.tenant_defaults;
begin
    select * into own from paddock.tenant_defaults where tenant_id = t.id;
    s.profile := paddock.default_profile(t);
    s.limits := (select jsonb_object_agg(key, least(value::numeric, (t.quotas ->> ('max_' || key))::numeric))
                 from jsonb_each('{"cpus": 1, "memory_mb": 1024, "pids": 1024, "disk_mb": 4096}' || coalesce(own.limits, '{}')));
    s.network := t.network - 'requests' || '{"deny": []}'; -- the tenant's own bind every scope anyway
    s.secrets := '{}';
    s.headers := '[]';
    s.env := coalesce(own.env, '{}');
    s.metadata := '{}';
    s.memories := false;
    s.idle_seconds := coalesce(own.idle_seconds, 600);
    s.ttl_seconds := own.ttl_seconds;
    s.expires_at := now() + make_interval(secs => s.ttl_seconds);
    return s;
end
$$;

-- Returns null if a racing call made the scope first.
create function paddock.scope_insert(c paddock.call, thread text, whose text, is_shared boolean, body jsonb)
returns paddock.scopes language plpgsql as $$
declare
    defaults paddock.scopes := paddock.scope_defaults(c.tenant);
    t paddock.templates;
    start paddock.scopes := defaults;
    s paddock.scopes;
begin
    perform paddock.meet_subject(c.tenant_id, whose);
    if body ? 'template' then
        t := paddock.template_use(c, whose, body);
        start := paddock.template_apply(c.tenant, t, defaults);
        body := body - 'image';
    end if;
    s := paddock.scope_apply(c.tenant, start, body);
    -- Every thread's work is in the shared scope, so it does not expire unasked.
    if is_shared and not body ? 'ttl_seconds' then
        s.ttl_seconds := null;
        s.expires_at := null;
    end if;
    if s.profile = 'strict' and body #> '{network,mode}' is null and t.profile is distinct from 'strict' then
        s.network := s.network || '{"mode": "none"}';
    end if;
    s.tenant_id := c.tenant_id;
    s.subject := whose;
    s.headers := paddock.headers_apply(c, s, body -> 'headers');
    -- Any key may have what the template has, or what the tenant's defaults have.
    perform paddock.scope_check(c, case when t.id is not null and paddock.scope_widening(defaults, s) is not null then start else defaults end, s);
    -- The defaults are lowered to the tenant's ceilings, and no sandbox can start with a limit of 0.
    perform paddock.check_quota((c.tenant).quotas, 'max_' || key, 1) from jsonb_each(s.limits) where value = '0';
    if s.memories and whose is null then
        perform paddock.refuse('invalid_request', '"memories" belong to a subject: give "subject" too.');
    end if;
    insert into paddock.scopes (tenant_id, thread_id, subject, shared, image_id, profile, limits, env, network, skills,
                                memories, metadata, idle_seconds, ttl_seconds, expires_at, sudo, secrets, headers, on_expiry, auto_resume)
    values (c.tenant_id, thread, whose, is_shared, s.image_id, s.profile, s.limits, s.env, s.network, s.skills,
            s.memories, s.metadata, s.idle_seconds, s.ttl_seconds, s.expires_at, s.sudo, s.secrets, s.headers, s.on_expiry, s.auto_resume)
    on conflict do nothing returning * into s;
    if found then
        insert into paddock.owners (tenant_id, id, scope_id, thread_id, kind)
        values (s.tenant_id, s.primary_owner_id, s.id, thread, 'primary');
        if t.id is not null then
            s := paddock.template_attach(c, t, s);
        end if;
        perform paddock.charge(s.tenant_id, 1, 0), paddock.scope_announce(s, 'scope.created');
        if s.memories then
            perform paddock.memories_reserve(c.tenant, whose);
        end if;
    end if;
    return s;
end
$$;

create function paddock.shared_scope(tenant uuid) returns paddock.scopes language plpgsql as $$
begin
    return (select s from paddock.scopes s where tenant_id = tenant and shared and deleted_at is null);
end
$$;

-- Names a setting that the request gives and that the scope has otherwise.
create function paddock.scope_difference(t paddock.tenants, s paddock.scopes, body jsonb) returns text
language plpgsql as $$
declare
    -- The name may have moved to another digest since the scope was made.
    asked paddock.scopes := paddock.scope_apply(t, s,
        case when body ->> 'image' = paddock.image_reference(s.image_id) ->> 'name' then body - 'image' else body end);
begin
    if body ? 'template' and not paddock.is_of_template(s, body ->> 'template') then
        return 'template';
    end if;
    -- Sealing is random, so variables are compared by their keyed hashes.
    if exists (select from jsonb_each_text(body -> 'env')
               where split_part(value, '.', 1) is distinct from split_part(s.env ->> key, '.', 1)) then
        return 'env';
    elsif body ? 'headers' and paddock.headers_differ(s.headers, body -> 'headers') then
        return 'headers';
    end if;
    return (select replace(key, '_id', '') from jsonb_each(to_jsonb(asked) - '{env,expires_at}'::text[])
            where value <> to_jsonb(s) -> key order by key = 'sudo' limit 1); -- which follows from the profile
end
$$;

create function op.scope_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    legacy boolean := (c.tenant).isolation = 'legacy';
    whose text := coalesce(c.body ->> 'subject', (c.key).subject);
    s paddock.scopes;
    differs text;
    base record;
begin
    select * into base from paddock.fork_base(c);
    whose := coalesce(whose, base.subject);
    if legacy and c.body @> '{"private": true}' then
        perform paddock.refuse('forbidden', 'Under legacy isolation no scope is private. An admin can set the tenant''s isolation to optional.');
    elsif c.bound and legacy then
        perform paddock.refuse('forbidden', 'Under legacy isolation every thread gets the shared scope, which a bound key may not use.');
    elsif c.bound and whose is distinct from (c.key).subject then
        perform paddock.refuse('forbidden', 'This key is bound to another subject. Leave "subject" out.');
    end if;
    perform paddock.require_of_subject(c.tenant_id, whose, 'scope:write');
    loop
        s := case when legacy then paddock.shared_scope(c.tenant_id) else
                 (select t from paddock.scopes t where tenant_id = c.tenant_id and thread_id = c.body ->> 'thread_id'
                     and coalesce(subject, '') = coalesce(whose, '') and deleted_at is null and not shared) end;
        if (c.key).scope_id is not null and s.id is distinct from (c.key).scope_id then
            perform paddock.refuse('forbidden', 'This key is bound to one scope, and cannot make or find another.');
        end if;
        -- The thread's scope has expired or was offboarded, and the sweep has not deleted it yet.
        if s.expires_at <= now() and s.on_expiry = 'delete' or s.subject is not null and paddock.is_offboarded(s) then
            perform paddock.scope_delete(t) from (select t from paddock.scopes t where tenant_id = s.tenant_id and id = s.id
                and (expires_at <= now() and on_expiry = 'delete' or paddock.is_offboarded(t)) for no key update) as due;
            continue;
        end if;
        exit when s.id is not null;
        s := case when legacy then paddock.scope_insert(c, 'shared', null, true, base.settings)
                  else paddock.scope_insert(c, c.body ->> 'thread_id', whose, false, base.settings) end;
        if s.id is not null then
            if s.template_tree is not null and not c.body ? 'from_snapshot' then
                s := paddock.scope_set_base(s, s.template_tree, null);
            end if;
            return paddock.reply(201, paddock.show(paddock.scope_rebase(s, (c.body ->> 'from_snapshot')::uuid)));
        end if;
    end loop;
    differs := paddock.scope_difference(c.tenant, s, c.body);
    if differs = 'template' then
        perform paddock.refuse('conflict', 'The thread already has a scope, which did not start from this "template". Leave that out, or use a new thread.');
    elsif differs is not null then
        perform paddock.refuse('conflict', format(
            'The thread already has a scope, whose "%s" differs. Leave that out, or change it with PATCH.', differs));
    end if;
    return paddock.reply(200, paddock.show(s));
end
$$;

create function op.scope_get(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.reply(200, paddock.show(c.scope), jsonb_build_object('stopped_generation',
        (select stopped_generation from paddock.sandboxes where tenant_id = c.tenant_id and scope_id = (c.scope).id)));
end
$$;

create function paddock.metadata_filter(given text) returns jsonb language plpgsql as $$
begin
    return given::jsonb;
exception when data_exception or program_limit_exceeded or statement_too_complex then
    perform paddock.refuse('invalid_request', '"metadata" must be a JSON object, such as {"team": "blue"}.');
end
$$;

create function paddock.scopes_filtered(c paddock.call) returns paddock.scopes[]
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    oldest_first boolean := c.params @> '{"order": "oldest"}';
    edge bigint := case when oldest_first and coalesce(c.params ->> 'after', '') = '' then 0 else paddock.page_cursor(c.params) end;
    wanted jsonb := paddock.metadata_filter(c.params ->> 'metadata');
begin
    return array(
        select s from paddock.scopes s
        where tenant_id = c.tenant_id and case when oldest_first then seq > edge else seq < edge end
          and (c.only_scope is null or id = c.only_scope) and (c.only_subject is null or subject = c.only_subject)
          and (c.params ->> 'thread_id' is null or thread_id = c.params ->> 'thread_id')
          and case when c.params ? 'state' then state = c.params ->> 'state' else c.params ? 'scope_id' or deleted_at is null end
          and (c.params ->> 'thread_prefix' is null or starts_with(thread_id, c.params ->> 'thread_prefix'))
          and (c.params ->> 'paused' is null or paused = (c.params ->> 'paused')::boolean)
          and (c.params ->> 'image' is null or paddock.image_reference(image_id) ->> 'name' = c.params ->> 'image')
          and (c.params ->> 'template' is null or paddock.is_of_template(s, c.params ->> 'template'))
          and (c.params ->> 'created_since' is null or created_at >= (c.params ->> 'created_since')::timestamptz)
          and (c.params ->> 'secret' is null or paddock.names_secret(s, c.params ->> 'secret'))
          and (wanted is null or metadata @> wanted)
          -- An offboarded subject's scopes are shown only once they are deleted, and only to an unbound key. A key that is bound
          -- to that name belongs to a new subject.
          and (deleted_at is not null and not c.bound or not (erasing or subject is not null and paddock.is_offboarded(s)))
        order by case when oldest_first then seq end, seq desc limit paddock.page_size(c.params) + 1);
end
$$;

-- With params.printed, the page is the reply's data, which the server passes on unparsed.
create function op.scope_list(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    below bigint := paddock.page_cursor(c.params);
    scopes paddock.scopes[];
    records text[];
    taken integer;
    page text;
begin
    if c.bound or not '{"order": "newest"}' @> (c.params - '{limit,after,printed}'::text[]) then
        scopes := paddock.scopes_filtered(c);
    else -- planning that query takes as long as showing ten scopes
        scopes := array(select s from paddock.scopes s
                        where tenant_id = c.tenant_id and seq < below and deleted_at is null and not erasing
                          and not (exists (select from paddock.offboardings where tenant_id = c.tenant_id) and paddock.is_offboarded(s))
                        order by seq desc limit paddock.page_size(c.params) + 1);
    end if;
    records := paddock.scope_records(c.tenant_id, scopes[:paddock.page_size(c.params)]);
    taken := paddock.page_fit(records);
    page := concat('{"items":[', array_to_string(records[:taken], ','), '],"next":',
                   case when cardinality(scopes) > taken then concat('"', (scopes[taken]).seq, '"') else 'null' end, '}');
    if c.params ? 'printed' then
        return row(200, null, null, convert_to(page, 'UTF8'))::paddock.reply;
    end if;
    return paddock.reply(200, page::jsonb);
end
$$;

create function op.scope_update(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    old paddock.scopes := c.scope;
    s paddock.scopes := paddock.scope_apply(c.tenant, old, c.body);
begin
    if regexp_replace(c.params ->> 'if_match', '^\s*(W/)?"?|"?\s*$', '', 'g') not in ('*', old.revision::text) then
        perform paddock.refuse('revision_mismatch', format('The scope is at revision %s. Read it again.', old.revision));
    elsif s.limits -> 'disk_mb' < old.limits -> 'disk_mb' then
        perform paddock.refuse('conflict', 'A scope''s disk can only grow. Make another scope for a smaller "disk_mb".');
    end if;
    perform paddock.scope_check(c, old, s);
    s.headers := paddock.headers_apply(c, s, c.body -> 'headers');
    if s is not distinct from old then
        return paddock.reply(200, paddock.show(s));
    end if;
    -- Without a restart, what was started through sudo would go on as root.
    if (s.image_id, s.profile, s.limits) <> (old.image_id, old.profile, old.limits) or old.sudo and not s.sudo then
        if paddock.runs_command(s.tenant_id, s.id) then
            perform paddock.refuse('conflict', 'This change restarts the sandbox, and a command is running. Wait, or cancel it.');
        end if;
        perform paddock.sandbox_stop(s.tenant_id, s.id);
    end if;
    update paddock.scopes
    set (image_id, profile, limits, env, network, skills, metadata, idle_seconds, ttl_seconds, expires_at, sudo, secrets,
         headers, on_expiry, auto_resume, revision)
        = (s.image_id, s.profile, s.limits, s.env, s.network, s.skills, s.metadata, s.idle_seconds, s.ttl_seconds,
           s.expires_at, s.sudo, s.secrets, s.headers, s.on_expiry, s.auto_resume, revision + 1)
    where tenant_id = s.tenant_id and id = s.id returning * into s;
    if s.idle_seconds <> old.idle_seconds then
        update paddock.sandboxes set idle_seconds = s.idle_seconds, idle_check_at = now() where tenant_id = s.tenant_id and scope_id = s.id;
    end if;
    if (s.network, s.secrets, s.headers) <> (old.network, old.secrets, old.headers) then
        perform paddock.policy_changed(s.tenant_id, s.id), paddock.approvals_settle(c.tenant, s, c.key);
    end if;
    perform paddock.scope_announce(s, 'scope.updated');
    return paddock.reply(200, paddock.show(s));
end
$$;

create function paddock.scope_stop(s paddock.scopes) returns paddock.reply language plpgsql as $$
begin
    delete from paddock.leases where tenant_id = s.tenant_id and scope_id = s.id;
    return paddock.reply(200, null, jsonb_build_object('scope_id', s.id, 'generation', paddock.sandbox_stop(s.tenant_id, s.id)));
end
$$;

create function op.scope_stop(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.scope_stop(c.scope);
end
$$;

-- Marks a scope as deleted, once its disk is gone or if it never had one.
create function paddock.scope_finish_deleting(tenant uuid, scope uuid) returns void language plpgsql as $$
declare
    s paddock.scopes;
begin
    update paddock.scopes set state = 'deleted', revision = revision + 1
    where tenant_id = tenant and id = scope and state is not distinct from 'deleting' returning * into s;
    if found then
        perform paddock.command_finish(tenant, id, '{"state": "cancelled"}') from paddock.commands
        where tenant_id = tenant and scope_id = scope and state = 'running';
        delete from paddock.sandboxes where tenant_id = tenant and scope_id = scope;
        perform paddock.meter_close(tenant, scope), paddock.snapshots_forget_scope(s), paddock.scope_announce(s, 'scope.deleted');
    end if;
end
$$;

create function paddock.scope_delete(s paddock.scopes) returns void language plpgsql as $$
declare
    worker uuid;
    must_wait boolean;
begin
    update paddock.scopes set state = 'deleting', deleted_at = now(), env = '{}', secrets = '{}', headers = '[]', revision = revision + 1
    where tenant_id = s.tenant_id and id = s.id and deleted_at is null returning * into s;
    if not found then
        return;
    end if;
    delete from paddock.leases where tenant_id = s.tenant_id and scope_id = s.id;
    delete from paddock.contexts where tenant_id = s.tenant_id and scope_id = s.id;
    delete from paddock.services where tenant_id = s.tenant_id and scope_id = s.id;
    delete from paddock.shares where tenant_id = s.tenant_id and scope_id = s.id;
    delete from paddock.e2b_access where tenant_id = s.tenant_id and scope_id = s.id;
    perform paddock.approval_lapse(a, 'stale') from paddock.approvals a
    where tenant_id = s.tenant_id and scope_id = s.id and state = 'pending';
    perform paddock.grant_end(g, 'scope_deleted') from paddock.grants g
    where tenant_id = s.tenant_id and scope_id = s.id and ended_at is null;
    update paddock.sandboxes set state = 'deleting' where tenant_id = s.tenant_id and scope_id = s.id
    returning worker_id into worker;
    must_wait := paddock.disk_forget(s.tenant_id, s.id) and worker is not null;
    perform paddock.charge(s.tenant_id, -1, 0), paddock.scope_announce(s, 'scope.deleting');
    if must_wait then
        -- The scope's hold on its base is dropped now, since the worker may never answer.
        perform paddock.snapshots_forget_scope(s), paddock.poke(worker);
    else
        perform paddock.scope_finish_deleting(s.tenant_id, s.id);
    end if;
end
$$;

create function op.scope_delete(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    perform paddock.scope_delete(c.scope);
    return paddock.reply(204);
end
$$;
