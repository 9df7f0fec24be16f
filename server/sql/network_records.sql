-- Keeping the rows that sandboxes cause within a tenant's quota: those of connections, of inspected requests, and of approvals
-- that no person decided. They are evidence, so new ones never push out old ones. At the quota, the tenant's policies tell the
-- workers to let nothing new through, until rows expire or the quota is raised.

-- About what a row takes, with its index entries. None of these columns changes once the row is stored.
create function paddock.record_cost(e paddock.egress) returns integer language sql immutable
return 400 + octet_length((e).host) + coalesce(octet_length((e).subject), 0);

create function paddock.record_cost(r paddock.requests) returns integer language sql immutable
return 400 + octet_length((r).host || (r).method || (r).path || coalesce((r).subject, '') || coalesce((r).secrets, ''));

create function paddock.record_cost(a paddock.approvals) returns integer language sql immutable
return (a).charged;

-- Takes a counter that no other transaction has, or makes one, so it never waits.
create function paddock.records_count(tenant uuid, change bigint) returns void language plpgsql as $$
begin
    if change <> 0 then
        update paddock.record_counters set bytes = bytes + change
        where tenant_id = tenant
          and id = (select id from paddock.record_counters where tenant_id = tenant limit 1 for no key update skip locked);
        if not found then
            insert into paddock.record_counters (tenant_id, bytes) values (tenant, change);
        end if;
    end if;
end
$$;

create function paddock.records_stored(tenant uuid) returns bigint language plpgsql stable as $$
begin
    return (select greatest(sum(bytes), 0) from paddock.record_counters where tenant_id = tenant);
end
$$;

-- Deletes rows, gives their room back, and returns how many there were. `choice` is what follows WHERE, and may use $1 and $2.
create function paddock.records_delete(relation regclass, choice text, first anyelement, second uuid default null)
returns bigint language plpgsql as $$
declare
    freed record;
    removed bigint := 0;
begin
    for freed in execute format(
        'with gone as (delete from %1$s r where ctid = any (array(select ctid from %1$s where %2$s))
                       returning tenant_id, paddock.record_cost(r) as cost)
         select tenant_id, sum(cost) as bytes, count(*) as how_many from gone group by tenant_id', relation, choice) using first, second
    loop
        perform paddock.records_count(freed.tenant_id, -freed.bytes);
        removed := removed + freed.how_many;
    end loop;
    return removed;
end
$$;

-- Deletes up to 2,000 of a scope's rows, and says whether that was all.
create function paddock.records_erase(relation regclass, s paddock.scopes) returns boolean language sql
return paddock.records_delete(relation, 'tenant_id = $1 and scope_id = $2 limit 2000', (s).tenant_id, (s).id) < 2000;

create function paddock.sweep_approvals(expiry timestamptz) returns void language plpgsql as $$
begin
    perform paddock.records_delete('paddock.approvals',
                                   'charged > 0 and created_at < $1 and state <> ''pending'' limit 2000 for update skip locked', expiry);
end
$$;

create function paddock.records_set_full(tenant uuid, is_full boolean) returns void language plpgsql as $$
declare
    t paddock.tenants;
begin
    update paddock.tenants set records_full = is_full, policy_revision = policy_revision + 1 where id = tenant returning * into t;
    perform paddock.emit(tenant, 'tenant.updated', null, null, paddock.show(t));
    perform paddock.poke(worker_id) from (select distinct worker_id from paddock.sandboxes_live(tenant)) as w;
end
$$;

-- A tenant stays full until a hundredth of its quota is free, or its policies would change with every row that expires.
create function paddock.sweep_record_quotas() returns void language plpgsql as $$
begin
    perform paddock.attempt('select paddock.records_set_full($1, $2)', id, not records_full) from (
        select t.id, t.records_full
        from paddock.tenants t
            left join (select tenant_id, sum(bytes) as stored from paddock.record_counters group by tenant_id) as n on n.tenant_id = t.id
        where t.deleted_at is null
          and t.records_full <> coalesce(coalesce(n.stored, 0) >= (t.quotas ->> 'max_network_record_bytes')::numeric
                                                                  * case when t.records_full then 0.99 else 1 end, false)
        order by random() limit 20) as due;
end
$$;
