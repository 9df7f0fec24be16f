-- Row security holds without the help of any query's own filter.
begin;
select no_plan();

create temporary view tenant_tables as
select c.oid::regclass as relation, c.relrowsecurity and c.relforcerowsecurity as forced
from pg_class c join pg_attribute a on a.attrelid = c.oid and a.attname = 'tenant_id'
where c.relnamespace = 'paddock'::regnamespace and c.relkind = 'r';

select cmp_ok((select count(*) from tenant_tables), '>=', 19::bigint, 'the tables are found');
select is_empty('select relation from tenant_tables where not forced', 'row security is forced on every table with a tenant');
select is_empty($$
    select relation from tenant_tables where not exists (
        select from pg_index i join pg_attribute a on a.attrelid = i.indrelid and a.attnum = i.indkey[0]
        where i.indrelid = relation and i.indisprimary and a.attname in ('tenant_id', 'login'))
$$, 'the tenant leads every primary key');
select is_empty($$
    select relation from tenant_tables where array(
        select pg_get_expr(polqual, polrelid) from pg_policy
        where polrelid = relation and polroles && array[(select nspowner from pg_namespace where nspname = 'as_tenant'), 0]
    ) <> '{(tenant_id = paddock.current_tenant())}'
$$, 'each has the one policy for tenants');
select is((select count(*) from pg_roles where rolname in (:'owner', :'tenant', :'reporting')
           and not (rolsuper or rolbypassrls or rolcanlogin)), 3::bigint, 'no role of ours bypasses it or logs in');
select is_empty($$
    select c.oid::regclass from pg_class c where relnamespace = 'paddock'::regnamespace and relforcerowsecurity and not exists (
        select from pg_policy where polrelid = c.oid and polroles = array[relowner] and pg_get_expr(polqual, polrelid) = 'true')
$$, 'the owner sees every row, so a backup without a superuser is whole');

create temporary view our_functions as
select oid, oid::regprocedure as name, prosecdef, proconfig from pg_proc
where pronamespace::regnamespace::text in ('paddock', 'op', 'api', 'as_tenant', 'reporting');
select is_empty($$ select name from our_functions where has_function_privilege('public', oid, 'execute') $$,
                'no function is open to everyone');
select is_empty($$ select name from our_functions
                   where prosecdef and not coalesce('search_path=pg_catalog, pg_temp' = any (proconfig), false) $$,
                'every SECURITY DEFINER function pins its search path');

insert into paddock.tenants (id, name) values ('aaaaaaaa-0000-0000-0000-000000000000', 'a'), ('bbbbbbbb-0000-0000-0000-000000000000', 'b');
insert into paddock.images (name, source, digest) values ('i', '', 'sha256:' || repeat('0', 64));
insert into paddock.scopes (tenant_id, thread_id, image_id, profile, limits, network, idle_seconds)
select t.id, t.name, i.id, 'strict', '{}', '{}', 0 from paddock.tenants t, paddock.images i;
insert into paddock.keys (tenant_id, hash, role) select id, name::bytea, 'admin' from paddock.tenants;
insert into paddock.audit (tenant_id, action, operation, resource, decision, reason)
select id, '', '', '', 'allow', name from paddock.tenants;

-- An operation that forgets its filter, reached the way the server reaches any.
set local role :owner;
create function op.careless(c paddock.call) returns paddock.reply language sql
return paddock.reply(200, jsonb_build_array(array(select thread_id from paddock.scopes), array(select name from paddock.tenants),
                                            array(select reason from paddock.audit), (select count(*) from paddock.keys)));
reset role;
select is(reply -> 'body', jsonb_build_array(array[name], array[name], array[name], 1), format('with no filter, tenant %s sees itself alone', name))
from paddock.tenants, api.call(jsonb_build_object('key_hash', encode(name::bytea, 'hex'), 'params', '{}'::jsonb,
    'route', '{"function": "careless", "action": "self:read"}'::jsonb), null);

set local role :tenant;
set local paddock.tenant = '';
select is_empty('table paddock.scopes', 'with no tenant set, nothing is seen');
set local paddock.tenant = 'aaaaaaaa-0000-0000-0000-000000000000';
select throws_ok($$ insert into paddock.roles values ('bbbbbbbb-0000-0000-0000-000000000000', 'r', '{}', '{}') $$, '42501', null,
                 'a row cannot be written for another tenant');
select results_eq($$ update paddock.scopes set idle_seconds = 1 returning thread_id $$, array['a'], 'an update with no filter changes one tenant');
select throws_ok($$ update paddock.tenants set quotas = '{}' $$, '42501', null, 'a tenant cannot change its quotas');
select throws_ok($$ update paddock.audit set reason = '' $$, '42501', null, 'audit rows cannot be changed');
select throws_ok($$ delete from paddock.audit $$, '42501', null, 'audit rows cannot be deleted');
select throws_ok($$ table paddock.workers $$, '42501', null, 'workers are not a tenant''s to read');
reset role;

select is_empty($$ select attrelid::regclass, attname from pg_attribute join pg_class c on c.oid = attrelid
                   where relnamespace = 'reporting'::regnamespace and attnum > 0 and col_description(attrelid, attnum) is null $$,
                'every column of the reporting views has a comment');
select views_are('reporting', '{scopes,sandboxes,disks,checkpoints,templates,commands,approvals,grants,egress,requests,secrets,shares,authorization_decisions,locks,workers,enrolment_tokens,usage_daily,usage_hourly,webhooks}'::name[]);

select * from finish();
rollback;
