-- Checkpoints, as clients see them. saves.sql has how they are taken.

create function paddock.show(k paddock.checkpoints) returns jsonb language sql stable
return jsonb_build_object('id', (k).id, 'scope_id', (k).disk_id, 'automatic', (k).automatic,
                          'taken_at', paddock.rfc3339((k).taken_at), 'size_bytes', (k).size_bytes);

create function paddock.checkpoint_config(s paddock.scopes) returns jsonb language sql immutable
return jsonb_build_object('image', (s).image_id, 'from_snapshot', (s).from_snapshot);

-- Gives a checkpoint's row the contents that `like_this` has.
create function paddock.checkpoint_fill(d paddock.disks, its_id uuid, like_this paddock.checkpoints) returns void language plpgsql as $$
begin
    update paddock.checkpoints
    set (taken_at, tree_id, base_tree, without_workspace, config, size_bytes)
        = (like_this.taken_at, like_this.tree_id, like_this.base_tree, like_this.without_workspace is true, like_this.config,
           coalesce(like_this.size_bytes, 0))
    where tenant_id = d.tenant_id and id = its_id;
    perform paddock.tree_hold(d.tenant_id, like_this.tree_id, its_id), paddock.tree_hold(d.tenant_id, like_this.base_tree, its_id),
            paddock.effect('checkpoint:' || its_id);
end
$$;

create function paddock.checkpoint_add_automatic(d paddock.disks, like_this paddock.checkpoints) returns uuid language plpgsql as $$
declare
    made uuid;
begin
    insert into paddock.checkpoints (tenant_id, disk_id, automatic) values (d.tenant_id, d.id, true) returning id into made;
    perform paddock.checkpoint_fill(d, made, like_this);
    return made;
end
$$;

create function paddock.checkpoint_remove(k paddock.checkpoints) returns void language plpgsql as $$
begin
    delete from paddock.checkpoints where tenant_id = k.tenant_id and id = k.id;
    perform paddock.tree_release(k.tenant_id, k.id), case when k.taken_at is null then paddock.effect('checkpoint:' || k.id) end;
end
$$;

create function paddock.checkpoint_orders_fail(d paddock.disks, why jsonb) returns void language plpgsql as $$
declare
    failed uuid;
begin
    for failed in update paddock.checkpoints set error = why, ordered_at = now()
                  where tenant_id = d.tenant_id and disk_id = d.id and taken_at is null and error is null returning id loop
        perform paddock.effect('checkpoint:' || failed);
    end loop;
end
$$;

create function paddock.sweep_checkpoint_orders() returns void language plpgsql as $$
begin
    delete from paddock.checkpoints where ctid = any (array(
        select ctid from paddock.checkpoints where taken_at is null and error is not null and ordered_at < now() - interval '1 minute'
        limit 1000 for update skip locked));
end
$$;

create function paddock.require_reachable(d paddock.disks) returns void language plpgsql as $$
begin
    if d.state = 'missing' or (select address -> 'up' = 'false' from paddock.worker_addresses where id = d.worker_id) then
        perform paddock.refuse_unsaved(d, true);
    end if;
    perform paddock.worker_address(d.worker_id);
end
$$;

-- A scope that is saved needs no worker for this. For any other the row is an order, with no `taken_at` yet.
create function op.checkpoint_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    s paddock.scopes := c.scope;
    d paddock.disks := paddock.disk_lock(s.tenant_id, s.id, 'disks', s.subject);
    most constant integer := 256;
    k paddock.checkpoints;
    made uuid;
begin
    if (select count(*) from paddock.checkpoints where tenant_id = s.tenant_id and disk_id = s.id and not automatic and error is null) >= most then
        perform paddock.refuse('quota_exceeded', format('A scope can keep %s checkpoints. Delete some first.', most));
    end if;
    insert into paddock.checkpoints (tenant_id, disk_id, automatic) values (s.tenant_id, s.id, false) returning id into made;
    if d.changed_at is null then
        select * into k from paddock.checkpoints where tenant_id = s.tenant_id and id = d.checkpoint_id;
        k.taken_at := now();
        k.base_tree := s.base_tree;
        k.config := paddock.checkpoint_config(s);
        perform paddock.checkpoint_fill(d, made, k);
        update paddock.disks set checkpoint_id = made where tenant_id = s.tenant_id and id = s.id;
    else
        perform paddock.require_reachable(d), paddock.poke(d.worker_id);
    end if;
    return paddock.reply(201, (select paddock.show(r) from paddock.checkpoints r where tenant_id = s.tenant_id and id = made));
end
$$;

create function paddock.checkpoint_of(c paddock.call, wanted uuid, or_order boolean default false) returns paddock.checkpoints
language plpgsql as $$
declare
    k paddock.checkpoints := (select r from paddock.checkpoints r where tenant_id = c.tenant_id and id = wanted);
    s paddock.scopes := (select r from paddock.scopes r where tenant_id = c.tenant_id and id = k.disk_id);
begin
    if s.id is null or k.taken_at is null and not or_order or s.expires_at <= now() and s.on_expiry = 'delete'
       or not paddock.sees(c.key, s.subject, s.id)
       or paddock.is_offboarded(s) then
        perform paddock.not_found('checkpoint');
    end if;
    return k;
end
$$;

-- With `waiting`, it is the server that asks, for the call that ordered it.
create function op.checkpoint_get(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    k paddock.checkpoints := paddock.checkpoint_of(c, c.id, c.params @> '{"waiting": true}');
begin
    if k.error is not null then
        perform paddock.refuse(k.error ->> 'code', k.error ->> 'detail');
    elsif k.taken_at is null then
        perform paddock.require_reachable(d) from paddock.disks d where tenant_id = k.tenant_id and id = k.disk_id;
    end if;
    return paddock.reply(200, paddock.show(k));
end
$$;

create function op.checkpoint_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(k))::paddock.item from paddock.checkpoints k
        where tenant_id = c.tenant_id and disk_id = (c.scope).id and seq < paddock.page_cursor(c.params) and taken_at is not null
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

-- If the scope rests on it, an automatic one takes its place.
create function op.checkpoint_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    d paddock.disks;
    k paddock.checkpoints := paddock.checkpoint_of(c, c.id);
begin
    select * into d from paddock.disks where tenant_id = c.tenant_id and id = k.disk_id for no key update;
    k := paddock.checkpoint_of(c, c.id);
    perform paddock.require_of_subject(c.tenant_id, d.subject, 'snapshot:write');
    if d.checkpoint_id = k.id and k.automatic then
        perform paddock.refuse('conflict', 'The scope rests on this checkpoint. It goes once a newer one has been taken, or with the scope.');
    elsif d.checkpoint_id = k.id then
        d.checkpoint_id := paddock.checkpoint_add_automatic(d, k);
        update paddock.disks set checkpoint_id = d.checkpoint_id where tenant_id = d.tenant_id and id = d.id;
        perform paddock.checkpoints_prune(d, 3);
    end if;
    perform paddock.checkpoint_remove(k);
    return paddock.reply(204, null, jsonb_build_object('reason', 'of the scope ' || d.id));
end
$$;

-- Puts a scope back to a checkpoint, or with none to a blank disk. The caller holds its sandbox's and its disk's rows.
create function paddock.scope_rewind(s paddock.scopes, d paddock.disks, k paddock.checkpoints, target uuid) returns paddock.scopes
language plpgsql as $$
begin
    perform paddock.checkpoint_orders_fail(d, '{"code": "conflict", "detail": "The scope was restored or recovered meanwhile."}');
    perform paddock.disk_release(d, target);
    update paddock.disks set checkpoint_id = k.id where tenant_id = d.tenant_id and id = d.id;
    if k.id is not null then
        s := paddock.scope_set_base(s, k.base_tree, (k.config ->> 'from_snapshot')::uuid);
    end if;
    -- Either side may have lost what was merged. A merge must neither take that for done, nor for a deletion.
    perform paddock.merges_forget(s.tenant_id, s.id, null), paddock.merges_forget(s.tenant_id, null, s.id);
    update paddock.scopes set revision = revision + 1 where tenant_id = s.tenant_id and id = s.id returning * into s;
    return s;
end
$$;

-- It is done with this commit: the files are laid out when the scope is next used.
create function paddock.checkpoint_restore(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    s paddock.scopes := c.scope;
    d paddock.disks;
    k paddock.checkpoints;
begin
    perform from paddock.sandboxes where tenant_id = s.tenant_id and scope_id = s.id for no key update;
    d := paddock.disk_lock(s.tenant_id, s.id, 'disks', s.subject);
    k := paddock.checkpoint_of(c, (c.body ->> 'checkpoint_id')::uuid);
    if k.disk_id <> s.id then
        perform paddock.refuse('invalid_request', 'The checkpoint is of another scope. To start from a scope''s files, make a template of it.');
    end if;
    perform paddock.stop_for_rewrite(s);
    -- What was installed belongs to the image that it was installed on.
    if k.config ->> 'image' <> s.image_id::text then
        if not exists (select from paddock.usable_images(s.tenant_id) where id = (k.config ->> 'image')::uuid) then
            perform paddock.refuse('conflict', 'The checkpoint was taken with an image that this tenant can no longer use.');
        end if;
        update paddock.scopes set image_id = (k.config ->> 'image')::uuid where tenant_id = s.tenant_id and id = s.id;
    end if;
    s := paddock.scope_rewind(s, d, k, d.worker_id);
    perform paddock.disk_announce(d, 'restored', jsonb_build_object('checkpoint_id', k.id));
    return paddock.reply(200, jsonb_build_object('scope_id', s.id, 'checkpoint_id', k.id));
end
$$;
