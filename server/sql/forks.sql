-- Forks: scopes that start from a snapshot, and merging their work into another scope.

-- A new scope's settings: the request's, over those of any snapshot that it names. A profile is passed on only where
-- it narrows, and a template while the fork's subject can use it. The snapshot's unpacked size counts as stored from its
-- first fork on.
create function paddock.fork_base(c paddock.call, out subject text, out settings jsonb) language plpgsql as $$
declare
    n paddock.snapshots;
    t paddock.templates;
begin
    settings := c.body;
    if c.body ? 'from_snapshot' then
        n := paddock.snapshot_use(c, (c.body ->> 'from_snapshot')::uuid);
        update paddock.snapshots set forked = true where tenant_id = n.tenant_id and id = n.id and not forked;
        perform paddock.charge(n.tenant_id, 0, (n.record -> 'bytes')::bigint) where found;
        subject := n.subject;
        if not c.body ?| '{image,template}' then
            t := paddock.template_find(c.tenant_id, coalesce(c.body ->> 'subject', (c.key).subject, n.subject, ''), n.config ->> 'template');
        end if;
        settings := jsonb_strip_nulls(jsonb_build_object(
            'image', (select id from paddock.usable_images(c.tenant_id) where id = (n.config ->> 'image')::uuid and not c.body ? 'template'),
            'template', (select t.id from paddock.usable_images(c.tenant_id) where id = t.image_id and id = (n.config ->> 'image')::uuid
                         and (not t.private or paddock.sees(c.key, t))),
            'profile', nullif(n.config ->> 'profile', 'standard'), 'sudo', nullif(n.config -> 'sudo', 'true')))
            || c.body || jsonb_build_object('limits', (n.config -> 'limits') || coalesce(c.body -> 'limits', '{}'));
    end if;
end
$$;

-- The tree that a fork started from; null for another scope. That is usually its base. But a recovery can make a later
-- snapshot the base, and the scope then holds both trees.
create function paddock.fork_origin(s paddock.scopes) returns uuid language sql stable
return coalesce((select tree_id from paddock.holds where tenant_id = (s).tenant_id and holder = (s).id and tree_id <> (s).base_tree),
                (s).base_tree);

-- Lays a scope's disk over this tree, which is the snapshot's, or over none. The disk must be made afresh.
create function paddock.scope_set_base(s paddock.scopes, tree uuid, snapshot uuid) returns paddock.scopes language plpgsql as $$
declare
    origin uuid;
begin
    if tree is distinct from s.base_tree then
        origin := case when tree is not null then paddock.fork_origin(s) end;
        perform paddock.tree_release(s.tenant_id, s.id), paddock.tree_hold(s.tenant_id, tree, s.id),
                paddock.tree_hold(s.tenant_id, origin, s.id);
    end if;
    update paddock.scopes set from_snapshot = snapshot, base_tree = tree where tenant_id = s.tenant_id and id = s.id returning * into s;
    return s;
end
$$;

-- The same for a snapshot, if one is given. The caller holds its row.
create function paddock.scope_rebase(s paddock.scopes, snapshot uuid) returns paddock.scopes language plpgsql as $$
begin
    if snapshot is null then
        return s;
    end if;
    return paddock.scope_set_base(s, (select tree_id from paddock.snapshots where tenant_id = s.tenant_id and id = snapshot), snapshot);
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

create function op.scope_merge(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    fork paddock.scopes;
begin
    select * into fork from paddock.scopes where tenant_id = c.tenant_id and id = (c.body ->> 'from_scope')::uuid;
    if not found or not paddock.sees(c.key, fork.subject, fork.id) then
        perform paddock.not_found('scope as "from_scope" names');
    elsif fork.deleted_at is not null or fork.expires_at <= now() and fork.on_expiry = 'delete' or paddock.is_offboarded(fork) then
        perform paddock.refuse('scope_deleted', 'The scope that "from_scope" names was deleted, and its changes with it.');
    elsif fork.base_tree is null or fork.id = (c.scope).id then
        perform paddock.refuse('invalid_request', '"from_scope" must be made with "from_snapshot" or "template", and not this scope.');
    end if;
    -- A fork that has no worker yet is locked, in order to place it. Any other is not, or two merges in opposite directions
    -- would deadlock.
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
