-- Gives this database roles of its own. migrations/023_roles.sql says what each is for.
--
-- Roles belong to the whole cluster, so their names have a random part: paddock_1a2b3c4d_owner. A database that has
-- tables already is moved over from the roles that it had, whose names start with the setting paddock.roles. Those are
-- the first release's, which every installation shared, or those of the database that this one is a copy of.

select set_config('paddock.old_roles', array(
           select oid from unnest('{_owner,_tenant,_reporting}'::text[]) with ordinality as kinds (kind, place)
           join pg_roles on rolname = current_setting('paddock.roles') || kind order by place)::text, true);
select set_config('paddock.roles', 'paddock_' || left(gen_random_uuid()::text, 8), true);

do $$
declare
    old_owner oid := (current_setting('paddock.old_roles')::oid[])[1];
    role text;
    administrator name;
begin
    foreach role in array array(select current_setting('paddock.roles') || unnest('{_owner,_tenant,_reporting}'::text[])) loop
        execute format('create role %I nologin', role);
        -- Other members of the old roles stay behind, since they may be another installation's.
        for administrator in
            select rolname from pg_roles, pg_database where datname = current_database() and not rolsuper
              and (rolname = current_user or (pg_roles.oid = datdba and pg_has_role(datdba, old_owner, 'member')))
        loop
            execute format('grant %I to %I', role, administrator);
        end loop;
    end loop;
end
$$;

do $$
declare
    old_roles regrole[] := current_setting('paddock.old_roles')::oid[];
    new_roles regrole[] := array(select current_setting('paddock.roles') || unnest('{_owner,_tenant,_reporting}'::text[]));
    statement text;
begin
    if old_roles = '{}' then
        return;
    end if;

    -- Schemas go first: without a superuser, an object's new owner must be able to create it in its schema.
    for statement in
        select format('alter schema %I owner to %s', nspname, new)
        from unnest(old_roles, new_roles) as moves (old, new) join pg_namespace on nspowner = old
    loop
        execute statement;
    end loop;
    for i in 1..3 loop
        execute format('reassign owned by %s to %s', old_roles[i], new_roles[i]);
    end loop;

    execute format('alter default privileges for role %s revoke execute on functions from public', new_roles[1]);
    for statement in
        with lists (prefix, columns, object, acl) as (
            select '', '', 'schema ' || oid::regnamespace, nspacl from pg_namespace
            union all select '', '', 'table ' || oid::regclass, relacl from pg_class
            union all select '', format('(%I)', attname), 'table ' || attrelid::regclass, attacl from pg_attribute
                      where not attisdropped
            union all select '', '', 'routine ' || oid::regprocedure, proacl from pg_proc
            union all select '', '', 'type ' || oid::regtype, typacl from pg_type
            union all select format('alter default privileges for role %s in schema %s', new_roles[1], defaclnamespace::regnamespace),
                             '', '{"r": "tables", "S": "sequences", "f": "functions", "T": "types"}'::jsonb ->> defaclobjtype::text,
                             defaclacl
                      from pg_default_acl where defaclrole = old_roles[1] and defaclnamespace <> 0)
        select format('%s grant %s %s on %s to %s', prefix, privilege_type, columns, object, new)
        from lists, aclexplode(acl) with ordinality as entry join unnest(old_roles, new_roles) as moves (old, new) on grantee = old
        where acl is not null order by entry.ordinality
    loop
        execute statement;
    end loop;
    for statement in
        select format('alter policy %I on %s to %s', polname, polrelid::regclass, (
            select string_agg(coalesce(new_roles[array_position(old_roles, role::regrole)], role::regrole)::text, ', ')
            from unnest(polroles) as role))
        from pg_policy where polroles && old_roles::oid[]
    loop
        execute statement;
    end loop;

    -- They own nothing here by now, so this only takes their rights away. Where it may not, it only warns.
    -- Given several roles at once, it fails on default privileges that name two of them.
    for i in 1..3 loop
        execute format('drop owned by %s', old_roles[i]);
    end loop;
    if exists (select from pg_shdepend join pg_database d on d.oid = dbid
               where datname = current_database() and refobjid = any (old_roles::oid[])) then
        raise insufficient_privilege using message = format(
            'the roles %s have rights here that only a superuser can move', array_to_string(old_roles, ', '));
    end if;
end
$$;
