-- The record of inspected requests.

-- A worker's batch is JSON arrays with commas between them; see docs/protocols.md. It may be sent twice, and a worker that
-- a scope has left may still tell what it did there.
create function paddock.report_requests(worker uuid, scope uuid, batch bytea) returns void language plpgsql as $$
declare
    b paddock.sandboxes;
    s paddock.scopes;
    used text[];
    added bigint;
begin
    select * into b from paddock.sandboxes where scope_id = scope;
    if not found or b.worker_id <> worker and not exists (select from paddock.leftovers where worker_id = worker and disk_id = scope) then
        return;
    end if;
    select * into s from paddock.scopes where tenant_id = b.tenant_id and id = scope;
    with stored as (
        insert into paddock.requests (tenant_id, scope_id, subject, connection_id, number, command_id, host, port, method, path,
                                      status, allowed, reason, secrets, approval_id, started_at)
        select s.tenant_id, s.id, s.subject, (r ->> 0)::uuid, (r -> 1)::bigint, nullif(r ->> 2, '')::uuid, r ->> 3, (r -> 4)::integer,
               r ->> 5, r ->> 6, nullif((r -> 7)::integer, 0), (r -> 8)::boolean, r ->> 9, nullif(r ->> 10, ''),
               nullif(r ->> 11, '')::uuid, to_timestamp((r -> 12)::double precision / 1e6)
        from jsonb_array_elements(('[' || convert_from(batch, 'UTF8') || ']')::jsonb) as r
        on conflict do nothing returning secrets, allowed, paddock.record_cost(requests) as cost)
    select array_agg(distinct name), (select coalesce(sum(cost), 0) from stored) into used, added
    from (select distinct secrets from stored where allowed) as lists, string_to_table(secrets, ',') as name;
    perform paddock.records_count(s.tenant_id, added);
    perform paddock.secret_note_use(paddock.secret_for(s, name)) from unnest(used) as name;
end
$$;

create function paddock.sweep_requests(expiry timestamptz) returns void language plpgsql as $$
begin
    perform paddock.records_delete('paddock.requests', 'started_at < $1 limit 20000 for update skip locked', expiry);
end
$$;
