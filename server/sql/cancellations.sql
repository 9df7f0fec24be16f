-- MCP clients' cancellations, on their way to the server that has the request. That server cancels the work itself, under
-- the client's key. A request's name is a keyed hash of the key, the session and the request's id.

create function api.cancellation_put(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    set local synchronous_commit = off;
    insert into paddock.cancellations (tenant_id, name) values ((request ->> 'tenant_id')::uuid, request ->> 'name')
    on conflict (tenant_id, name) do update set created_at = excluded.created_at;
    perform paddock.effect('cancellation:' || (request ->> 'name'));
    reply := paddock.answer(paddock.reply(204));
end
$$;

-- Whether the request was cancelled in the last `seconds`.
create function api.cancellation_find(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    cancelled_at timestamptz := (select created_at from paddock.cancellations
                                 where tenant_id = (request ->> 'tenant_id')::uuid and name = request ->> 'name');
begin
    reply := jsonb_build_object('more', jsonb_build_object(
        'cancelled', (cancelled_at >= now() - make_interval(secs => (request -> 'seconds')::double precision)) is true));
end
$$;

create function paddock.sweep_cancellations() returns void language plpgsql as $$
begin
    delete from paddock.cancellations where ctid = any (array(
        select ctid from paddock.cancellations where created_at < now() - interval '1 minute' limit 20000 for update skip locked));
end
$$;
