-- Request rules say here what they say on a worker, and no change that passes as narrowing lets more through.
begin;
select no_plan();

-- A sixth member is what the database says where it must leave the case of a letter to the worker.
\set vectors `cat tests/vectors/request_rules.json`
select is(coalesce(('{allow,prompt,deny}'::text[])[paddock.request_strictness(v -> 'rules', r ->> 0, (r -> 1)::integer, r ->> 2, r ->> 3)], 'none'),
          coalesce(r ->> 5, r ->> 4), format('%s: %s', v ->> 'about', r))
from jsonb_array_elements(:'vectors') as v, jsonb_array_elements(v -> 'requests') as r;

-- From lines such as 'allow a.test GET,PUT /x/**; deny a.test'. A dash stands for any method.
create function pg_temp.rules(lines text) returns jsonb language sql
return (select coalesce(jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
            'effect', w[1], 'host', w[2], 'methods', string_to_array(nullif(w[3], '-'), ','), 'path', w[4])) order by place), '[]')
        from string_to_table(lines, '; ') with ordinality as each_one (line, place), string_to_array(line, ' ') as w);

select is(paddock.requests_widening(pg_temp.rules(old), pg_temp.rules(new)) is not null, wider,
          format('"%s" to "%s" %s', old, new, case when wider then 'widens' else 'does not' end))
from (values
    ('', 'allow a GET', false),
    ('allow a GET', '', true),
    ('allow a GET', 'deny a', false),
    ('allow a GET', 'allow a GET; allow b', false),
    ('allow a GET', 'allow a GET; allow a POST', true),
    ('allow a GET', 'allow a GET; prompt a POST', true),
    ('allow a GET', 'allow a GET,POST', true),
    ('allow a GET', 'allow a', true),
    ('allow a GET', 'allow a:443 GET', true),
    ('allow a GET,POST', 'prompt a POST /x; allow a GET /*/y/**', false),
    ('allow x.a GET', 'allow x.a GET; allow *.a', true),
    ('allow *.a GET', 'allow x.a GET', true),
    ('allow *.a GET', 'allow x.a GET; deny *.a', false),
    ('allow a - /x/*', 'allow a - /x/**', true),
    ('allow a - /x/**', 'allow a - /x', false),
    ('prompt a', 'allow a', true),
    ('prompt a POST /push; allow a', 'allow a', true),
    ('prompt a POST /push; allow a', 'allow a; prompt a POST /push', true),
    ('prompt a POST /push; allow a', 'allow a POST /PUSH', true),
    ('prompt a POST /push; allow a', 'allow a GET', false),
    ('prompt a POST /push; allow a', 'deny a POST; allow a', false),
    ('deny a - /x/**; allow a', 'allow a - /y/**', false),
    ('deny a - /%C3%A9; allow a', 'allow a - /%C3%89', true),
    ('deny a - /admin; allow a', 'allow a - /adm%C4%B1n', true),
    ('deny a - /x/%C3%A9; allow a', 'allow a - /y/%C3%89', false),
    ('allow a - /x/y; deny a - /x/**; allow a', 'deny a PUT; allow a - /x/y; deny a - /x/**; allow a', false)
) as cases (old, new, wider);

create function pg_temp.any_of(variadic choices text[]) returns text language sql volatile
return choices[1 + floor(random() * cardinality(choices))];
create function pg_temp.any_rule() returns jsonb language sql volatile
return pg_temp.rules(concat_ws(' ', pg_temp.any_of('allow', 'allow', 'prompt', 'deny'), pg_temp.any_of('x.a', 'x.a', 'x.a', '*.a', 'x.a:1'),
                               pg_temp.any_of('-', 'GET', 'PUT', 'GET,PUT'), pg_temp.any_of('/**', '/**', '/', '/p', '/P', '/%C3%A9', '/%C3%89', '/*', '/p/**', '/**/q', '/p/*')));
select setseed(0.18);
create temporary table narrowings as
select old, new from (
    select old, case n % 4 when 0 then old - n % 3 when 1 then pg_temp.any_rule() || old when 2 then (old - n % 3) || pg_temp.any_rule()
                           else pg_temp.any_rule() || (old - n % 3) end as new
    from (select n, pg_temp.any_rule() || pg_temp.any_rule() || pg_temp.any_rule() as old from generate_series(1, 240) as n offset 0) as drawn
    offset 0) as changes
where paddock.requests_widening(old, new) is null;
select cmp_ok((select count(*) from narrowings), '>', 40::bigint, 'many random changes pass as narrowing');
select is_empty($$
    select * from narrowings, (values ('x.a', 1), ('x.a', 2), ('y.a', 1)) as h (host, port), unnest('{GET,PUT}'::text[]) as method,
        unnest('{/,/p,/P,/%C3%A9,/%C3%89,/q,/p/q,/P/r}'::text[]) as path
    where coalesce(paddock.request_strictness(new, host, port, method, path), 1)
        < coalesce(paddock.request_strictness(old, host, port, method, path), 1)
$$, 'and none of them lets a request off more lightly');

select * from finish();
rollback;
