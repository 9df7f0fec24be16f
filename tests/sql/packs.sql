-- Trimming a pack forgets exactly the blobs that no tree refers to, and forgets nothing if it runs out of time.
begin;
select no_plan();
set local paddock.effects = '';

insert into paddock.tenants (name) values ('tenant') returning id as tenant \gset
insert into paddock.usage (tenant_id, stored_bytes) values (:'tenant', 5);
insert into paddock.packs (tenant_id, stored, suspect) values (:'tenant', true, true) returning id as pack \gset
insert into paddock.blobs select :'tenant', :'pack', n, 1, sha256(int4send(n)) from generate_series(0, 4) as n;
insert into paddock.trees (tenant_id, id, root) select :'tenant', md5(n::text)::uuid, '' from generate_series(1, 4) as n;
insert into paddock.blob_refs select :'tenant', md5(n::text)::uuid, :'pack', starts::integer[]
from (values (1, '{0,1}'), (2, '{0,1}'), (3, '{1,3}'), (4, '{0,1}')) as refs (n, starts);

create function pg_temp.state() returns text language sql
return (select format('%s %s %s', array(select start from paddock.blobs order by start), suspect, stored_bytes) from paddock.packs, paddock.usage);

select count(paddock.pack_trim(p, '-infinity')) as tried from paddock.packs p \gset
select is(pg_temp.state(), '{0,1,2,3,4} t 5', 'a trim that runs out of time changes nothing, and is tried again');
select reply as tried from api.sweep_packs('{}', null) \gset
select is(pg_temp.state(), '{0,1,3} f 3', 'one that has time keeps what any tree refers to');

select * from finish();
rollback;
