-- Snapshots: taking, reading, comparing, restoring and deleting them.

create function paddock.show(n paddock.snapshots) returns jsonb language sql stable
return (n).record || jsonb_build_object('id', (n).id, 'scope_id', (n).scope_id, 'subject', (n).subject,
                                        'created_at', paddock.rfc3339((n).created_at));

create function paddock.snapshot_of(c paddock.call, wanted uuid) returns paddock.snapshots language plpgsql as $$
declare
    n paddock.snapshots;
begin
    select * into n from paddock.snapshots where tenant_id = c.tenant_id and id = wanted;
    if not found or not paddock.sees(c.key, n.subject, n.scope_id) or paddock.is_offboarded(n) then
        perform paddock.not_found('snapshot');
    end if;
    return n;
end
$$;

-- A snapshot whose contents the call will use, locked so that it cannot be deleted before the commit.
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
          and not paddock.is_offboarded(n)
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
        'config', jsonb_build_object('image', s.image_id, 'profile', s.profile, 'limits', s.limits, 'template', s.template -> 'id',
                                     'sudo', case when s.profile = 'standard' then s.sudo end)));
end
$$;

create function op.scope_changes(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    tree uuid := paddock.fork_origin(c.scope);
begin
    if c.params ?& '{path,path_base64}' then
        perform paddock.refuse('invalid_request', 'Give "path" or "path_base64", not both.');
    elsif c.params ? 'against' then
        tree := (paddock.snapshot_use(c, (c.params ->> 'against')::uuid)).tree_id;
    elsif tree is null then
        perform paddock.refuse('invalid_request', 'The scope is not a fork, so it has no base. Name a snapshot in "against".');
    end if;
    return paddock.job_begin(c, jsonb_build_object('kind', 'changes', 'tree', tree) || (
        select jsonb_object_agg(key, value) from jsonb_each(c.params)
        where key in ('patch', 'path', 'path_base64', 'exclude', 'gitignore', 'fold', 'limit', 'after')));
end
$$;

create function op.scope_restore(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    n paddock.snapshots;
begin
    if c.body ? 'snapshot_id' = c.body ? 'checkpoint_id' then
        perform paddock.refuse('invalid_request', 'Give either "snapshot_id" or "checkpoint_id".');
    elsif c.body ? 'checkpoint_id' then
        return paddock.checkpoint_restore(c);
    end if;
    n := paddock.snapshot_use(c, (c.body ->> 'snapshot_id')::uuid);
    perform paddock.stop_for_rewrite(c.scope);
    return paddock.job_begin(c, jsonb_build_object('kind', 'restore', 'tree', n.tree_id, 'snapshot_id', n.id));
end
$$;

create function paddock.snapshots_forget_scope(s paddock.scopes) returns void language plpgsql as $$
declare
    holders uuid[];
begin
    with merged_in as (delete from paddock.merge_bases where tenant_id = s.tenant_id and scope_id = s.id returning id),
         merged_out as (delete from paddock.merge_bases where tenant_id = s.tenant_id and fork_id = s.id returning id),
         jobs as (delete from paddock.snapshot_jobs where tenant_id = s.tenant_id and s.id in (scope_id, fork_id) returning id)
    select array(table merged_in union all table merged_out union all table jobs) into holders;
    perform paddock.tree_release(s.tenant_id, holder) from unnest(holders || s.id || paddock.template_holder(s.id)) as holder;
end
$$;

-- Says whether the store has nothing of the tenant's left.
create function paddock.snapshots_purge(tenant uuid) returns boolean language plpgsql as $$
begin
    perform paddock.snapshot_remove(n) from (select r as n from paddock.snapshots r where tenant_id = tenant limit 200) as left_over;
    perform paddock.template_remove(t) from (select t from paddock.templates t where tenant_id = tenant limit 200) as left_over;
    return not exists (select from paddock.templates where tenant_id = tenant)
       and not exists (select from paddock.packs where tenant_id = tenant) and not exists (select from paddock.trees where tenant_id = tenant);
end
$$;

-- Trees are locked last. Operations lock the tenant's counters before a tree, so the other order could deadlock.
create function paddock.sweep_snapshots() returns void language plpgsql as $$
begin
    perform paddock.attempt('select paddock.job_end($1, $2)', tenant_id, id)
    from (select tenant_id, id from paddock.snapshot_jobs where expires_at < now() order by random() limit 100 for update skip locked) as due;
    perform paddock.sweep_trees();
end
$$;
