-- Database roles and schemas. This file and those up to 028 give an empty database the first release's tables.
--
--   paddock_owner      owns everything, and does the work that spans tenants: key look-up, workers, sweeping
--   paddock_tenant     runs every operation of a tenant's key; row security shows it that tenant alone
--   paddock_reporting  owns the dashboards' views; row security shows it what the login may see
--
-- None can log in. The server's login owns nothing and may only call the functions in schema api.
--
-- server/sql/install/roles.sql makes them, with names that are this installation's own. `paddock migrate` puts those
-- names in as it runs each SQL file.

create schema paddock authorization paddock_owner;
create schema op authorization paddock_owner;
create schema api authorization paddock_owner;
create schema reporting authorization paddock_reporting;
comment on schema paddock is 'Tables and their helpers. Private.';
comment on schema op is 'One function for each operation of the HTTP API. Private.';
comment on schema api is 'What the server may call. Private.';
comment on schema reporting is 'Views for dashboards. Public interface.';

grant select on public.paddock_migrations to paddock_owner;

-- With advisory locks, a dashboard's login could fill the cluster's table of locks. Only a superuser can withhold them.
do $$
declare
    lock_function regprocedure;
begin
    execute format('revoke temporary on database %I from public', current_database());
    for lock_function in
        select oid from pg_proc where proname ~ '^pg_(try_)?advisory_' and current_setting('is_superuser') = 'on'
    loop
        execute format('revoke execute on function %s from public', lock_function);
        execute format('grant execute on function %s to paddock_owner, paddock_tenant', lock_function);
    end loop;
end
$$;

set local role paddock_owner;
grant usage on schema paddock, op to paddock_tenant;
grant usage on schema paddock to paddock_reporting;
alter default privileges revoke execute on functions from public;
alter default privileges in schema paddock, op grant execute on functions to paddock_tenant;

-- Policies depend on this function, so it belongs to the tables and not to server/sql/.
create function paddock.current_tenant() returns uuid language sql stable
return nullif(current_setting('paddock.tenant', true), '')::uuid;

-- Puts a table under row security. `rights` are paddock_tenant's.
create procedure paddock.isolate(relation regclass, rights text default 'select, insert, update, delete',
                                 tenant_column name default 'tenant_id')
language plpgsql as $$
begin
    execute format('alter table %s enable row level security, force row level security', relation);
    execute format('create policy owner on %s to paddock_owner using (true)', relation);
    execute format('create policy tenant on %s to paddock_tenant using (%I = paddock.current_tenant())',
                   relation, tenant_column);
    execute format('grant %s on %s to paddock_tenant', rights, relation);
end
$$;
