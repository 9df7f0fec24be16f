-- A scope's `headers`: what the proxy sets on its requests to one host. A worker gets each as one more secret.
--
-- An element is {host, name} with either {sealed, digest}, a value that the server has sealed, or {secret, format, holder,
-- directed, any_form}. `holder` is whose secret the name meant when it was set, so that it never comes to mean another's.
-- `any_form` says that a key which could have stored the secret set it, so it need not have the secret's own header and format.
-- `directed` says that such a key chose the host too, since the secret had none.

create function paddock.show_headers(headers jsonb) returns jsonb language plpgsql immutable as $$
begin
    return (select coalesce(jsonb_agg('{"secret": null, "format": null}' || (h - '{sealed,digest,holder,directed,any_form}'::text[])), '[]')
            from jsonb_array_elements(headers) as h);
end
$$;

-- Sealing is random, so values are compared by their keyed hashes.
create function paddock.headers_differ(stored jsonb, given jsonb) returns boolean language sql immutable
return array(select h - '{sealed,holder,directed,any_form}'::text[] from jsonb_array_elements(stored) as h)
       <> array(select h - 'sealed' from jsonb_array_elements(given) as h);

create function paddock.secret_covers(k paddock.secrets, host text) returns boolean language sql stable
return paddock.rules_allow(paddock.rule_set(to_jsonb((k).hosts)), paddock.rule_name(host), paddock.rule_port(host));

-- A secret with a `basic_user` has no format, so no header is like it.
create function paddock.header_is_secrets_own(k paddock.secrets, header jsonb) returns boolean language sql immutable
return (lower(header ->> 'name') = lower((k).header) and header ->> 'format' = (k).format) is true;

-- A key that could not store a secret sends it only as attaching it would. In another header, or as another cookie, the host
-- might store it or show it to others, where no mask reaches.
create function paddock.header_check(c paddock.call, s paddock.scopes, header jsonb) returns jsonb language plpgsql as $$
declare
    k paddock.secrets := paddock.secret_for(s, header ->> 'secret');
    could_store boolean := (c.key).scope_id is null and (k.subject <> '' or 'tenant:write' = any (c.actions));
begin
    perform paddock.require(c, 'secret:use', 'Setting a header'), paddock.require(c, 'secret:write', 'Setting a header');
    if not header ? 'secret' then
        return header;
    elsif k.name is null then
        perform paddock.refuse('not_found', format('There is no secret "%s", of the tenant or of the scope''s subject.', header ->> 'secret'));
    elsif k.hosts = '{}' and (c.key).scope_id is not null then
        perform paddock.refuse('forbidden', 'A key bound to a scope cannot choose where a secret goes.');
    elsif k.hosts = '{}' and k.subject = '' then
        perform paddock.require(c, 'tenant:write', 'The secret is the whole tenant''s, and choosing where it goes');
    elsif k.hosts <> '{}' and not paddock.secret_covers(k, header ->> 'host') then
        perform paddock.refuse('forbidden', format('The secret "%s" may not be sent to %s. Add that to its "hosts".', k.name, header ->> 'host'));
    elsif not could_store and not paddock.header_is_secrets_own(k, header) then
        perform paddock.refuse('forbidden', format(
            'Only a key that could store the secret "%s" may give it another header or format than its own. Add it to "secrets".', k.name));
    end if;
    return header || jsonb_build_object('holder', k.subject, 'directed', k.hosts = '{}', 'any_form', could_store);
end
$$;

-- The scope's headers after a request that gives these, or null.
create function paddock.headers_apply(c paddock.call, s paddock.scopes, given jsonb) returns jsonb language plpgsql as $$
begin
    if given is null then
        return s.headers;
    end if;
    return to_jsonb(array(select paddock.header_check(c, s, h) from jsonb_array_elements(given) as h));
end
$$;

-- As elements of a policy's `secrets`. A secret may have been replaced since, so its hosts, header and format are checked again.
create function paddock.headers_of(s paddock.scopes) returns jsonb[] language plpgsql stable as $$
begin
    if s.subject is not null and paddock.is_offboarded(s) then
        return '{}';
    end if;
    return array(
        select jsonb_build_object('hosts', jsonb_build_array(h -> 'host'), 'header', h -> 'name') || case
                   when h ? 'sealed' then jsonb_build_object('name', 'header:' || (h ->> 'name'), 'subject', '', 'sealed', h -> 'sealed', 'plain', true)
                   else jsonb_build_object('name', k.name, 'subject', k.subject, 'sealed', k.sealed, 'format', h -> 'format') end
        from jsonb_array_elements(s.headers) with ordinality as given (h, place),
            paddock.secret_named(s.tenant_id, h ->> 'holder', h ->> 'secret') as k
        where h ? 'sealed' or k.hosts = '{}' and (h -> 'directed')::boolean
           or paddock.secret_covers(k, h ->> 'host') and ((h -> 'any_form')::boolean or paddock.header_is_secrets_own(k, h))
        order by place);
end
$$;
