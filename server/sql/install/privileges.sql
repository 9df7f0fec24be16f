-- The last step of an install: who may use the routines and views.
--
-- By the default privileges in migrations/023_roles.sql, routines are closed to the public, and paddock_tenant may run
-- those in the schemas paddock and op. Rights on a table are granted in the migration that makes it, with its policies.
reset role;

grant select on paddock.worker_addresses to paddock_tenant;

-- This function runs as its owner, which is how a call comes under row security.
alter function as_tenant.call owner to paddock_tenant;
grant execute on function as_tenant.call to paddock_owner;

-- Whoever could run api.call before this install may run all of the API. A view that is new is opened to the dashboards'
-- logins; the others have kept their grants.
do $$
declare
    login name;
    new_view regclass;
begin
    for login in select rolname from pg_roles where oid = any (current_setting('paddock.server_logins')::oid[]) loop
        execute format('grant execute on all functions in schema api to %I', login);
    end loop;
    for login, new_view in
        select r.rolname, c.oid from paddock.dashboard_logins d join pg_roles r on r.rolname = d.login, pg_class c
        where c.relnamespace = 'reporting'::regnamespace and c.relowner = 'paddock_reporting'::regrole and c.relkind = 'v'
          and c.oid <> all (current_setting('paddock.reporting_views')::oid[])
    loop
        execute format('grant select on %s to %I', new_view, login);
    end loop;
end
$$;
