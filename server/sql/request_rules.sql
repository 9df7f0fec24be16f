-- Request rules: what they say of a request, and whether a change widens them. Rules and paths arrive in their normal form.
--
-- Workers enforce them (worker/network/request_rules.c). They are judged here only to raise and settle approvals, and both
-- are tested with tests/vectors/request_rules.json.

create function paddock.strictness(rule jsonb) returns integer language sql immutable
return array_position('{allow,prompt,deny}', rule ->> 'effect');

-- A rule's path as a regular expression. It also matches the text of any narrower rule's path, wildcards included,
-- which is how paddock.first_covers compares rules.
create function paddock.path_expression(pattern text) returns text language sql immutable
return (select '^' || coalesce(string_agg(case segment when '**' then '(?:/[^/]+)*' when '*' then '/(?:[^/*]+|\*)'
                                               else '/' || regexp_replace(segment, '[.$()+]', '\\\&', 'g') end, '' order by place), '') || '$'
        from string_to_table(substr(pattern, 2), '/') with ordinality as segments (segment, place));

-- With no port, a request rule binds every port.
create function paddock.host_covers(wide text, narrow text) returns boolean language sql immutable
return paddock.rules_deny(jsonb_build_object(wide, true), paddock.rule_name(narrow), paddock.rule_port(narrow));

create function paddock.hosts_meet(one text, other text) returns boolean language sql immutable
return coalesce(paddock.rule_port(one) = paddock.rule_port(other), true)
   and (paddock.host_covers(paddock.rule_name(one), other) or paddock.host_covers(paddock.rule_name(other), one));

-- False only if no path can match both, in any letter case. They are compared up to their first wildcard, or their first
-- character outside ASCII: what the database knows of those letters depends on its encoding and its locale.
create function paddock.paths_may_meet(one text, other text) returns boolean language plpgsql immutable as $$
declare
    this text := lower(regexp_replace(rtrim(coalesce(one, '/**'), '/') || '/', '(\*|%[89A-F]).*', '') collate "C");
    that text := lower(regexp_replace(rtrim(coalesce(other, '/**'), '/') || '/', '(\*|%[89A-F]).*', '') collate "C");
begin
    return starts_with(this, that) or starts_with(that, this);
end
$$;

-- Whether two paths that differ even when A to Z are folded could still be the same to a worker. If one is all ASCII, the other
-- must have one of the few characters that fold to ASCII, such as a sharp s or a ligature, or the dot that an i loses.
create function paddock.paths_may_fold_alike(one text, other text) returns boolean language sql immutable
return (one ~ '%[89A-F]' and other ~ '%[89A-F]'
        or (one || other) ~ '%C3%9F|%C4%B[01]|%C5%BF|%CC%87|%CD%BE|%E1%BA%9E|%E1%BF%AF|%E2%84%AA|%EF%AC%8[0-6]')
   and paddock.paths_may_meet(one, other);

-- The strictness of the first rule that matches, or of an earlier one that matches in another letter case, if that is
-- greater. Null if the host has no rules.
--
-- Only a worker can compare the case of letters outside ASCII. If that could make the result stricter than `allow`, it is
-- `prompt` here. So an approval is raised when a worker asks for one, and no rule settles it wrongly.
create function paddock.request_strictness(rules jsonb, host text, port integer, method text, path text) returns integer
language plpgsql immutable as $$
declare
    shown text collate "C" := replace(rtrim(path, '/'), '*', '%');
    rule jsonb;
    expression text;
    otherwise integer;
    at_least integer;
begin
    for rule in select jsonb_array_elements(rules) loop
        continue when not paddock.host_covers(rule ->> 'host', host || ':' || port::text);
        otherwise := 3;
        continue when not rule -> 'methods' ? method;
        expression := paddock.path_expression(coalesce(rule ->> 'path', '/**'));
        if shown ~* expression then
            at_least := greatest(at_least, paddock.strictness(rule));
            if shown ~ expression then
                return at_least;
            end if;
        elsif paddock.paths_may_fold_alike(rule ->> 'path', path) then
            at_least := greatest(at_least, least(paddock.strictness(rule), 2));
        end if;
    end loop;
    return otherwise;
end
$$;

-- 'allow', 'prompt' or 'deny': the stricter of what the scope's and the tenant's rules say.
create function paddock.request_effect(t paddock.tenants, s paddock.scopes, host text, port integer, method text, path text)
returns text language sql immutable
return ('{allow,prompt,deny}'::text[])[greatest(1, paddock.request_strictness((s).network -> 'requests', host, port, method, path),
                                                   paddock.request_strictness((t).network -> 'requests', host, port, method, path))];

-- For each of `rules`, the place of the first of `wider` that matches all of its requests, or null. With `as_strictly`,
-- only one that is at least as strict counts. The outer loop is over `wider`, so that each expression is compiled once.
create function paddock.first_covers(wider jsonb[], rules jsonb[], as_strictly boolean) returns integer[]
language plpgsql immutable as $$
declare
    places integer[] := array_fill(null::integer, array[cardinality(rules)]);
    expression text;
begin
    for w in 1 .. cardinality(wider) loop
        expression := paddock.path_expression(coalesce(wider[w] ->> 'path', '/**'));
        for r in 1 .. cardinality(rules) loop
            continue when places[r] is not null or as_strictly and paddock.strictness(wider[w]) < paddock.strictness(rules[r]);
            if (not wider[w] ? 'methods' or wider[w] -> 'methods' @> (rules[r] -> 'methods'))
               and rtrim(coalesce(rules[r] ->> 'path', '/**'), '/') ~ expression
               and paddock.host_covers(wider[w] ->> 'host', rules[r] ->> 'host') then
                places[r] := w;
            end if;
        end loop;
    end loop;
    return places;
end
$$;

-- False only if no request can match both, in any letter case.
create function paddock.rules_may_meet(one jsonb, other jsonb) returns boolean language plpgsql immutable as $$
begin
    return paddock.paths_may_meet(one ->> 'path', other ->> 'path')
       and (not (one ? 'methods' and other ? 'methods') or one -> 'methods' ?| paddock.texts(other -> 'methods'))
       and paddock.hosts_meet(one ->> 'host', other ->> 'host');
end
$$;

-- The first way in which `new_rules` may let a request off more lightly than `old_rules`, or null. In doubt, it finds one.
--
-- A host with no rules is not restricted, so each that had some must keep some. On such a host, a rule that lets requests
-- through must lie within an old rule. And if an old rule up to that one is stricter, and may match the same request, then a rule
-- that covers it as strictly must still come first.
create function paddock.requests_widening(old_rules jsonb, new_rules jsonb) returns text language plpgsql immutable as $$
declare
    old jsonb[] := array(select jsonb_array_elements(old_rules));
    new jsonb[] := array(select jsonb_array_elements(new_rules));
    new_hosts jsonb := paddock.rule_set(jsonb_path_query_array(coalesce(new_rules, '[]'), '$.host'));
    within integer[];
    kept_at integer[];
begin
    if old = '{}' or old = new then
        return null;
    end if;
    for o in 1 .. cardinality(old) loop
        if not paddock.rules_deny(new_hosts, paddock.rule_name(old[o] ->> 'host'), paddock.rule_port(old[o] ->> 'host')) then
            return 'Leaving no request rule for ' || (old[o] ->> 'host');
        end if;
    end loop;
    within := paddock.first_covers(old, new, false);
    kept_at := paddock.first_covers(new, old, true);
    for n in 1 .. cardinality(new) loop
        continue when new[n] ->> 'effect' = 'deny';
        for o in 1 .. coalesce(within[n], cardinality(old)) loop
            if within[n] is null and paddock.hosts_meet(old[o] ->> 'host', new[n] ->> 'host')
               or paddock.strictness(old[o]) > paddock.strictness(new[n]) and coalesce(kept_at[o] >= n, true)
                  and paddock.rules_may_meet(old[o], new[n]) then
                return format('Request rule %s, for %s,', n, new[n] ->> 'host');
            end if;
        end loop;
    end loop;
    return null;
end
$$;
