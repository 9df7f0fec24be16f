-- paddock.call_warm gives the answer of the general way, and leaves the same rows, for every role, binding, lock and owner.
-- So does a call in a batch.
begin;
select no_plan();
set local plan_cache_mode = force_generic_plan;
set local paddock.effects = '';
set local track_functions = 'pl';

create function pg_temp.id(name text) returns uuid language sql immutable return md5(name)::uuid;

insert into paddock.tenants (id, name) values (pg_temp.id('tenant'), 'tenant'), (pg_temp.id('stranger'), 'stranger');
insert into paddock.usage (tenant_id) select id from paddock.tenants;
select count(paddock.turn_add(id, 'gate')) as gates from paddock.tenants \gset
insert into paddock.images (name, source, digest, state) values ('image', '', 'sha256:' || repeat('0', 64), 'ready');
insert into paddock.workers (id, name, key_hash, url, capacity, seen_at, images)
select pg_temp.id(name), name, name::bytea, 'http://' || name, 9, now(), array['sha256:' || repeat('0', 64)] from unnest('{here,there}'::text[]) as name;
insert into paddock.subjects (tenant_id, name) values (pg_temp.id('tenant'), 'ann');
insert into paddock.scopes (tenant_id, id, primary_owner_id, thread_id, subject, image_id, profile, limits, network, idle_seconds)
select t.id, pg_temp.id(thread), pg_temp.id(thread || ' primary'), thread, 'ann', i.id, 'standard', '{}', t.network, 600
from paddock.tenants t, paddock.images i, unnest('{scope,other}'::text[]) as thread where t.name = 'tenant';
insert into paddock.owners (tenant_id, id, scope_id, thread_id, kind, retired_at)
select pg_temp.id('tenant'), pg_temp.id(name), pg_temp.id(scope), name, kind, retired_at
from (values ('scope primary', 'scope', 'primary', null), ('subagent', 'scope', 'subagent', null), ('borrower', 'scope', 'borrower', null),
             ('retired', 'scope', 'subagent', now()), ('other primary', 'other', 'primary', null)) as o (name, scope, kind, retired_at);
insert into paddock.disks (tenant_id, id, kind, worker_id, state) select tenant_id, id, 'disks', pg_temp.id('here'), 'made' from paddock.scopes;
insert into paddock.sandboxes (tenant_id, scope_id, worker_id, idle_seconds, state)
select tenant_id, id, pg_temp.id('here'), 600, 'live' from paddock.scopes;
insert into paddock.roles values (pg_temp.id('tenant'), 'runner', '{sandbox:*}', '{}'), (pg_temp.id('tenant'), 'barred', '{*}', '{sandbox:execute}');
insert into paddock.keys (tenant_id, hash, name, role, subject, scope_id, owner_id)
select pg_temp.id(case name when 'stranger' then name else 'tenant' end), name::bytea, name, role, subject, pg_temp.id(scope), pg_temp.id(owner)
from (select role, role, null, null, null from unnest(paddock.builtin_roles() || '{runner,barred,unknown}') as role
      union all
      values ('stranger', 'admin', null, null, null), ('ann', 'agent', 'ann', null, null), ('bob', 'agent', 'bob', null, null),
             ('bound viewer', 'viewer', 'ann', null, null), ('this scope', 'runner', null, 'scope', null), ('other scope', 'admin', null, 'other', null),
             ('subagent', 'agent', 'ann', 'scope', 'subagent'), ('retired', 'agent', null, 'scope', 'retired'))
    as k (name, role, subject, scope, owner);

create temporary table claims (name, params) as
select name, jsonb_build_object('paddock_owner', pg_temp.id(name), 'paddock_thread', name)
from unnest('{scope primary,subagent,borrower,retired,other primary,nobody}'::text[]) as name
union all
values ('none', '{}'::jsonb), ('no thread', jsonb_build_object('paddock_owner', pg_temp.id('subagent'))),
       ('no owner', '{"paddock_thread": "subagent"}'), ('the lock''s', '{"paddock_lock_operation": "move"}'),
       ('wrong thread', jsonb_build_object('paddock_owner', pg_temp.id('subagent'), 'paddock_thread', 'borrower')),
       ('shared', '{"scope": "shared"}');

create temporary table operations (name, request) as
select name, jsonb_build_object('resource', '/', 'route', jsonb_build_object(
    'operation', function, 'function', function, 'action', 'sandbox:execute', 'kind', 'scope', 'audit', true, 'gated', true, 'owned', true,
    'primary', false), 'body', jsonb_build_object('id', pg_temp.id('command'), 'command', 'true', 'interactive', true,
                                                  'timeout_seconds', 9999, 'max_output_bytes', 99)) || more
from (values ('file', 'sandbox_use', '{}'::jsonb), ('command', 'command_create', '{}'),
             ('file once', 'sandbox_use', '{"idempotency": {"hash": "01", "request_hash": "02"}}'),
             ('command once', 'command_create', '{"idempotency": {"hash": "01", "request_hash": "02"}}')) as o (name, function, more);

-- Those that bear on who may call meet every key with every claim. `is_warm` says whether the short way serves any of their calls.
create temporary table situations (name, on_access, is_warm, change) as values
    ('plain', true, true, 'select'),
    ('no subject', true, true, 'update scopes set subject = null'),
    ('isolation required', true, true, $$update tenants set isolation = 'required'$$),
    ('cutover', true, false, $$insert into locks (tenant_id, name, operation_id, expires_at)
                               select id, 'workspace-cutover', 'move', now() + '1 hour' from tenants$$),
    ('cutover ended', false, true, $$insert into locks (tenant_id, name, operation_id, expires_at) select id, 'workspace-cutover', 'move', now() from tenants$$),
    ('another lock', false, true, $$insert into locks (tenant_id, name, operation_id, expires_at) select id, 'other', 'move', now() + '1 hour' from tenants$$),
    ('no gate yet', false, false, 'delete from turns'),
    ('shared', false, true, $$update scopes set shared = true, subject = null where thread_id = 'scope'$$),
    ('shared, isolation required', false, false, $$update scopes set shared = true, subject = null where thread_id = 'scope';
                                                   update tenants set isolation = 'required'$$),
    ('subject is a viewer', false, false, $$update subjects set role = 'viewer'$$),
    ('subject is a runner', false, true, $$update subjects set role = 'runner'$$),
    ('offboarded', false, false, $$insert into offboardings select tenant_id, name, 0, 9999 from subjects$$),
    ('keys expired', false, false, 'update keys set expires_at = now()'),
    ('tenant deleted', false, false, 'update tenants set deleted_at = now()'),
    ('deleting', false, false, $$update scopes set state = 'deleting', deleted_at = now()$$),
    ('expired', false, false, 'update scopes set expires_at = now()'),
    ('expires later', false, true, $$update scopes set expires_at = now() + '1 hour'$$),
    ('paused', false, false, 'update scopes set paused = true'),
    ('no requests left', false, false, $$update tenants set quotas = quotas || '{"requests_per_second": 0}'$$),
    ('no commands left', false, true, $$update tenants set quotas = quotas || '{"max_running_commands": 0}'$$),
    ('stopping', false, false, $$update sandboxes set state = 'stopping'$$),
    ('asleep', false, false, $$update sandboxes set processes = 'asleep'$$),
    ('told to sleep', false, false, $$update sandboxes set sleep_order = 'idle'$$),
    ('lost processes', false, true, 'update sandboxes set lost_processes = true'),
    ('worker down', false, false, $$update workers set seen_at = now() - interval '1 hour' where name = 'here'$$),
    ('worker outdated', false, false, $$update workers set protocol_mismatch = 'too old'$$),
    ('memories elsewhere', false, false, $$update scopes set memories = true;
        insert into memories (tenant_id, id, subject, size_mb) select tenant_id, tenant_id, name, 1 from subjects;
        insert into disks (tenant_id, id, kind, worker_id, state, changed_at)
        select tenant_id, id, 'memories', pg_temp.id('there'), 'made', now() from memories$$),
    ('memories here', false, true, $$update scopes set memories = true;
        insert into memories (tenant_id, id, subject, size_mb) select tenant_id, tenant_id, name, 1 from subjects;
        insert into disks (tenant_id, id, kind, worker_id, state) select tenant_id, id, 'memories', pg_temp.id('here'), 'made' from memories$$),
    ('key used before', false, true, $$insert into idempotency (tenant_id, hash, request_hash) select id, '\x01', '\x03' from tenants$$),
    ('changed', false, false, 'update scopes set revision = revision + 1');

-- What a call answers and leaves. All of it is undone.
create function pg_temp.outcome(request jsonb, batched boolean) returns jsonb language plpgsql as $$
declare
    outcome jsonb;
begin
    if batched then
        outcome := (select reply from api.calls(jsonb_build_object('calls', jsonb_build_array(request)), null));
    else
        outcome := (api.call(request, null)).reply;
    end if;
    outcome := jsonb_build_object('reply', jsonb_strip_nulls(outcome #- '{more,sandbox}'), 'audit', array(select to_jsonb(a) - 'id' from paddock.audit a),
        'commands', array(select to_jsonb(m) - 'seq' from paddock.commands m), 'once', array(select i from paddock.idempotency i),
        'sandbox', (select jsonb_build_array(state, worker_id, generation, processes, sleep_order, lost_processes, admissions, used_at > now())
                    from paddock.sandboxes where scope_id = pg_temp.id('scope')));
    raise sqlstate 'UNDO0';
exception when sqlstate 'UNDO0' then
    return outcome;
end
$$;

create function pg_temp.general_calls() returns bigint language sql
return coalesce(pg_stat_get_xact_function_calls('paddock.call_run'::regproc), 0);

create function pg_temp.outcomes(batched boolean) returns table (situation text, call text, outcome jsonb, was_warm boolean)
language plpgsql set search_path = paddock, pg_temp as $$
declare
    it record;
    request jsonb;
    stamp text;
    before bigint;
begin
    for it in select * from situations loop
        situation := it.name;
        begin
            execute it.change;
            stamp := (select sandbox_stamp(t, jsonb_populate_record(s, '{"revision": 1}'), b)
                      from scopes s join tenants t on t.id = s.tenant_id join sandboxes b on b.scope_id = s.id where thread_id = 'scope');
            for call, request in
                select concat_ws(', ', o.name, 'key ' || k.name, 'claim ' || c.name), o.request || jsonb_build_object(
                    'key_hash', encode(k.hash, 'hex'), 'stamp', stamp, 'params', jsonb_build_object('scope', pg_temp.id('scope')) || c.params)
                from operations o, keys k, claims c
                where it.on_access and o.name in ('command', 'file') or k.name in ('admin', 'subagent') and c.name in ('none', 'subagent')
            loop
                before := pg_temp.general_calls();
                outcome := pg_temp.outcome(request, batched);
                was_warm := pg_temp.general_calls() = before and outcome #> '{reply,status}' is not null;
                return next;
            end loop;
            raise sqlstate 'UNDO1';
        exception when sqlstate 'UNDO1' then
        end;
    end loop;
end
$$;

-- Without these locks, a cutover or a deletion could pass a call that is being admitted.
create extension pgrowlocks;
savepoint unlocked;
select count(api.call(request || jsonb_build_object('key_hash', encode('admin', 'hex'), 'stamp', paddock.sandbox_stamp(t, s, b),
                                                    'params', jsonb_build_object('scope', s.id)), null)) as calls
from operations o, paddock.scopes s join paddock.tenants t on t.id = s.tenant_id join paddock.sandboxes b on b.scope_id = s.id
where o.name = 'file' and s.thread_id = 'scope' \gset
select pg_temp.general_calls() = 0 and (select count(*) from pgrowlocks('paddock.turns')) = 1
       and exists (select from pgrowlocks('paddock.scopes') where array_to_string(modes, ' ') ~ 'No Key Update') as holds_locks \gset
rollback to unlocked;
select ok(:'holds_locks', 'the short way holds a seat at the gate, and the scope');

create temporary table short as select * from pg_temp.outcomes(false);
create or replace function paddock.call_warm(c paddock.call, request jsonb) returns paddock.reply language sql return null::paddock.reply;
create temporary table general as select * from pg_temp.outcomes(true);

select is_empty($$ select situation, call, s.outcome, g.outcome from short s full join general g using (situation, call)
                   where s.outcome is distinct from g.outcome limit 1 $$, 'both ways answer alike, and leave the same rows');
select set_eq('select distinct situation from short where was_warm', 'select name from situations where is_warm', 'the short way is taken');
select is_empty($$ select situation, call from short
                   where situation in ('plain', 'no subject', 'isolation required') and call !~ '^file once|claim shared'
                     and was_warm <> (outcome #> '{reply,status}' is not null) $$, 'whatever the role, binding and owner');
select set_has($$ select outcome #>> '{reply,more,error,code}' from general $$,
               $$ select unnest('{unauthenticated,forbidden,not_found,stale_owner,invalid_request,scope_required,cutover_in_progress,
                                  scope_deleted,scope_paused,rate_limited,quota_exceeded,worker_unavailable,conflict}'::text[]) $$,
               'the calls meet every refusal');

-- In these batches each call leaves an audit row and an effect, takes 2 ms, and fails if its resource says so.
create or replace function paddock.call_warm(c paddock.call, request jsonb) returns paddock.reply language plpgsql as $$
begin
    perform paddock.call_audit(c, request, null, 'allow', ''), paddock.effect(request ->> 'resource'), pg_sleep(0.002);
    assert paddock.current_tenant() = c.tenant_id;
    return paddock.reply(200 / (request ->> 'resource' <> 'fails')::integer);
end
$$;

-- Each call is a key's name and a resource. Gives their effects.
create function pg_temp.batch(ms integer, variadic calls text[]) returns text[] language sql
return array(select trim(reply ->> 'effects') from api.calls(jsonb_build_object('ms', ms, 'calls', array(
    select request || jsonb_build_object('key_hash', encode(split_part(call, ' ', 1)::bytea, 'hex'), 'stamp', '',
                                         'resource', split_part(call, ' ', 2))
    from unnest(calls) as call, operations where name = 'file')), null));

select is(pg_temp.batch(600000, 'admin a', 'stranger b', 'agent fails', 'admin c'), '{a,b}',
          'a batch stops before a call that fails, and each call has its own effects');
select is(pg_temp.batch(1, 'agent d', 'admin e'), '{d}', 'it takes no new call when its time is up');
select results_eq($$ select t.name::text, key_name::text, resource::text from paddock.audit a join paddock.tenants t on t.id = tenant_id order by a.id $$,
                  $$ values ('tenant', 'admin', 'a'), ('stranger', 'stranger', 'b'), ('tenant', 'agent', 'd') $$,
                  'only the calls that were answered leave rows');

select * from finish();
rollback;
