-- What the tables gain after the first release. This file is edited in place until a release includes it.

-- pg_restore gives an object to its owner before it restores any grant, and without a superuser that works only in a
-- schema that the owner has. So paddock_tenant's one function gets a schema of its own.
create schema as_tenant authorization paddock_tenant;
comment on schema as_tenant is 'Where a call comes under row security. Private.';
grant usage, create on schema as_tenant to paddock_owner;

-- With nothing left to the administrator, one of another name can restore a backup.
do $$
begin
    if has_schema_privilege('public', 'create with grant option') then
        grant create on schema public to paddock_owner;
        alter table public.paddock_migrations owner to paddock_owner;
        revoke create on schema public from paddock_owner;
    end if;
end
$$;

set local role paddock_owner;

-- The roles' names can change, and this is not installed again when they do. So it finds each role by its schema.
create or replace procedure paddock.isolate(relation regclass, rights text default 'select, insert, update, delete',
                                            tenant_column name default 'tenant_id')
language plpgsql as $$
declare
    owner regrole := (select nspowner from pg_namespace where nspname = 'paddock');
    tenant regrole := (select nspowner from pg_namespace where nspname = 'as_tenant');
begin
    execute format('alter table %s enable row level security, force row level security', relation);
    execute format('create policy owner on %s to %s using (true)', relation, owner);
    execute format('create policy tenant on %s to %s using (%I = paddock.current_tenant())', relation, tenant, tenant_column);
    execute format('grant %s on %s to %s', rights, relation, tenant);
end
$$;

-- Without a superuser, pg_dump reads the tables through their policies, and it refuses to expand a view there. So each
-- dashboard policy holds its own query for the range of tenants that the login may see. With a range, one index serves
-- both a tenant's login and the operator's. Any other login gets no row, but for the administrator.
create policy dashboard on paddock.dashboard_logins for select to paddock_reporting using (login = session_user);
grant select on paddock.dashboard_logins to paddock_reporting;
do $$
declare
    allowed text := $query$ (
        select tenant_id from paddock.dashboard_logins where login = session_user
        union all select null from pg_namespace where nspname = 'paddock' and pg_has_role(session_user, nspowner, 'member')
        limit 1) as allowed $query$;
    relation text;
begin
    foreach relation in array array['tenants', 'scopes', 'sandboxes', 'leases', 'commands', 'approvals', 'grants',
                                    'egress', 'audit', 'locks'] loop
        execute format($policy$ alter policy dashboard on paddock.%I using (%I
                between (select coalesce(tenant_id, '00000000-0000-0000-0000-000000000000') from %3$s)
                    and (select coalesce(tenant_id, 'ffffffff-ffff-ffff-ffff-ffffffffffff') from %3$s)) $policy$,
            relation, case relation when 'tenants' then 'id' else 'tenant_id' end, allowed);
    end loop;
    execute format($policy$ alter policy dashboard on paddock.workers using (
        (select tenant_id is null from %s) or exists (select from paddock.sandboxes where worker_id = workers.id)) $policy$,
        allowed);
end
$$;
drop view paddock.dashboard_range;

-- The digest of the server/sql/ that is installed. A server refuses a database whose digest is not its own.
alter table paddock.installation add column routines text;

-- While it has a row, a backup is being taken, and nothing is erased from the store.
create table paddock.backup_holds (
    id uuid primary key default gen_random_uuid(),
    began_at timestamptz not null default now(),
    expires_at timestamptz not null
);

-- The version of the protocol that a worker spoke at its last sync. If the server spoke another, protocol_mismatch says
-- so in words, and the worker is given no work.
alter table paddock.workers add column protocol integer, add column protocol_mismatch text;

-- An approval that has ended keeps the temporary_seconds that it had then; a pending one shows its scope's. For the
-- released rows, the grant or the last event has the value, and failing those the scope is the best guess.
alter table paddock.approvals add column temporary_seconds integer;
update paddock.approvals a
set temporary_seconds = coalesce(extract(epoch from g.expires_at - g.created_at), (e.data -> 'temporary_seconds')::integer,
                                 (s.network -> 'temporary_seconds')::integer)
from paddock.approvals p
    join paddock.scopes s on s.tenant_id = p.tenant_id and s.id = p.scope_id
    left join paddock.grants g on g.tenant_id = p.tenant_id and g.approval_id = p.id
    left join paddock.events e on e.type in ('approval.decided', 'approval.expired', 'approval.stale') and e.data ->> 'id' = p.id::text
where a.tenant_id = p.tenant_id and a.id = p.id and p.state <> 'pending';

-- `waiting` has the commands whose connections are held, oldest first, with a null for an unknown one. Once `held_until`
-- has passed, they are those that were held last. `by_rule` says that a change of rules settled it, and no person.
alter table paddock.approvals add column waiting uuid[] not null default '{}', add column decided_role text,
    add column by_rule boolean not null default false;
update paddock.approvals a set decided_role = k.role from paddock.keys k where k.tenant_id = a.tenant_id and k.id = a.decided_key_id;
create index on paddock.approvals (tenant_id, decided_at, seq) where decided_at is not null;

-- An image has no digest until its tag has been looked up. When a newer one of its name is ready it is replaced, and stays
-- for the scopes that have it. If the tag gave the digest that the name had already, the row is removed, and its id stands
-- for `same_as`.
alter table paddock.images alter digest drop not null, add check (digest is not null or state <> 'ready'),
    add column warnings text[] not null default '{}', add column replaced_at timestamptz, add column same_as uuid;
drop index paddock.images_name_idx;
create unique index on paddock.images (name, state) where state <> 'failed' and removed_at is null and replaced_at is null;

-- What a tenant's new scopes start with. It is apart from the tenant's row, which every call reads.
create table paddock.tenant_defaults (
    tenant_id uuid primary key references paddock.tenants on delete cascade,
    limits jsonb not null default '{}',
    env jsonb not null default '{}', -- sealed, as a scope's is
    idle_seconds integer,
    ttl_seconds integer
);
call paddock.isolate('paddock.tenant_defaults', 'select, insert, update');

-- Rows that exist to be locked; see paddock.take_turn.
create table paddock.turns (
    tenant_id uuid, -- or a worker's id, or all zeros for the installation
    kind text,
    seat integer,
    primary key (tenant_id, kind, seat)
);
call paddock.isolate('paddock.turns', 'select, insert, update');

-- The feed; server/sql/events.sql explains it. A released event's batch is its transaction's number, which is what
-- the release's cursors hold.
create table paddock.new_events (
    tenant_id uuid,
    xid xid8 not null default pg_current_xact_id(),
    id bigint generated always as identity,
    type text not null,
    scope_id uuid,
    subject text,
    data jsonb not null,
    topic text,
    created_at timestamptz not null default now(),
    primary key (tenant_id, id)
);
call paddock.isolate('paddock.new_events');

drop index paddock.events_tenant_id_scope_id_xid_id_idx, paddock.events_tenant_id_subject_xid_id_idx;
alter table paddock.events drop constraint events_pkey, alter id drop identity, alter xid drop default,
    add column batch bigint, add column previous_batch bigint;
alter table paddock.events alter batch type bigint using xid::text::bigint;
alter table paddock.events add primary key (tenant_id, batch, id);
create index on paddock.events (tenant_id, scope_id, batch, id) where scope_id is not null;
create index on paddock.events (tenant_id, subject, batch, id) where subject is not null;

create table paddock.feeds (
    tenant_id uuid primary key references paddock.tenants on delete cascade,
    last_batch bigint not null default 0
);
call paddock.isolate('paddock.feeds', 'select, update');
insert into paddock.feeds select id, pg_snapshot_xmax(pg_current_snapshot())::text::bigint from paddock.tenants;

-- The batch and the id of the last event that was pruned.
alter table paddock.usage alter events_pruned drop default, alter events_pruned type bigint using events_pruned::text::bigint,
    alter events_pruned set default 0, add column events_pruned_id bigint not null default 0;

-- Subjects that were offboarded, and whose keys, scopes or snapshots are not all removed yet. The numbers are `seq`s.
-- What has a higher one than `last_key` or `last_scope` belongs to a later subject of the same name.
create table paddock.offboardings (
    tenant_id uuid,
    subject text,
    last_key bigint not null,
    last_scope bigint not null,
    reached_scope bigint not null default 0, -- those up to here are deleted
    tended_at timestamptz not null default now(),
    primary key (tenant_id, subject)
);
call paddock.isolate('paddock.offboardings');

-- Scopes that were made before there was sudo keep it off.
alter table paddock.scopes add column sudo boolean not null default false, add check (not sudo or profile = 'standard');

-- What the end of its time to live does to a scope, and whether using it ends a pause.
alter table paddock.scopes add column on_expiry text not null default 'delete' check (on_expiry in ('delete', 'pause', 'freeze')),
    add column auto_resume boolean not null default false;

-- The one folder in a skill's tar that holds the skill, if it was packed so. Those stored earlier keep their paths.
alter table paddock.skills add column folder text;
-- What a skill takes of a worker's disk. It is null until a server has measured it (api.skill_survey). If the tar turns
-- out not to unpack, it is 0, `error` says why, and no sandbox is given the skill.
alter table paddock.skills add column unpacked_size bigint check (unpacked_size >= 0), add column error text;
create index on paddock.skills (seq) where unpacked_size is null;
-- What calls leave running; server/sql/sleep.sql explains these.
create domain paddock.processes_state as text check (value in ('none', 'quiet', 'working', 'asleep'));
create domain paddock.sleep_order as text check (value in ('idle', 'pause', 'wake'));
alter table paddock.sandboxes
    add column processes paddock.processes_state not null default 'none',
    add column worked_at timestamptz, -- when they last stopped working
    add column sleep_order paddock.sleep_order,
    add column ordered_at timestamptz,
    add column lost_processes boolean not null default false; -- and no command has told of that yet
-- With these, a sync and a sweep read only the sandboxes that need something. None has a column that each admission changes.
-- `idle_check_at` is when the sweep next looks at one that is awake, and never later than the end of its idle time.
alter table paddock.sandboxes add column idle_check_at timestamptz not null default '-infinity';
create index on paddock.sandboxes (idle_check_at) where idle_check_at is not null and state = 'live' and sleep_order is null;
create index on paddock.sandboxes (ordered_at) where ordered_at is not null and state = 'live' and sleep_order is not null;
create index on paddock.sandboxes (worker_id, tenant_id, (applied_policy - policy_revision))
    where worker_id is not null and applied_policy is not null and state in ('live', 'stopping');
create index on paddock.sandboxes (worker_id)
    where worker_id is not null and state in ('live', 'stopping')
      and (busy or stale_generation > stopped_generation or sleep_order is not null and processes <> 'asleep');
alter table paddock.commands add column restarted boolean not null default false;

-- What a worker had at its last sync: the most memory that one sandbox could have there, and what was free.
alter table paddock.workers add column most_memory_mb bigint, add column free_memory_mb bigint, add column free_disk_mb bigint;

-- When a sync last had no room for all of its policies.
alter table paddock.workers add column policies_cut_at timestamptz;

-- Lets a host make itself a worker.
create table paddock.enrolment_tokens (
    id uuid primary key default gen_random_uuid(),
    seq bigint generated always as identity unique,
    name text not null,
    hash bytea not null unique,
    expires_at timestamptz,
    created_at timestamptz not null default now()
);
alter table paddock.enrolment_tokens enable row level security, force row level security;
create policy owner on paddock.enrolment_tokens to paddock_owner using (true);
-- Only a login that sees every tenant, or the administrator.
create policy dashboard on paddock.enrolment_tokens for select to paddock_reporting using ((
    select tenant_id is null from paddock.dashboard_logins where login = session_user
    union all select true from pg_namespace where nspname = 'paddock' and pg_has_role(session_user, nspowner, 'member')
    limit 1));
grant select (id, name, expires_at, created_at) on paddock.enrolment_tokens to paddock_reporting;
alter table paddock.workers
    -- Names its key without giving it away. The token with which servers call the worker is derived from this.
    add column key_id uuid generated always as (encode(substring(sha256(coalesce(key_hash, '')) for 16), 'hex')::uuid) stored,
    add column enrolment_token_id uuid, -- kept when the token is deleted, to find the workers that a leaked one made
    add column certificate_sha256 text check (certificate_sha256 ~ '^[0-9a-f]{64}$'), -- of one that it made for itself
    add column leaving boolean not null default false; -- from when it begins to save its scopes and stop, until it starts again

-- When it was heard again after a silence.
alter table paddock.workers add column back_at timestamptz;
alter table paddock.tenants add column auto_recover_seconds integer;
grant update (auto_recover_seconds) on paddock.tenants to paddock_tenant;

-- What a job stores has all that was written before then.
alter table paddock.packs add column abandoned_at timestamptz; -- when its job gave it up, before the worker had stored it
alter table paddock.snapshot_jobs add column began_at timestamptz not null default now();
alter table paddock.snapshots add column began_at timestamptz;

-- Where the files of a scope, or of a subject's memories, are. server/sql/disks.sql explains it.
alter domain paddock.disk_state drop constraint disk_state_check;
alter domain paddock.disk_state add check (value in ('none', 'made', 'missing', 'stored'));
create table paddock.disks (
    tenant_id uuid,
    id uuid unique, -- the scope's, or the memories'
    kind text not null check (kind in ('disks', 'memories')), -- its folder on a worker
    subject text,
    worker_id uuid references paddock.workers,
    state paddock.disk_state not null default 'none',
    revision bigint not null default 0, -- rises when it is opened for writing, when a save begins, and when it leaves a worker
    stamp bigint not null default 0, -- the revision of its last save or fetch; see worker/disks/stamp.h
    checkpoint_id uuid, -- what it was last saved as, or put back to
    changed_at timestamptz, -- since when it may differ from that; null if it does not
    due_at timestamptz not null default now(), -- when its worker is next reminded to save it
    saved_at timestamptz not null default now(), -- when its last save ended
    used_at timestamptz not null default now(),
    save_error jsonb, -- {code, detail, since}
    unavailable_at timestamptz, -- when it was announced that its changes are out of reach
    primary key (tenant_id, id),
    check (changed_at is null or state in ('made', 'missing'))
);
create index on paddock.disks (worker_id, due_at) where worker_id is not null and changed_at is not null;
create index on paddock.disks (worker_id, used_at) where worker_id is not null and changed_at is null and state <> 'stored';
create index on paddock.disks (unavailable_at) where unavailable_at is not null;
create index on paddock.disks (worker_id) where worker_id is not null and state = 'missing';
create index on paddock.disks (tenant_id) where save_error is not null;
call paddock.isolate('paddock.disks');

create table paddock.checkpoints (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    seq bigint generated always as identity,
    disk_id uuid not null,
    automatic boolean not null,
    ordered_at timestamptz not null default now(),
    job_id uuid, -- the save that will fill an order
    error jsonb, -- why it did not
    taken_at timestamptz, -- null while it is only an order
    tree_id uuid, -- null for a blank disk
    base_tree uuid, -- what that lies over
    without_workspace boolean not null default false, -- the base is a later snapshot, which takes the workspace's place
    config jsonb not null default '{}', -- {image, from_snapshot}
    size_bytes bigint not null default 0,
    primary key (tenant_id, id),
    foreign key (tenant_id, disk_id) references paddock.disks
);
create index on paddock.checkpoints (tenant_id, disk_id, seq) where disk_id is not null;
create index on paddock.checkpoints (ordered_at) where taken_at is null;
call paddock.isolate('paddock.checkpoints');

do $$
declare
    rule text := (select pg_get_expr(polqual, polrelid) from pg_policy
                  where polrelid = 'paddock.sandboxes'::regclass and polname = 'dashboard');
begin
    execute format('create policy dashboard on paddock.disks for select to paddock_reporting using (%s)', rule);
    execute format('create policy dashboard on paddock.checkpoints for select to paddock_reporting using (%s)', rule);
end
$$;
grant select on paddock.disks, paddock.checkpoints to paddock_reporting;

-- None of the released disks has been saved. Tenants take turns at that. Memories that were placed were also made, unless
-- no sandbox has started with them there.
insert into paddock.disks (tenant_id, id, kind, subject, worker_id, state, changed_at, due_at)
select tenant_id, id, kind, subject, worker_id, state, case when state <> 'none' then made_at end,
       now() - interval '1 day' + row_number() over (partition by tenant_id order by used_at desc) * interval '1 millisecond'
from (select s.tenant_id, s.id, 'disks' as kind, s.subject, b.worker_id, b.disk::text as state, s.created_at as made_at, b.used_at
      from paddock.sandboxes b join paddock.scopes s on s.tenant_id = b.tenant_id and s.id = b.scope_id where s.deleted_at is null
      union all
      select m.tenant_id, m.id, 'memories', m.subject, m.worker_id, case when coalesce(made, true) then 'made' else 'none' end,
             coalesce((select created_at from paddock.subjects where tenant_id = m.tenant_id and name = m.subject), now()), now()
      from paddock.memories m,
          lateral (select bool_or(b.disk <> 'none' and b.worker_id = m.worker_id) as made
                   from paddock.scopes s join paddock.sandboxes b on b.scope_id = s.id
                   where s.tenant_id = m.tenant_id and s.subject = m.subject and s.memories) as scopes
      where m.worker_id is not null and m.subject is not null) as released;

-- A move that is under way is given up, and a drain starts it again as a save.
insert into paddock.leftovers (worker_id, disk_id, kind, generation)
select target_id, disk_id, kind, 0 from paddock.moves
union all
select worker_id, id, 'memories', 0 from paddock.memories where subject is null and worker_id is not null
on conflict do nothing;
drop table paddock.moves;
delete from paddock.memories where subject is null;
alter table paddock.memories drop column worker_id, drop column moving, alter subject set not null;
-- Without `has_disk`, a sandbox may be a blank of the pool.
alter table paddock.sandboxes add column has_disk boolean not null default false;
update paddock.sandboxes set has_disk = disk <> 'none';
alter table paddock.sandboxes drop column disk, drop column moving, drop column must_move;

-- What a repeat under an Idempotency-Key needs where the first call made no resource; see server/sql/idempotency.sql.
alter table paddock.idempotency
    add column scope_id uuid, -- the row is erased with that scope
    add column answer jsonb, -- {body, more}
    add column content_hash bytea, -- keyed, over a streamed body
    add column attempts integer not null default 0, -- those in a sandbox that may have acted
    add column guest uuid, -- the run of the guest program that was told to act
    add column sent_at timestamptz; -- since when a guest or a job may have acted
create index on paddock.idempotency (tenant_id, scope_id, resource_id) where scope_id is not null;

-- tended_at is when a server last said that it was still handing the command to its worker; it is null if that was quick.
-- postponed_seconds is the time that its timeout does not count: it waited for its sandbox, or was frozen.
alter table paddock.commands add column tended_at timestamptz, add column postponed_seconds double precision not null default 0;
-- The limits that its worker saw it run into, or null; see paddock.limits_hit.
alter table paddock.commands add column limits_hit text[];

-- server/sql/cancellations.sql explains these.
create table paddock.cancellations (
    tenant_id uuid,
    name text,
    created_at timestamptz not null default now(),
    primary key (tenant_id, name)
);
create index on paddock.cancellations (created_at) where created_at is not null;
call paddock.isolate('paddock.cancellations', 'select');

-- Services; server/sql/services.sql explains them. `spec` is what was asked for, but for the variables, which are sealed in `env`.
create table paddock.services (
    tenant_id uuid,
    scope_id uuid,
    name text,
    seq bigint generated always as identity,
    spec jsonb not null,
    shown text not null, -- its command, with passwords in URLs masked
    env jsonb not null,
    owner_id uuid not null, -- its runs are recorded as this owner's and this key's
    key_id uuid not null,
    interactive boolean not null,
    command_id uuid, -- its latest run
    ready boolean not null default false,
    restarts integer not null default 0,
    failures integer not null default 0, -- in a row
    due_at timestamptz default now(),
    created_at timestamptz not null default now(),
    primary key (tenant_id, scope_id, name)
);
create index on paddock.services (due_at) where due_at is not null;
call paddock.isolate('paddock.services');
alter table paddock.scopes add column has_services boolean not null default false;
alter table paddock.commands add column service text;

-- The code interpreter; server/sql/code.sql explains it.
create table paddock.contexts (
    tenant_id uuid,
    scope_id uuid,
    name text,
    seq bigint generated always as identity,
    language text not null,
    cwd text not null,
    user_name text,
    has_state boolean not null default false,
    created_at timestamptz not null default clock_timestamp(),
    restarted_at timestamptz,
    primary key (tenant_id, scope_id, name)
);
call paddock.isolate('paddock.contexts');
alter table paddock.commands add column context text, add column language text, add column execution_count integer;
alter domain paddock.output_kind drop constraint output_kind_check;
alter domain paddock.output_kind add check (value in ('stdout', 'stderr', 'approval', 'result')) not valid; -- it only widens

-- Templates; server/sql/templates.sql explains them.
insert into paddock.actions (name, roles) values ('template:write', '{platform}');
update paddock.actions set implied_by = implied_by || '{template:write}' where name = 'scope:read';
create table paddock.templates (
    tenant_id uuid,
    id uuid unique default gen_random_uuid(),
    seq bigint generated always as identity,
    subject text not null, -- empty: the tenant's
    name text not null,
    version integer, -- null while it is only an order
    scope_id uuid not null, -- what it was made from, which it outlives
    image_id uuid not null references paddock.images,
    profile text not null,
    sudo boolean not null,
    limits jsonb not null,
    network jsonb not null,
    may_widen boolean not null, -- its maker had scope:widen
    private boolean not null default false, -- only for keys that may see its scope
    expires_at timestamptz,
    awaited_until timestamptz, -- it does not expire before the call that ordered it has seen it, or this time has come
    env jsonb not null, -- sealed, as a scope's is
    tree_id uuid, -- null if it has no files
    size_bytes bigint not null default 0,
    entries integer not null default 0,
    wanted_at timestamptz, -- when it was last made or used, if workers are to fetch it ahead
    checkpoint_id uuid, -- these four are an order's
    worker_id uuid references paddock.workers,
    job_id uuid,
    error jsonb,
    created_at timestamptz not null default now(),
    primary key (tenant_id, id),
    check ((version is null) = (checkpoint_id is not null)),
    check (version is null or error is null)
);
create unique index on paddock.templates (tenant_id, subject, name, version) where subject is not null;
create index on paddock.templates (tenant_id, seq) where seq is not null;
create index on paddock.templates (tenant_id, seq) where private;
create index on paddock.templates (tenant_id, scope_id, seq) where scope_id is not null;
create index on paddock.templates (created_at) where version is null;
create index on paddock.templates (wanted_at) where wanted_at is not null;
create index on paddock.templates (tree_id) where tree_id is not null;
create index on paddock.templates (expires_at) where expires_at is not null;
call paddock.isolate('paddock.templates');
create table paddock.template_services (
    tenant_id uuid,
    template_id uuid,
    name text,
    seq bigint not null,
    spec jsonb not null,
    shown text not null,
    env jsonb not null,
    interactive boolean not null,
    primary key (tenant_id, template_id, name),
    foreign key (tenant_id, template_id) references paddock.templates on delete cascade
);
call paddock.isolate('paddock.template_services');
create table paddock.template_names (
    tenant_id uuid,
    subject text,
    name text,
    last_version integer not null,
    primary key (tenant_id, subject, name)
);
call paddock.isolate('paddock.template_names');
do $$
begin
    execute format('create policy dashboard on paddock.templates for select to paddock_reporting using (%s)',
        (select pg_get_expr(polqual, polrelid) from pg_policy where polrelid = 'paddock.sandboxes'::regclass and polname = 'dashboard'));
end
$$;
grant select on paddock.templates to paddock_reporting;
-- A scope's root and /tmp lie over `template_tree`. So does its workspace, unless `base_tree` is a snapshot's.
alter table paddock.scopes add column template jsonb, add column template_tree uuid;
create index on paddock.scopes (template_tree) where template_tree <> base_tree and state <> 'deleted';
-- The trees that it had unpacked when it last asked for templates to fetch.
alter table paddock.workers add column bases uuid[] not null default '{}';

-- Stored output counts against quotas; server/sql/output.sql explains it. A tenant's total is the sum of its counters,
-- of which it has as many as transactions have counted at once.
create table paddock.output_counters (
    tenant_id uuid,
    id bigint generated always as identity,
    bytes bigint not null, -- one counter alone may be negative
    recent double precision not null default 0,
    counted_at timestamptz not null default now(),
    primary key (tenant_id, id)
) with (fillfactor = 20);
call paddock.isolate('paddock.output_counters', 'select, insert, update');

-- `stored_output` is what a command's events count for, and `holds_output` says that it has finished and still has some.
-- No index uses a column that changes with each event, so storing one adds no entry to this table's indexes.
drop index paddock.commands_finished_at_idx;
alter table paddock.commands add column stored_output bigint not null default 0, add column holds_output boolean not null default false;
update paddock.commands m set stored_output = e.cost, holds_output = m.finished_at is not null
from (select tenant_id, command_id, sum(length(data) + 160) as cost from paddock.command_events group by 1, 2) as e
where m.tenant_id = e.tenant_id and m.id = e.command_id;
create index on paddock.commands (tenant_id, finished_at) where holds_output;
insert into paddock.output_counters (tenant_id, bytes)
select tenant_id, sum(stored_output) from paddock.commands where holds_output or state = 'running' group by tenant_id;

-- Whether its events have the empty one that marks where the output passed its cap.
alter table paddock.commands add column output_capped boolean not null default false;
create index on paddock.commands (tenant_id, seq) where exit_code <> 0;

-- Writing output costs more than compressing it with LZ4 does. PostgreSQL's other method is too slow.
do $$
begin
    alter table paddock.command_events alter data set compression lz4, alter data set storage extended;
exception when feature_not_supported then
    null;
end
$$;

-- Pruned output is vacuumed at the next round, and at full speed, however large the table is.
alter table paddock.command_events set (
    autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0,
    toast.autovacuum_vacuum_scale_factor = 0, toast.autovacuum_vacuum_threshold = 8000, toast.autovacuum_vacuum_cost_delay = 0);

alter table paddock.tenants alter quotas set default '{"max_scopes": null, "max_running_sandboxes": null,
    "max_running_commands": null, "max_command_seconds": 3600, "requests_per_second": null, "max_cpus": 16,
    "max_memory_mb": 65536, "max_pids": 8192, "max_disk_mb": 262144, "max_stored_bytes": null,
    "max_output_stored_bytes": 2147483648, "max_network_record_bytes": 17179869184, "memories_mb": 256}';
-- An upgrade must prune nothing, so a quota that the output would pass is raised until it fits.
update paddock.tenants t
set quotas = t.quotas || jsonb_build_object('max_output_stored_bytes', greatest(2147483648, o.bytes))
    || case when o.bytes > greatest((t.quotas ->> 'max_stored_bytes')::numeric - u.stored_bytes, 1024 * 1024)
                 and t.quotas ->> 'max_stored_bytes' is not null
            then jsonb_build_object('max_stored_bytes', u.stored_bytes + o.bytes) else '{}' end
from paddock.tenants each_one left join paddock.usage u on u.tenant_id = each_one.id
    left join paddock.output_counters o on o.tenant_id = each_one.id
where t.id = each_one.id;

-- Credentials that the proxy adds to requests. A scope's `secrets` are names.
create table paddock.secrets (
    tenant_id uuid,
    subject text, -- empty: the tenant's
    name text,
    seq bigint generated always as identity,
    sealed text not null, -- the value, which opens only for this tenant, subject and name
    hosts text[] not null,
    header text not null,
    format text,
    basic_user text,
    env text,
    metadata jsonb not null default '{}',
    version bigint not null default 1,
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    last_used_at timestamptz,
    primary key (tenant_id, subject, name),
    check ((format is null) <> (basic_user is null))
);
create index on paddock.secrets (tenant_id, seq) where seq is not null;
call paddock.isolate('paddock.secrets');
alter table paddock.scopes add column secrets text[] not null default '{}',
    add column headers jsonb not null default '[]'; -- see server/sql/headers.sql
insert into paddock.actions (name, roles, implied_by) values
    ('secret:read', '{platform,viewer}', '{secret:write,secret:use}'),
    ('secret:write', '{platform}', '{}'),
    ('secret:use', '{platform}', '{}');

-- An approval or a grant with a method and a path is for those requests alone. A grant that is `once` ends at its first use.
alter table paddock.approvals add column method text, add column path text, add column secrets text[] not null default '{}',
    add check ((method is null) = (path is null)), drop constraint approvals_decision_check,
    add constraint approvals_decision_check
        check (decision in ('deny', 'allow_temporary', 'allow_sandbox') or decision = 'allow_once' and method is not null);
drop index paddock.approvals_tenant_id_scope_id_host_port_idx;
create unique index approvals_pending on paddock.approvals (tenant_id, scope_id, host, port, (case when method is null then 0 else seq end))
    where state = 'pending';
alter table paddock.grants add column method text, add column path text, add column once boolean not null default false,
    drop constraint grants_end_reason_check,
    add constraint grants_end_reason_check check (end_reason in ('expired', 'revoked', 'scope_deleted', 'used'));

-- Previews and file links; server/sql/shares.sql explains them.
create table paddock.shares (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    seq bigint generated always as identity,
    kind text not null check (kind in ('preview', 'link')),
    scope_id uuid not null,
    subject text,
    key_id uuid not null, -- it acts as this key, and as this owner if its maker named one
    owner_id uuid,
    port integer,
    public boolean,
    path text,
    method text check (method in ('GET', 'PUT')),
    max_bytes bigint,
    expires_at timestamptz not null,
    created_at timestamptz not null default now(),
    primary key (tenant_id, id),
    check (case kind when 'preview' then num_nulls(port, public) = 0
                     else num_nulls(path, method) = 0 and (max_bytes is null) = (method = 'GET') end)
);
create unique index on paddock.shares (id) where id is not null;
create index on paddock.shares (tenant_id, scope_id, seq) where scope_id is not null;
create index on paddock.shares (tenant_id, key_id) where key_id is not null;
create index on paddock.shares (expires_at) where expires_at is not null;
call paddock.isolate('paddock.shares');
insert into paddock.actions (name, roles) values ('share:write', '{platform}');

-- The access tokens of E2B's sandboxes, with which their clients sign URLs.
create table paddock.e2b_access (
    tenant_id uuid,
    scope_id uuid,
    key_id uuid,
    seq bigint generated always as identity,
    owner_id uuid not null,
    sealed text not null,
    public boolean not null, -- the ports answer with no token, as this key, if the tenant has public_ports
    host_mask text,
    primary key (tenant_id, scope_id, key_id)
);
create index on paddock.e2b_access (scope_id) where scope_id is not null;
create index on paddock.e2b_access (seq) where seq is not null;
call paddock.isolate('paddock.e2b_access');
alter table paddock.tenants add column public_ports boolean not null default false;
grant update (public_ports) on paddock.tenants to paddock_tenant;

create table paddock.requests (
    tenant_id uuid,
    connection_id uuid, -- its row of `egress`
    number bigint,
    started_at timestamptz not null,
    scope_id uuid not null,
    command_id uuid,
    approval_id uuid,
    port integer not null,
    status integer,
    allowed boolean not null,
    subject text,
    host text not null,
    method text not null,
    path text not null,
    reason text not null,
    secrets text, -- names, with commas between them
    primary key (tenant_id, connection_id, number)
);
create index on paddock.requests (tenant_id, scope_id) where scope_id is not null;
create index on paddock.requests (started_at);
call paddock.isolate('paddock.requests', 'select');

do $$
declare
    rule text := (select pg_get_expr(polqual, polrelid) from pg_policy
                  where polrelid = 'paddock.egress'::regclass and polname = 'dashboard');
begin
    execute format('create policy dashboard on paddock.secrets for select to paddock_reporting using (%s)', rule);
    execute format('create policy dashboard on paddock.shares for select to paddock_reporting using (%s)', rule);
    execute format('create policy dashboard on paddock.requests for select to paddock_reporting using (%s)', rule);
end
$$;
grant select on paddock.requests, paddock.shares to paddock_reporting;
grant select (tenant_id, subject, name, hosts, header, created_at, updated_at, last_used_at) on paddock.secrets to paddock_reporting;

-- What the proxy refused a command or still held, as its record shows it.
alter table paddock.commands add column refusals jsonb not null default '[]';

-- A disk counts as stored by what its checkpoints take, and no longer by its full size.
update paddock.usage u set stored_bytes = greatest(0, stored_bytes - 1048576 * (
    coalesce((select sum((limits -> 'disk_mb')::bigint) from paddock.scopes where tenant_id = u.tenant_id and deleted_at is null), 0)
    + coalesce((select sum(size_mb) from paddock.memories where tenant_id = u.tenant_id), 0)));

-- While a connection is open, its `ended_at` is when its worker last said so.
alter table paddock.egress add column open boolean not null default false;
create index on paddock.egress (ended_at) where open;

-- The network's rows count against a quota; server/sql/network_records.sql explains it. A tenant's total is the sum of its counters.
create table paddock.record_counters (
    tenant_id uuid,
    id bigint generated always as identity,
    bytes bigint not null, -- one counter alone may be negative
    primary key (tenant_id, id)
) with (fillfactor = 20);
call paddock.isolate('paddock.record_counters', 'select, insert, update');
insert into paddock.record_counters (tenant_id, bytes)
select tenant_id, sum(400 + octet_length(host) + coalesce(octet_length(subject), 0)) from paddock.egress group by tenant_id;
-- What an approval counts for. One that counts for nothing is kept for ever.
alter table paddock.approvals add column charged integer not null default 0;
create index on paddock.approvals (created_at) where charged > 0;
alter table paddock.tenants add column records_full boolean not null default false;
-- An upgrade must cut no tenant off, so one that has many rows gets room for as many again.
update paddock.tenants t set quotas = quotas || jsonb_build_object(
    'max_network_record_bytes', greatest(17179869184, 2 * (select bytes from paddock.record_counters where tenant_id = t.id)));

-- Usage; server/sql/usage.sql explains it. A connection's row says what the last report of it added.
alter table paddock.egress add column newly_sent bigint, add column newly_received bigint;
create table paddock.usage_hours (
    tenant_id uuid,
    scope_id uuid,
    hour timestamptz,
    subject text,
    image text, -- null for a subject's memories, whose id is then in scope_id
    cpu_seconds double precision not null default 0,
    memory_mb_seconds double precision not null default 0,
    sandbox_seconds double precision not null default 0,
    stored_bytes bigint not null default 0,
    bytes_sent bigint not null default 0,
    bytes_received bigint not null default 0,
    commands bigint not null default 0,
    memory_kills integer not null default 0,
    primary key (tenant_id, hour, scope_id)
) with (fillfactor = 80);
create index on paddock.usage_hours (tenant_id, subject, hour) where subject is not null;
create index on paddock.usage_hours (tenant_id, scope_id, hour) where scope_id is not null;
call paddock.isolate('paddock.usage_hours', 'select, insert, update');
do $$
begin
    execute format('create policy dashboard on paddock.usage_hours for select to paddock_reporting using (%s)',
        (select pg_get_expr(polqual, polrelid) from pg_policy where polrelid = 'paddock.egress'::regclass and polname = 'dashboard'));
end
$$;
grant select on paddock.usage_hours to paddock_reporting;
create table paddock.meters (
    tenant_id uuid,
    scope_id uuid,
    reports jsonb not null default '{}', -- each worker's last, by its id
    last_command bigint not null default 0, -- the `seq` up to which they are counted
    samples bigint not null default 0, -- how many were ever taken
    stored_bytes bigint not null default 0,
    next_day timestamptz not null default date_trunc('day', now(), 'UTC') + interval '24 hours',
    primary key (tenant_id, scope_id)
) with (fillfactor = 70);
create index on paddock.meters (next_day);
call paddock.isolate('paddock.meters');
create table paddock.samples (
    tenant_id uuid,
    scope_id uuid,
    slot smallint,
    taken_at timestamptz not null,
    cpus_used real not null,
    memory_bytes bigint not null,
    cache_bytes bigint not null,
    processes integer,
    disk_bytes bigint not null,
    primary key (tenant_id, scope_id, slot)
) with (fillfactor = 90);
call paddock.isolate('paddock.samples', 'select, delete');
-- The release's commands and traffic are known.
insert into paddock.usage_hours (tenant_id, scope_id, hour, subject, image, commands, bytes_sent, bytes_received)
select s.tenant_id, s.id, date_trunc('hour', moment, 'UTC'), s.subject, i.name, sum(commands), sum(bytes_sent), sum(bytes_received)
from (select tenant_id, scope_id, started_at as moment, 1 as commands, 0 as bytes_sent, 0 as bytes_received from paddock.commands
      union all
      select tenant_id, scope_id, ended_at, 0, bytes_sent, bytes_received from paddock.egress) as used
    join paddock.scopes s on s.tenant_id = used.tenant_id and s.id = used.scope_id join paddock.images i on i.id = s.image_id
group by 1, 2, 3, 4, 5;
insert into paddock.meters (tenant_id, scope_id, last_command)
select m.tenant_id, m.scope_id, max(m.seq) from paddock.commands m join paddock.scopes s on s.tenant_id = m.tenant_id and s.id = m.scope_id
where s.state <> 'deleted' group by 1, 2;

-- Webhooks; server/sql/webhooks.sql explains them. They see all of a tenant's events, so only an admin has them.
insert into paddock.actions (name, roles, admin_only, tenant_wide) values ('webhook:write', '{}', true, true);
create table paddock.webhooks (
    tenant_id uuid,
    id uuid,
    seq bigint generated always as identity,
    url text not null,
    host text not null,
    types text[] not null,
    sealed text not null, -- its secret
    after_batch bigint not null, -- these two are its cursor in the feed
    after_id bigint not null default 0,
    due_at timestamptz,
    lease uuid,
    attempts bigint not null default 0, -- ever
    failures integer not null default 0, -- in a row
    failing_since timestamptz,
    last_error text,
    last_delivered_at timestamptz,
    disabled_reason text check (disabled_reason in ('asked', 'failing', 'gone', 'expired')),
    expires_at timestamptz,
    created_at timestamptz not null default now(),
    primary key (tenant_id, id),
    check (lease is null or due_at is not null)
);
create index on paddock.webhooks (due_at) where due_at is not null;
call paddock.isolate('paddock.webhooks');
create table paddock.webhook_deliveries (
    tenant_id uuid,
    webhook_id uuid,
    number bigint,
    event_id text not null,
    type text not null,
    attempt integer not null, -- at this event
    status integer,
    error text,
    seconds real not null,
    attempted_at timestamptz not null,
    primary key (tenant_id, webhook_id, number),
    foreign key (tenant_id, webhook_id) references paddock.webhooks on delete cascade
);
call paddock.isolate('paddock.webhook_deliveries', 'select');
do $$
begin
    execute format('create policy dashboard on paddock.webhooks for select to paddock_reporting using (%s)',
        (select pg_get_expr(polqual, polrelid) from pg_policy where polrelid = 'paddock.egress'::regclass and polname = 'dashboard'));
end
$$;
grant select (tenant_id, id, host, types, disabled_reason, failing_since, last_error, last_delivered_at, created_at)
    on paddock.webhooks to paddock_reporting;
-- For whom the deciding key says that it decided.
alter table paddock.approvals add column on_behalf_of text;

-- The planner's statistics are often from when every tenant was small. It then takes any index that starts with the
-- tenant for as good as the right one. So it is told that a tenant has all of a table's rows and a scope few, and more
-- indexes are kept to the queries that they are for, as 024_tenants.sql describes. See server/sql/install/planning.sql too.
do $$
declare
    statement text;
begin
    for statement in
        select format('alter table %s alter %I set (n_distinct = %s)', attrelid::regclass, attname,
                      case attname when 'tenant_id' then 1 else -1 end)
        from pg_attribute join pg_class c on c.oid = attrelid
        where relnamespace = 'paddock'::regnamespace and relkind = 'r' and attname in ('tenant_id', 'scope_id')
    loop
        execute statement;
    end loop;
end
$$;
alter table paddock.grants drop constraint grants_tenant_id_approval_id_key;
drop index paddock.tenants_name_idx, paddock.scopes_image_id_tenant_id_idx, paddock.scopes_deleted_at_idx,
    paddock.commands_tenant_id_scope_id_seq_idx,
    paddock.approvals_tenant_id_state_seq_idx, paddock.approvals_expires_at_idx,
    paddock.grants_expires_at_idx, paddock.blobs_digest_tenant_id_idx, paddock.trees_tenant_id_digest_idx,
    paddock.pins_tenant_id_pack_id_idx, paddock.holds_tenant_id_tree_id_idx, paddock.snapshots_tenant_id_seq_idx,
    paddock.snapshots_tenant_id_scope_id_seq_idx, paddock.snapshots_tenant_id_subject_seq_idx,
    paddock.merge_bases_tenant_id_fork_id_idx;
create unique index on paddock.tenants (name) where name is not null and deleted_at is null;
create index on paddock.scopes (image_id, tenant_id) where image_id is not null and state <> 'deleted';
create index on paddock.scopes ((state <> 'deleted'), deleted_at desc) where erasing;
-- A query that does not compare `seq` is after the running ones, which commands_running has.
create index on paddock.commands (tenant_id, scope_id, seq) where scope_id is not null and seq is not null;
create index on paddock.commands (tenant_id, scope_id, service, seq) where service is not null and seq is not null;
create index on paddock.approvals (tenant_id, state, seq) where state is not null and seq is not null;
create index on paddock.approvals (expires_at) where expires_at is not null and state = 'pending';
create unique index on paddock.grants (tenant_id, approval_id) where approval_id is not null;
create index on paddock.grants (expires_at) where expires_at is not null and ended_at is null;
create index on paddock.blobs (digest, tenant_id) where digest is not null;
create index on paddock.trees (tenant_id, digest) where digest is not null;
create index on paddock.pins (tenant_id, pack_id) where pack_id is not null;
create index on paddock.holds (tenant_id, tree_id) where tree_id is not null;
create index on paddock.snapshots (tenant_id, seq) where seq is not null;
create index on paddock.snapshots (tenant_id, scope_id, seq) where scope_id is not null;
create index on paddock.snapshots (tenant_id, subject, seq) where subject is not null;
create index on paddock.merge_bases (tenant_id, fork_id) where fork_id is not null;

-- The blobs that each tree refers to. A "pin" is an operator's exception to DNS.
alter table paddock.pins rename to blob_refs;
create table paddock.host_pins (
    id uuid primary key default gen_random_uuid(),
    seq bigint generated always as identity unique,
    host text not null,
    address inet not null,
    port integer check (port between 1 and 65535), -- null: the one that was asked for
    tenants uuid[], -- null: all
    created_at timestamptz not null default now()
);
alter table paddock.host_pins enable row level security, force row level security;
create policy owner on paddock.host_pins to paddock_owner using (true);
create policy tenant on paddock.host_pins to paddock_tenant using (tenants is null or paddock.current_tenant() = any (tenants));
grant select on paddock.host_pins to paddock_tenant;
