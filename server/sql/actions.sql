-- What a key may do and see: actions, the roles that have them, and bindings.

create function paddock.builtin_roles() returns text[] language sql immutable
return '{admin,platform,agent,approver,viewer}'::text[];

create function paddock.names_action(patterns text[], action text) returns boolean language sql immutable
return patterns && array[action, split_part(action, ':', 1) || ':*', '*'];

-- The built-in roles' actions, as {"ROLE BOUND": "{action, ...}"}. It is declared immutable so that PostgreSQL computes it once,
-- when it plans the caller. So only a migration may change the table of actions: the routines are installed again afterwards,
-- which discards those plans.
create function paddock.builtin_actions() returns jsonb language sql immutable
return (select jsonb_object_agg(concat(role, ' ', bound), array(
            select a.name from paddock.actions a
            where (role = 'admin' or role = any (a.roles)) and not (bound and a.tenant_wide)
              -- A platform key makes bound viewers, which must not see more than it does.
              and not (bound and role = 'viewer' and a.name = 'audit:read'))::text)
        from unnest(paddock.builtin_roles()) as role, unnest('{true,false}'::boolean[]) as bound);

-- An unknown role has nothing.
create function paddock.custom_actions(tenant uuid, role text, bound boolean) returns text[]
language plpgsql stable as $$
begin
    return array(
        select a.name from paddock.roles r, paddock.actions a
        where r.tenant_id = tenant and r.name = role and not a.admin_only and not (bound and a.tenant_wide)
          and not paddock.names_action(r.deny, a.name)
          and exists (select from unnest(a.name || a.implied_by) as cause
                      where paddock.names_action(r.allow, cause) and not paddock.names_action(r.deny, cause)));
end
$$;

create function paddock.role_actions(tenant uuid, role text, bound boolean) returns text[] language sql stable
return coalesce((paddock.builtin_actions() ->> concat(role, ' ', bound))::text[], paddock.custom_actions(tenant, role, bound));

create function paddock.require(c paddock.call, action text, why text default 'This call') returns void
language plpgsql as $$
begin
    if not action = any (c.actions) then
        perform paddock.refuse('forbidden', format('%s needs the action %s, which %s does not have. Use another key.',
            why, action, format(case when c.bound then 'a bound key of the role %s' else 'the role %s' end, (c.key).role)));
    end if;
end
$$;

-- The subject's role, if it forbids this action in the subject's scopes.
create function paddock.forbidding_role(tenant uuid, subject text, action text) returns text
language plpgsql stable as $$
declare
    role text := (select s.role from paddock.subjects s where s.tenant_id = tenant and s.name = subject);
begin
    if role is not null and (select is_work from paddock.actions where name = action)
       and not action = any (paddock.role_actions(tenant, role, false)) then
        return role;
    end if;
    return null;
end
$$;

create function paddock.require_of_subject(tenant uuid, subject text, action text) returns void
language plpgsql as $$
declare
    role text := paddock.forbidding_role(tenant, subject, action);
begin
    if role is not null then
        perform paddock.refuse('forbidden', format(
            'The subject''s role, %s, does not have the action %s. An admin can give the subject another role.',
            role, action));
    end if;
end
$$;

-- Whether the key's bindings let it see what belongs to this subject and scope.
create function paddock.sees(key paddock.keys, subject text, scope uuid) returns boolean language sql immutable
return coalesce(((key).subject is null or (key).subject = subject)
                and ((key).scope_id is null or (key).scope_id = scope), false);
