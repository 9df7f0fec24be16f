-- The first step of an install, before any migration. It takes the installed routines and views out of the way, so
-- that a migration can change what they used and the source can define them in any new form.
--
-- Nothing here cascades. If an object of a user's stands in the way, PostgreSQL refuses and names it.

-- What privileges.sql needs to know of the state before: who may call the API, and which reporting views exist.
select set_config('paddock.server_logins', array(
           select a.grantee from pg_proc p join pg_namespace n on n.oid = p.pronamespace, aclexplode(p.proacl) a
           where n.nspname = 'api' and p.proname = 'call' and a.grantee not in (0, p.proowner))::text, true),
       set_config('paddock.reporting_views', array(
           select oid from pg_class
           where relnamespace = to_regnamespace('reporting') and relowner = to_regrole('paddock_reporting')
             and relkind = 'v')::text, true);

-- A reporting view may have users' views and grants on it, so it is not dropped. It becomes an empty view with the same
-- columns, which depends on nothing, until reporting.sql replaces it. This comes first because it may have to wait for
-- a dashboard's query, and so far no lock is held that the API needs.
do $$
declare
    statement text;
begin
    for statement in
        select format('create or replace view %s as select %s where false', attrelid::regclass, string_agg(
                   format('null::%s %s as %I', format_type(atttypid, atttypmod),
                          'collate ' || nullif(attcollation, 0)::regcollation, attname), ', ' order by attnum))
        from pg_attribute where attrelid = any (current_setting('paddock.reporting_views')::oid[]) and attnum > 0
        group by attrelid order by attrelid
    loop
        execute statement;
    end loop;
end
$$;

-- The private views and routines are dropped, but for the few that belong to the tables: migrations define those.
-- Views and routines can use each other, so each round drops what nothing depends on any longer.
do $$
declare
    of_the_tables name[] := '{current_tenant,dashboard_range,isolate}'; -- migration 029 drops dashboard_range
    schemas oid[] := array[to_regnamespace('paddock'), to_regnamespace('op'), to_regnamespace('api'), to_regnamespace('as_tenant')];
    owners oid[] := array[(select nspowner from pg_namespace where nspname = 'paddock'), to_regrole('paddock_tenant')];
    remaining text[];
    blocked text[];
    statement text;
begin
    remaining := array(
        select 'drop routine ' || oid::regprocedure from pg_proc
        where pronamespace = any (schemas) and proowner = any (owners) and proname <> all (of_the_tables) order by oid desc
    ) || array(
        select 'drop view ' || oid::regclass from pg_class
        where relnamespace = any (schemas) and relowner = any (owners) and relname <> all (of_the_tables) and relkind = 'v');
    while remaining <> '{}' loop
        blocked := '{}';
        foreach statement in array remaining loop
            begin
                execute statement;
            exception when dependent_objects_still_exist then
                blocked := blocked || statement;
            end;
        end loop;
        if blocked = remaining then
            execute blocked[1]; -- fails, and says what depends on it
        end if;
        remaining := blocked;
    end loop;
end
$$;
