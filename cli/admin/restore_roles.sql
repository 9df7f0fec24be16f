-- Prepares an empty database for pg_restore, from the setting above. Roles that exist already are not changed.
do $$
declare
    backup jsonb := current_setting('paddock.backup');
    is_new_cluster boolean := not exists (select from pg_roles where rolname = backup ->> 'reporting');
    made name[] := '{}';
    r record;
begin
    if to_regnamespace('paddock') is not null then
        raise 'the database % holds an installation already: restore into an empty one', current_database();
    end if;

    for r in
        select * from jsonb_to_recordset(backup -> 'roles') as (name name, login boolean, inherits boolean,
            connections integer, expires text, password text, owns boolean, owns_in_public boolean, dashboard boolean)
    loop
        if not exists (select from pg_roles where rolname = r.name) then
            execute format('create role %I %s %s connection limit %s password %L %s', r.name,
                           case when r.login then 'login' end, case when not r.inherits then 'noinherit' end,
                           r.connections, r.password, 'valid until ' || quote_literal(r.expires));
            made := made || r.name;
        elsif r.dashboard and is_new_cluster then
            raise 'this cluster has a role % of its own, which would get to see what that dashboard saw: rename it', r.name;
        end if;
        -- Without a superuser, pg_restore must be a member of each owner, who must be able to create the object.
        if r.owns and current_setting('is_superuser') = 'off' then
            if not pg_has_role(r.name, 'usage') then
                execute format('grant %I to current_user', r.name);
            end if;
            if r.owns_in_public and not has_schema_privilege(r.name, 'public', 'create') then
                execute format('grant create on schema public to %I', r.name);
            end if;
        end if;
    end loop;

    -- The former administrator may own views in the schema reporting.
    for r in
        select name from jsonb_to_recordset(backup -> 'roles') as (name name, in_reporting_role boolean)
        where in_reporting_role and name = any (made)
    loop
        execute format('grant %I to %I', backup ->> 'reporting', r.name);
    end loop;

    execute format('revoke all on database %I from public', current_database());
    for r in select * from jsonb_to_recordset(backup -> 'rights') as (grantee name, privilege text) loop
        execute format('grant %s on database %I to %s', r.privilege, current_database(), coalesce(quote_ident(r.grantee), 'public'));
    end loop;

    for r in
        select * from jsonb_to_recordset(backup -> 'settings') as (role name, everywhere boolean, name text, value text)
        where role = any (made) or not everywhere
    loop
        -- A login can choose its own settings, so each value is quoted, and one that is refused stops nothing.
        begin
            execute format('alter %s set %I = %s',
                case when r.role is null then format('database %I', current_database())
                     when r.everywhere then format('role %I', r.role)
                     else format('role %I in database %I', r.role, current_database()) end,
                r.name,
                case when r.name in ('search_path', 'temp_tablespaces') and r.value <> ''
                     then (select string_agg(quote_literal(trim(item, '" ')), ', ') from string_to_table(r.value, ',') as item)
                     else quote_literal(r.value) end);
        exception when others then
            raise warning 'the setting % of % was not restored: %', r.name, coalesce(r.role, 'the database'), sqlerrm;
        end;
    end loop;
end
$$;
