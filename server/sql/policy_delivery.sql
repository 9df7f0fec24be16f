-- Bringing changed network policies to workers, and knowing when they have arrived.

-- The worker's sandboxes that have not reported their policy. The index has each tenant's most outdated sandbox first, so one
-- lookup for each tenant shows whether any of its sandboxes is behind.
create function paddock.policies_behind(worker uuid) returns setof paddock.sandboxes language plpgsql stable as $$
declare
    tenant record;
begin
    for tenant in
        with recursive firsts (id, applied) as (
            select '00000000-0000-0000-0000-000000000000'::uuid, null::bigint
            union all
            select following.* from firsts, lateral (
                select tenant_id, applied_policy - policy_revision from paddock.sandboxes
                where worker_id = worker and state in ('live', 'stopping') and applied_policy is not null and tenant_id > firsts.id
                order by 1, 2 limit 1) as following)
        select id, revision from firsts, lateral (select policy_revision as revision from paddock.tenants where id = firsts.id offset 0) as t
        where applied < revision
    loop
        return query select * from paddock.sandboxes where worker_id = worker and state in ('live', 'stopping') and tenant_id = tenant.id
                                                       and applied_policy - policy_revision < tenant.revision;
    end loop;
end
$$;

-- `network` of a sync's answer: the policies that the worker has not reported, or at its first sync all. Tenants take turns, up to
-- about 4 MiB. The rest come with later syncs.
create function paddock.sync_policies(worker uuid, is_first boolean) returns jsonb[] language plpgsql as $$
declare
    due record;
    policy jsonb;
    policies jsonb[] := '{}';
    bytes bigint := 0;
    left_out uuid[];
begin
    for due in select b, (select t from paddock.tenants t where id = (b).tenant_id) as t
               from (select b from paddock.awake(worker) b where is_first
                     union all
                     select b from paddock.policies_behind(worker) b where not is_first) as wanted
               order by row_number() over (partition by (b).tenant_id order by random()), random()
    loop
        if bytes > 4 * 1024 * 1024 then
            left_out := left_out || (due.b).scope_id;
            continue;
        end if;
        policy := paddock.policy(due.t, (select s from paddock.scopes s where tenant_id = (due.t).id and id = (due.b).scope_id), due.b);
        policies := policies || policy;
        bytes := bytes + octet_length(policy::text);
    end loop;
    if left_out is not null then
        update paddock.workers set policies_cut_at = now() where id = worker;
        update paddock.sandboxes set applied_policy = -1 where ctid = any (array(
            select ctid from paddock.sandboxes where is_first and scope_id = any (left_out) for no key update skip locked));
    end if;
    return policies;
end
$$;

-- Lets a server wait until a change is enforced; see server/workers/policy_wait.c. It gives {scope's id: revision} for the
-- sandboxes that have not reported their policy: at first of those that the change concerns, and then of those in `behind`.
--
-- Two kinds of worker are not waited for. One that has been silent for 30 seconds no longer uses secrets or grants. One
-- that has been sent all its policies for five seconds since the change, and reports nothing, does not run the sandbox.
create function api.policy_behind(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    t paddock.tenants := (select t from paddock.tenants t where id = (request ->> 'tenant_id')::uuid);
    since timestamptz := coalesce((request ->> 'since')::timestamptz, now());
    wanted jsonb := request -> 'behind';
begin
    if request ? 'scope_id' then
        select jsonb_object_agg(scope_id, policy_revision + t.policy_revision) into wanted from paddock.sandboxes
        where scope_id = (request ->> 'scope_id')::uuid;
    elsif wanted is null then
        select jsonb_object_agg(scope_id, policy_revision + t.policy_revision) into wanted from paddock.sandboxes_live(t.id) as b
        where not request ? 'secret' or paddock.lists_secret(b, request ->> 'secret', request ->> 'subject');
    end if;
    select jsonb_build_object('more', jsonb_build_object('since', since, 'behind', coalesce(jsonb_object_agg(key, value), '{}')))
    into reply
    from jsonb_each(wanted), lateral (select * from paddock.sandboxes where scope_id = key::uuid offset 0) as b,
        lateral (select seen_at, policies_cut_at from paddock.workers where id = b.worker_id offset 0) as w
    where b.tenant_id = t.id and b.state in ('live', 'stopping') and b.applied_policy < value::bigint
      and w.seen_at between now() - interval '31 seconds' and greatest(since, w.policies_cut_at) + interval '5 seconds';
end
$$;
