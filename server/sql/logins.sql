-- The database logins of servers and dashboards. `paddock init` and `paddock dashboard-user` call these.

-- Lets a server's login call the API, and gives it its settings. Sequential scans are off because a plan that was cached while a
-- table was small is still used when it is large. The search path is the same as the functions' own, or PostgreSQL would check
-- every plan again in each call.
create function paddock.allow_server(login name) returns void language plpgsql as $$
declare
    setting text;
begin
    execute format('grant usage on schema api to %I', login);
    execute format('grant execute on all functions in schema api to %I', login);
    foreach setting in array array['statement_timeout = ''25s''', 'jit = off', 'enable_seqscan = off',
        'search_path = pg_catalog, pg_temp', 'plan_cache_mode = force_generic_plan',
        'default_transaction_isolation = ''read committed''']
    loop
        execute format('alter role %I in database %I set %s', login, current_database(), setting);
    end loop;
end
$$;

-- The servers' login is named after the database. If it is new here, the database has been renamed or is a copy, and the
-- logins that came with it may be another installation's.
create function paddock.adopt_server(login name) returns void language plpgsql as $$
declare
    former regrole;
begin
    if has_schema_privilege(login, 'api', 'usage') then
        return;
    end if;
    for former in select grantee from pg_namespace, aclexplode(nspacl) where nspname = 'api' and grantee not in (0, nspowner) loop
        execute format('revoke all on all functions in schema api from %s', former);
        execute format('revoke all on schema api from %s', former);
    end loop;
    perform paddock.allow_server(login);
end
$$;

create function paddock.allow_dashboard(login name, tenant text) returns void language plpgsql as $$
begin
    insert into paddock.dashboard_logins (login, tenant_id)
    values (login, case when tenant is not null then paddock.tenant_named(lower(trim(tenant))) end);
    execute format('grant usage on schema reporting to %I', login);
    execute format('grant select on all tables in schema reporting to %I', login);
    execute format('alter role %I connection limit 20', login);
    execute format('alter role %I set default_transaction_read_only = on', login);
    execute format('alter role %I set statement_timeout = 60000', login);
    execute format('alter role %I set idle_in_transaction_session_timeout = 60000', login);
    execute format('alter role %I set search_path = reporting', login);
end
$$;

create function paddock.forget_dashboard(login name) returns void language plpgsql as $$
begin
    delete from paddock.dashboard_logins d where d.login = forget_dashboard.login;
    execute format('revoke all on all tables in schema reporting from %I', login);
    execute format('revoke all on schema reporting from %I', login);
end
$$;
