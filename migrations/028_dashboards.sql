-- Dashboards' logins, and the row security that confines them. The views are in server/sql/reporting.sql.
set local role paddock_owner;

create table paddock.dashboard_logins (
    login name primary key,
    tenant_id uuid, -- null: all. A deleted tenant's login stays, and sees nothing.
    created_at timestamptz not null default now()
);
call paddock.isolate('paddock.dashboard_logins', 'select');

-- The tenants that this login may see, as a range, so that one index serves both a tenant's login and the operator's.
-- Any other login gets no row. Policies depend on this view, so it belongs to the tables and not to server/sql/.
create view paddock.dashboard_range as
select coalesce(tenant_id, '00000000-0000-0000-0000-000000000000') as low,
       coalesce(tenant_id, 'ffffffff-ffff-ffff-ffff-ffffffffffff') as high
from (select tenant_id from paddock.dashboard_logins where login = session_user
      union all select null where pg_has_role(session_user, 'paddock_owner', 'member')) as allowed
limit 1;

do $$
declare
    relation text;
begin
    foreach relation in array array['tenants', 'scopes', 'sandboxes', 'leases', 'commands', 'approvals', 'grants',
                                    'egress', 'audit', 'locks'] loop
        execute format('create policy dashboard on paddock.%I for select to paddock_reporting using (%I between '
                       '(select low from paddock.dashboard_range) and (select high from paddock.dashboard_range))',
                       relation, case relation when 'tenants' then 'id' else 'tenant_id' end);
        execute format('grant select on paddock.%I to paddock_reporting', relation);
    end loop;
end
$$;

alter table paddock.workers enable row level security, force row level security;
create policy owner on paddock.workers to paddock_owner using (true);
create policy dashboard on paddock.workers for select to paddock_reporting using (
    (select low <> high from paddock.dashboard_range) or exists (select from paddock.sandboxes where worker_id = workers.id));
create policy dashboard on paddock.images for select to paddock_reporting using (
    exists (select from paddock.scopes where image_id = images.id));
grant select on paddock.dashboard_range, paddock.images, paddock.workers to paddock_reporting;
