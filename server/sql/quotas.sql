-- Checking a tenant's quotas, and the counters behind them.

create function paddock.check_quota(quotas jsonb, quota text, wanted numeric) returns void language plpgsql as $$
begin
    if wanted > (quotas ->> quota)::numeric then
        perform paddock.refuse('quota_exceeded', format(
            'This would need %s, and the tenant''s quota %s is %s. Use less, or ask the operator for more.',
            wanted, quota, quotas ->> quota));
    end if;
end
$$;

-- Changes the tenant's counters. Only a rise can be refused.
create function paddock.charge(tenant uuid, more_scopes integer, more_bytes bigint) returns void
language plpgsql as $$
declare
    used paddock.usage;
    quotas jsonb := (select t.quotas from paddock.tenants t where t.id = tenant);
begin
    update paddock.usage set scopes = scopes + more_scopes, stored_bytes = stored_bytes + more_bytes
    where tenant_id = tenant returning * into used;
    if more_scopes > 0 then
        perform paddock.check_quota(quotas, 'max_scopes', used.scopes);
    end if;
    if more_bytes > 0 then
        perform paddock.check_quota(quotas, 'max_stored_bytes', used.stored_bytes);
    end if;
end
$$;

-- A token bucket that holds one second's requests.
create function paddock.call_take_token(tenant uuid, rate double precision) returns boolean language plpgsql as $$
begin
    insert into paddock.request_buckets as b select tenant, rate - 1, clock_timestamp() where rate > 0
    on conflict (tenant_id) do update
    set tokens = least(rate, b.tokens + rate * extract(epoch from clock_timestamp() - b.filled_at)) - 1, filled_at = clock_timestamp()
    where b.tokens + rate * extract(epoch from clock_timestamp() - b.filled_at) >= 1;
    return found;
end
$$;
