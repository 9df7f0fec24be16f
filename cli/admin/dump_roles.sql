-- What pg_dump leaves out of a database's backup, as JSON for restore_roles.sql: the roles that the dump names, and the
-- rights and settings of the database itself. It needs no superuser, but only a superuser can read passwords' hashes.
do $$
begin
    perform set_config('paddock.passwords', '{}', true);
    if has_table_privilege('pg_authid', 'select') then
        perform set_config('paddock.passwords', jsonb_object_agg(rolname, rolpassword)::text, true) from pg_authid;
    end if;
end
$$;

with this as (
    select oid, datdba, datacl from pg_database where datname = current_database()
), owners (role, in_public) as ( -- PostgreSQL's own objects have ids below 16384
    select nspowner, false from pg_namespace where oid >= 16384 and nspname !~ '^pg_'
    union select relowner, relnamespace = to_regnamespace('public') from pg_class where oid >= 16384 and relpersistence <> 't'
    union select proowner, pronamespace = to_regnamespace('public') from pg_proc where oid >= 16384
        and oid not in (select objid from pg_depend where classid = 'pg_proc'::regclass and deptype = 'e')
    union select refobjid, false from pg_shdepend, this where dbid = this.oid and deptype = 'o'
), rights as (
    select grantee, privilege_type from this, aclexplode(coalesce(datacl, acldefault('d', datdba))) where grantee <> datdba
), named as (
    select * from pg_roles where rolname !~ '^pg_' and oid in (
        select role from owners union select grantee from rights
        union select refobjid from pg_shdepend, this where dbid = this.oid)
)
select quote_literal(jsonb_pretty(jsonb_build_object(
    'reporting', (select pg_get_userbyid(nspowner) from pg_namespace where nspname = 'reporting'),
    -- An administrator does not come back as a login: the new cluster has its own.
    'roles', array(
        select jsonb_build_object(
            'name', rolname, 'login', is_login, 'inherits', rolinherit, 'connections', rolconnlimit, 'expires', rolvaliduntil,
            'password', case when is_login then current_setting('paddock.passwords')::jsonb ->> rolname end,
            'owns', oid in (select role from owners),
            'owns_in_public', oid in (select role from owners where in_public),
            'in_reporting_role', (select nspowner <> named.oid and pg_has_role(named.oid, nspowner, 'member')
                                  from pg_namespace where nspname = 'reporting'),
            'dashboard', rolname in (select login from paddock.dashboard_logins))
        from named, lateral (select rolcanlogin and not (rolsuper or rolcreaterole) as is_login) as _ order by rolname),
    'rights', array(
        select jsonb_build_object('grantee', rolname, 'privilege', privilege_type)
        from rights left join pg_roles on oid = grantee),
    'settings', array(
        select jsonb_build_object('role', rolname, 'everywhere', setdatabase = 0, 'name', split_part(setting, '=', 1),
                                  'value', substr(setting, strpos(setting, '=') + 1))
        from this, pg_db_role_setting left join named on named.oid = setrole, unnest(setconfig) as setting
        where (setdatabase = this.oid and setrole = 0) or (setdatabase in (0, this.oid) and rolname is not null)))));
