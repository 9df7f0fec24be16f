-- Workers: whether they are up, and the operator's routes.

-- What a server dials. A fragment is the digest of the only certificate to accept there (include/paddock/http/link_client.h).
create function paddock.dial_url(url text, certificate_sha256 text) returns text language sql immutable
return url || coalesce('#' || certificate_sha256, '');

create function paddock.poke(worker uuid) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform paddock.effect(format('poke:%s:%s', key_id, paddock.dial_url(url, certificate_sha256))) from paddock.workers
    where id = worker and key_hash is not null and url is not null and protocol_mismatch is null;
end
$$;

create function paddock.is_fresh(seen_at timestamptz) returns boolean language sql stable
return seen_at > now() - interval '15 seconds';

create function paddock.is_up(w paddock.workers) returns boolean language sql stable
return coalesce(paddock.is_fresh((w).seen_at) and (w).key_hash is not null, false);

-- A worker that speaks another version of the protocol is up, so nothing on it is lost, but it can be given no work.
create function paddock.takes_orders(w paddock.workers) returns boolean language sql stable
return paddock.is_up(w) and (w).protocol_mismatch is null;

create function paddock.takes_scopes(w paddock.workers) returns boolean language sql stable
return paddock.takes_orders(w) and (w).url is not null and not (w).draining and not (w).leaving;

-- It saved its scopes and stopped, and has been away for longer than a replacement takes. Its host may be gone for good.
create function paddock.has_left(w paddock.workers) returns boolean language sql stable
return (w).leaving and (w).seen_at < now() - interval '10 minutes';

-- Whether the worker is down through a fault of its own. After an outage of the servers or the database every worker looks down.
-- So this is true only if the worker is revoked, or another worker has been heard for some seconds.
create function paddock.is_gone(w paddock.workers) returns boolean language sql stable
return not paddock.is_up(w) and ((w).key_hash is null or exists (
    select from paddock.workers where seen_at > now() - interval '5 seconds' and key_hash is not null
                                  and (back_at is null or back_at < now() - interval '3 seconds')));

-- All that a tenant's call may know of the workers.
create view paddock.worker_addresses as
select id, jsonb_build_object('id', id, 'key_id', key_id,
                              'url', case when key_hash is not null then paddock.dial_url(url, certificate_sha256) end,
                              'up', coalesce(paddock.is_fresh(seen_at) and key_hash is not null, false)) as address,
       case when key_hash is not null then protocol_mismatch end as protocol_mismatch,
       coalesce(paddock.is_fresh(seen_at) and key_hash is not null, false) as up
from paddock.workers;

-- Where to send an order. It refuses the call if the worker could not carry one out.
create function paddock.worker_address(worker uuid) returns jsonb language plpgsql stable as $$
declare
    w record;
begin
    select address, protocol_mismatch into w from paddock.worker_addresses where id = worker;
    if w.protocol_mismatch is not null then
        perform paddock.refuse('worker_unavailable', w.protocol_mismatch);
    end if;
    return w.address;
end
$$;

create function paddock.show(w paddock.workers) returns jsonb language sql stable
return (select jsonb_build_object('id', (w).id, 'name', (w).name, 'draining', (w).draining, 'leaving', (w).leaving,
    'enrolment_token_id', (w).enrolment_token_id, 'certificate_sha256', (w).certificate_sha256,
    'state', case when (w).key_hash is null then 'revoked' when paddock.is_up(w) then 'up' else 'down' end,
    'disks', unsaved + (select count(*) from paddock.disks where worker_id = (w).id and changed_at is null and state <> 'stored'),
    'unsaved_disks', unsaved,
    'url', (w).url, 'runtime', (w).runtime, 'capacity', (w).capacity, 'images', (w).images,
    'sandboxes', (select count(*) from paddock.sandboxes where worker_id = (w).id and state = 'live'),
    'most_memory_mb', (w).most_memory_mb, 'free_memory_mb', (w).free_memory_mb, 'free_disk_mb', (w).free_disk_mb,
    'protocol', (w).protocol, 'protocol_mismatch', (w).protocol_mismatch, 'seen_at', paddock.rfc3339((w).seen_at))
    from (select count(*) as unsaved from paddock.disks where worker_id = (w).id and changed_at is not null) as counted);

create function op.worker_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(w))::paddock.item from paddock.workers w
        where seq < paddock.page_cursor(c.params) and name = coalesce(c.params ->> 'name', name)
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

-- Replaces a worker's key, and forgets its address. Whoever had the old key may have announced that address, and servers would
-- otherwise send the new key's token there.
create function paddock.worker_set_key(worker uuid, hash bytea) returns void language sql
begin atomic
    update paddock.workers set key_hash = worker_set_key.hash, url = null, certificate_sha256 = null
    where id = worker and key_hash is distinct from worker_set_key.hash;
end;

create function paddock.add_worker(name text, hash text) returns void language sql
begin atomic
    insert into paddock.workers (name) values (add_worker.name) on conflict (name) do nothing;
    select paddock.worker_set_key(id, decode(hash, 'hex')) from paddock.workers w where w.name = add_worker.name;
end;

create function op.worker_get(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    w paddock.workers;
begin
    select * into w from paddock.workers where id = c.id;
    if not found then
        perform paddock.not_found('worker');
    end if;
    return paddock.reply(200, paddock.show(w));
end
$$;

create function op.worker_key_create(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    perform paddock.worker_set_key(c.id, decode(c.params ->> 'new_key_hash', 'hex'));
    return paddock.reply(201, (op.worker_get(c)).body);
end
$$;

create function op.worker_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    worker uuid;
begin
    insert into paddock.workers (name) values (c.body ->> 'name') on conflict do nothing returning id into worker;
    if not found then
        perform paddock.refuse('conflict', 'A worker has this name. Give that one a new key, or choose another name.');
    end if;
    c.id := worker;
    return op.worker_key_create(c);
end
$$;

create function op.worker_delete(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    perform op.worker_get(c);
    update paddock.workers set key_hash = null where id = c.id;
    return paddock.reply(204);
end
$$;

create function op.worker_drain(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    update paddock.workers set draining = true where id = c.id;
    return paddock.reply(202, (op.worker_get(c)).body);
end
$$;

create function op.worker_resume(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    update paddock.workers set draining = false where id = c.id;
    return op.worker_get(c);
end
$$;
