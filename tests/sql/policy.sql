-- What rules allow, and what counts as widening them.
begin;
select no_plan();

select is(paddock.judge(jsonb_build_object('mode', 'allowlist', 'approval', 'prompt', 'grants', '[{"host": "granted.test", "port": 443}]'::jsonb,
              'allow', '["a.test", "*.b.test", "c.test:22", "granted.b.test"]'::jsonb, 'deny', '["x.b.test", "a.test:80"]'::jsonb), host, port),
          verdict, format('%s:%s is %s', host, port, coalesce(verdict, 'asked about')))
from (values ('a.test', 443, 'allowed'), ('a.test', 80, 'denied_by_rule'), ('a.test', 22, null), ('aa.test', 443, null),
             ('b.test', 443, null), ('1.2.b.test', 80, 'allowed'), ('xb.test', 443, null), ('x.b.test', 8080, 'denied_by_rule'),
             ('c.test', 22, 'allowed'), ('c.test', 443, null), ('granted.test', 443, 'allowed'), ('granted.test', 80, null)
) as cases (host, port, verdict);

select is(paddock.widening(old, old || change) is not null, wider, format('%s %s', change, case when wider then 'widens' else 'does not' end))
from (select '{"mode": "allowlist", "allow": ["*.a.test", "b.test:443"], "deny": ["x.a.test"], "approval": "deny", "temporary_seconds": 300}'::jsonb as old) as base,
     (values ('{"mode": "none"}'::jsonb, false), ('{"mode": "open"}', true), ('{"allow": ["*.b.a.test", "c.a.test:80"]}', false),
             ('{"allow": ["a.test"]}', true), ('{"allow": ["*.test"]}', true), ('{"allow": ["b.test"]}', true),
             ('{"deny": ["*.a.test"]}', false), ('{"deny": ["x.a.test:443"]}', true), ('{"approval": "prompt"}', true),
             ('{"temporary_seconds": 30}', false), ('{"temporary_seconds": 1000}', true), ('{"hold_seconds": 600}', false)
) as cases (change, wider);

select * from finish();
rollback;
