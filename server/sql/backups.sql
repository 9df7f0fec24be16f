-- What `paddock backup` does in the database; see docs/operations.md.
--
-- A backup is a dump, and then a copy of the store. A pack is written before the index relies on it, so the copy has all
-- that the dump needs, provided that nothing is erased in between. A row in backup_holds sees to that. A chore that was
-- leased before the row was there erases only blobs that had left the index by then, so nobody has to wait for it.

-- Starts a hold, or renews one. Null if it has lapsed.
create function paddock.backup_hold(hold uuid) returns uuid language plpgsql as $$
declare
    expiry constant timestamptz := now() + interval '10 minutes';
begin
    if hold is null then
        insert into paddock.backup_holds (expires_at) values (expiry) returning id into hold;
    else
        update paddock.backup_holds set expires_at = expiry where id = hold returning id into hold;
    end if;
    return hold;
end
$$;

-- The collector respects a hold until this removes it, even past its expiry. So a backup that finds its row at the end is whole.
create function paddock.sweep_backup_holds() returns void language plpgsql as $$
begin
    delete from paddock.backup_holds where expires_at < now();
end
$$;

-- Compares the index with a listing of the store's objects. Those that were written after the dump go to the collector,
-- or their contents would outlive every deletion. Counts the packs that the index needs and the listing lacks. They are
-- no longer `stored`, or later checkpoints would rely on their blobs and not store the same contents again.
create function paddock.restore_store(listing text, out surplus bigint, out missing bigint, out one_missing text)
language plpgsql as $$
begin
    -- Whoever was writing or erasing a pack at the time of the dump will never say that it is done.
    update paddock.packs set leased_until = now(), abandoned_at = null where leased_until > now() or abandoned_at is not null;
    with listed as materialized (
        select left(key, 36)::uuid as tenant_id, right(key, 36)::uuid as id
        from string_to_table(listing, E'\n') as line,
            substring(line from '([0-9a-f-]{36}/[0-9a-f-]{36})\s*$') as key where key is not null),
    added as (
        insert into paddock.packs (tenant_id, id, trimmed, leased_until) select tenant_id, id, 1, now() from listed
        on conflict do nothing returning 1),
    lacking as (
        select tenant_id, pack_id from paddock.blob_refs intersect select tenant_id, id from paddock.packs where stored
        except select * from listed),
    lost as (update paddock.packs set stored = false where (tenant_id, id) in (table lacking))
    select (select count(*) from added), count(*), min(tenant_id || '/' || pack_id) into surplus, missing, one_missing from lacking;
end
$$;

-- Makes the store the only home of every disk. The workers that the backup knew are revoked: they may still be running,
-- with disks and commands of a time that this database has not seen.
create function paddock.restore_disks(out taken_at text, out set_back bigint) returns record language plpgsql as $$
declare
    d paddock.disks;
    outcome jsonb;
begin
    taken_at := paddock.rfc3339(greatest((select max(seen_at) from paddock.workers), (select max(began_at) from paddock.backup_holds)));
    set_back := 0;
    update paddock.workers set key_hash = null, url = null, images = '{}';
    -- Memories go first, or they would be recovered with the first of their scopes and not be counted.
    for d in select * from paddock.disks where worker_id is not null and state <> 'stored' order by kind = 'disks' loop
        if d.changed_at is null then
            perform paddock.disk_release(d, d.worker_id);
        else
            outcome := paddock.disk_recover(d, true);
            if not coalesce(outcome @> '{"recovered": true}', false) then
                raise 'the disk % cannot be recovered: %', d.id, outcome ->> 'error';
            end if;
            set_back := set_back + 1;
        end if;
        perform set_config('paddock.effects', '', true); -- no server takes them, and a long list is slow to add to
    end loop;
    delete from paddock.leftovers;
    delete from paddock.backup_holds;
    perform paddock.emit(id, 'tenant.restored', null, null, jsonb_build_object('lost_since', taken_at))
    from paddock.tenants where deleted_at is null;
end
$$;
