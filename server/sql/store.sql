-- The index of the object store; docs/store-format.md has the format.
--
--   a blob   is up to 4 MiB of a file, or a page of a manifest, named by its SHA-256
--   a pack   is one object of the store: blobs, end to end
--   a tree   is a manifest, and refers to the blobs that it needs
--   a hold   keeps a tree, for a snapshot, a checkpoint, a fork, a merge base or a job
--
-- A tree refers to a blob before it relies on it, under a lock on the pack that the collector respects. So collecting is
-- safe beside a running snapshot.

-- False if the tree has been collected.
create function paddock.tree_hold(tenant uuid, tree uuid, by_whom uuid) returns boolean language plpgsql as $$
begin
    perform from paddock.trees where tenant_id = tenant and id = tree for key share;
    if not found then
        return false;
    end if;
    insert into paddock.holds values (tenant, by_whom, tree) on conflict do nothing;
    return true;
end
$$;

create function paddock.tree_release(tenant uuid, by_whom uuid) returns void language plpgsql as $$
declare
    tree uuid;
begin
    for tree in with ended as (delete from paddock.holds where tenant_id = tenant and holder = by_whom returning tree_id)
                select tree_id from ended order by 1 loop
        update paddock.trees set suspect = true where tenant_id = tenant and id = tree;
    end loop;
end
$$;

-- False for a tree that needs a pack which a restored store lacked; see backups.sql.
create function paddock.tree_is_whole(tenant uuid, tree uuid) returns boolean language plpgsql stable as $$
begin
    return not exists (select from paddock.blob_refs r where tenant_id = tenant and tree_id = tree
                           and not (select stored from paddock.packs where tenant_id = tenant and id = r.pack_id));
end
$$;

-- Splits a list of digests, which is their bytes one after another.
create function paddock.digests(list bytea) returns table (n integer, digest bytea) language sql immutable
begin atomic
    select i, substring(list from i * 32 + 1 for 32) from generate_series(0, length(list) / 32 - 1) as i;
end;

-- The OFFSET keeps the planner from making a join of it, which might read all of the tenant's blobs.
create function paddock.blob_copies(tenant uuid, wanted bytea) returns setof paddock.blobs language sql stable
begin atomic
    select * from paddock.blobs where digest = wanted and tenant_id = tenant offset 0;
end;

create function paddock.pack_suspect(tenant uuid, pack uuid) returns void language plpgsql as $$
begin
    update paddock.packs set suspect = true where tenant_id = tenant and id = pack;
end
$$;

-- Refers to those of the blobs that the tenant has, and gives the places in the list of the others.
create function paddock.blobs_claim(tenant uuid, tree uuid, list bytea) returns integer[] language plpgsql as $$
declare
    locked uuid[];
    lacking integer[];
begin
    locked := array(
        select p.id from (select distinct b.pack_id from paddock.digests(list) d, paddock.blob_copies(tenant, d.digest) b) as wanted,
            lateral (select id from paddock.packs where tenant_id = tenant and id = wanted.pack_id and stored for key share) p);
    -- A new statement, so it sees what the collector did before the locks were granted.
    with known as (
        select d.n, b.pack_id, b.start from paddock.digests(list) d left join lateral (
            select pack_id, start from paddock.blob_copies(tenant, d.digest)
            where array_position(locked, pack_id) is not null limit 1) b on true),
    referred as (
        insert into paddock.blob_refs select tenant, tree, pack_id, array_agg(start) from known where pack_id is not null group by pack_id)
    select array(select n from known where pack_id is null order by n) into lacking;
    return lacking;
end
$$;

-- Makes a tree refer to all that an earlier one does, so that a small change costs little. False if that one is gone, or
-- is not whole. Objects that were put back by hand after a restore can be read, but their packs are not `stored`, so the
-- new tree's commit would drop its references to them.
create function paddock.tree_inherit(tenant uuid, tree uuid, parent uuid) returns boolean language plpgsql as $$
begin
    perform from paddock.trees where tenant_id = tenant and id = parent and pages is not null for key share;
    if not found or not paddock.tree_is_whole(tenant, parent) then
        return false;
    end if;
    insert into paddock.blob_refs select tenant, tree, pack_id, array_agg(distinct start)
    from paddock.blob_refs, unnest(starts) as start where tenant_id = tenant and tree_id = parent group by pack_id;
    return true;
end
$$;

-- Ends a tree's references to these blobs.
create function paddock.blobs_drop(tenant uuid, tree uuid, list bytea) returns void language plpgsql as $$
declare
    dropped record;
begin
    for dropped in select b.pack_id, array_agg(b.start) as starts from paddock.digests(list) d, paddock.blob_copies(tenant, d.digest) b
                   group by b.pack_id order by b.pack_id loop
        with before as (delete from paddock.blob_refs where tenant_id = tenant and tree_id = tree and pack_id = dropped.pack_id returning starts),
             kept as (select unnest(starts) as start from before except select unnest(dropped.starts))
        insert into paddock.blob_refs select tenant, tree, dropped.pack_id, array_agg(start) from kept having count(*) > 0;
        perform paddock.pack_suspect(tenant, dropped.pack_id);
    end loop;
end
$$;

-- A tenant may fill a folder store until it holds four times what is still free, which leaves room for the others.
-- `free_bytes` is null for a bucket.
create function paddock.store_lacks_room(tenant uuid, more bigint, free_bytes bigint) returns boolean language sql stable
return (select stored_bytes from paddock.usage where tenant_id = tenant) + more > 4 * (free_bytes - more);

create function paddock.require_store_room(tenant uuid, sizes integer[], free_bytes bigint) returns void language plpgsql as $$
begin
    if paddock.store_lacks_room(tenant, (select sum(size) from unnest(sizes) as size), free_bytes) then
        perform paddock.refuse('disk_full', 'The store has no more room for this tenant. Delete some scopes, checkpoints or '
                                            'snapshots, or ask the operator for more.');
    end if;
end
$$;

-- Records a pack before it is written, so that no object is ever unknown to the collector.
create function paddock.pack_reserve(tenant uuid, tree uuid, list bytea, sizes integer[]) returns uuid language plpgsql as $$
declare
    pack uuid;
begin
    perform paddock.charge(tenant, 0, (select sum(size) from unnest(sizes) as size));
    insert into paddock.packs (tenant_id) values (tenant) returning id into pack;
    with added as (
        insert into paddock.blobs
        select tenant, pack, sum(size) over (order by n) - size, size, substring(list from n::integer * 32 - 31 for 32)
        from unnest(sizes) with ordinality as s (size, n) returning start)
    insert into paddock.blob_refs select tenant, tree, pack, array_agg(start) from added;
    return pack;
end
$$;

-- {packs: [key], places: [[index in packs, start, size]]}, with a place for each digest that the tree refers to, in order.
create function paddock.blobs_locate(tenant uuid, tree uuid, list bytea) returns jsonb language plpgsql stable as $$
begin
    return (
        with copies as materialized (
            select d.n, b.pack_id, b.start, b.size from paddock.digests(list) d, paddock.blob_copies(tenant, d.digest) b),
        referred as materialized (
            select pack_id, unnest(starts) as start from (select distinct pack_id from copies) as wanted, lateral (
                select starts from paddock.blob_refs where tenant_id = tenant and tree_id = tree and pack_id = wanted.pack_id offset 0) p),
        chosen as (
            select distinct on (n) * from (
                select count(*) filter (where n is null) over place as refs, * from (
                    select n, pack_id, start, size from copies union all select null, pack_id, start, null from referred) as both_kinds
                window place as (partition by pack_id, start)) as counted
            where n is not null and refs > 0 order by n)
        select jsonb_build_object(
            'packs', array(select distinct on (pack_id) format('%s/%s', tenant, pack_id) from chosen order by pack_id),
            'places', array(select jsonb_build_array(dense_rank() over (order by pack_id) - 1, start, size) from chosen order by n)));
end
$$;

-- The starts of the pack's blobs that nothing refers to, or null if that is not known by the deadline. Any number of trees can
-- refer to a pack, but most of them refer to the same blobs.
create function paddock.pack_unused(p paddock.packs, deadline timestamptz) returns integer[] language plpgsql as $$
declare
    unused integer[] := array(select start from paddock.blobs where tenant_id = p.tenant_id and pack_id = p.id);
    used integer[];
    digest bytea;
    seen bytea[] := '{}';
begin
    for used in select starts from paddock.blob_refs where tenant_id = p.tenant_id and pack_id = p.id loop
        if clock_timestamp() > deadline then
            return null;
        end if;
        digest := sha256(array_send(used));
        continue when digest = any (seen);
        seen := seen || digest;
        unused := array(select unnest(unused) except select unnest(used));
        exit when unused = '{}';
    end loop;
    return unused;
end
$$;

-- Forgets a pack's blobs that nothing refers to, unless it runs out of time. A pack that loses them all before it was stored
-- is *abandoned*. Its worker may have written the object already, so the collector does not wait for the end of that worker's lease.
create function paddock.pack_trim(p paddock.packs, deadline timestamptz) returns void language plpgsql as $$
declare
    unused integer[];
    freed bigint;
begin
    select * into p from paddock.packs where tenant_id = p.tenant_id and id = p.id for update skip locked;
    unused := case when found then paddock.pack_unused(p, deadline) end;
    if unused is null then
        return;
    end if;
    with dead as (delete from paddock.blobs where tenant_id = p.tenant_id and pack_id = p.id and start = any (unused) returning size)
    select coalesce(sum(size), 0) into freed from dead;
    update paddock.packs set suspect = false, trimmed = trimmed + (freed > 0)::integer where tenant_id = p.tenant_id and id = p.id;
    update paddock.packs set abandoned_at = now(), leased_until = now() where tenant_id = p.tenant_id and id = p.id
        and freed > 0 and not stored and not exists (select from paddock.blobs where tenant_id = p.tenant_id and pack_id = p.id);
    perform paddock.charge(p.tenant_id, 0, -freed) where freed > 0;
end
$$;

-- A part of the sweep, with a transaction of its own because one pack may take seconds. Only the first pack gets that long, so
-- that no other tenant's rows are locked meanwhile.
create function api.sweep_packs(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    p paddock.packs;
    deadline timestamptz := clock_timestamp() + interval '100 milliseconds';
    longest timestamptz := clock_timestamp() + interval '10 seconds';
    until timestamptz := longest;
    failure text;
begin
    reply := '{}';
    if not paddock.try_turn('packs') then
        return;
    end if;
    for p in select * from paddock.packs where suspect order by random() limit 100 loop
        set local lock_timeout = '50ms';
        perform paddock.attempt('select paddock.pack_trim($1, $2)', p, until);
        if clock_timestamp() > longest then
            failure := format('too many trees of the tenant %s refer to the pack %s', p.tenant_id, p.id);
        end if;
        exit when clock_timestamp() > deadline;
        until := deadline;
    end loop;
    reply := paddock.answer(paddock.reply(200, null, jsonb_build_object(
        'failure', coalesce(failure, nullif(current_setting('paddock.sweep_failure', true), '')))));
end
$$;

-- Removes a tree unless something holds it.
create function paddock.tree_collect(tenant uuid, tree uuid) returns void language plpgsql as $$
declare
    pack uuid;
begin
    if exists (select from paddock.holds where tenant_id = tenant and tree_id = tree) then
        update paddock.trees set suspect = false where tenant_id = tenant and id = tree;
    else
        -- A scope's next checkpoint refers to most packs just as this one did. Those references are locked, or one could be
        -- dropped, and its pack trimmed, while this tree's still seemed to be there.
        for pack in with released as (delete from paddock.blob_refs where tenant_id = tenant and tree_id = tree returning pack_id, starts)
                    select distinct pack_id from released r where not exists (
                        select from paddock.blob_refs where tenant_id = tenant and pack_id = r.pack_id and tree_id <> tree
                                                        and starts = r.starts offset 0 for key share skip locked) loop
            perform paddock.pack_suspect(tenant, pack);
        end loop;
        delete from paddock.trees where tenant_id = tenant and id = tree;
    end if;
end
$$;

create function paddock.sweep_trees() returns void language plpgsql as $$
begin
    perform paddock.attempt('select paddock.tree_collect($1, $2)', tenant_id, id)
    from (select tenant_id, id from paddock.trees where suspect order by random() limit 100 for update skip locked) as due;
end
$$;

-- Takes the outcomes of a server's last chores, and leases it more. A chore is {key, trimmed, keep: [[start, size]]}. The server
-- overwrites all of that pack with zeros, except for the spans in `keep`. If there are none, it removes the object.
create function api.store_chores(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    chore record;
begin
    for chore in select split_part(key, '/', 1)::uuid as tenant, split_part(key, '/', 2)::uuid as pack, *
                 from jsonb_to_recordset(request -> 'chores') as (key text, trimmed integer, done boolean, removed boolean) loop
        if chore.done and chore.removed then
            -- A worker can still write an abandoned pack until its URL expires. So the object is removed again and again,
            -- with a pause that doubles, and the row stays until that can no longer happen.
            update paddock.packs set leased_until = now() + greatest(now() - abandoned_at, interval '2 seconds')
            where tenant_id = chore.tenant and id = chore.pack and abandoned_at > now() - interval '30 minutes';
            if not found then
                delete from paddock.packs where tenant_id = chore.tenant and id = chore.pack;
            end if;
        else
            update paddock.packs set erased = case when chore.done then chore.trimmed else erased end,
                                     leased_until = now() + case when chore.done then interval '0' else interval '30 seconds' end
            where tenant_id = chore.tenant and id = chore.pack;
        end if;
    end loop;
    with leased as (
        update paddock.packs set leased_until = now() + interval '1 hour' where ctid = any (array(
            select ctid from paddock.packs where erased < trimmed and leased_until <= now()
                and not exists (select from paddock.backup_holds) -- in the statement that reads what to keep; see backups.sql
            limit 8 for no key update skip locked)) returning *)
    select paddock.answer(paddock.reply(200, to_jsonb(array(
        select jsonb_build_object('key', format('%s/%s', tenant_id, id), 'trimmed', trimmed, 'keep', array(
            select jsonb_build_array(start, size) from paddock.blobs b where b.tenant_id = p.tenant_id and pack_id = p.id order by start))
        from leased p)))) into reply;
end
$$;
