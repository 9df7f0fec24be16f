-- The tables. A `seq` column orders a list and is its cursor. The busiest tables have no foreign key to
-- tenants, which would lock that one row from every request; paddock.purge_tenant empties them.
--
-- Each query has the tenant, so any index that starts with it looks usable, and on a young table as cheap as the right
-- one; the plan then outlives the table's youth. `where COLUMN is not null` keeps an index to queries on that column,
-- and a query by id checks another column with `is not distinct from`, which no index serves.
set local role paddock_owner;

-- A table's CHECK is parsed and planned again by every statement that writes to it, and a domain's only once. So the
-- columns that every command writes are domains.
create domain paddock.sandbox_phase as text check (value in ('stopped', 'live', 'stopping', 'deleting'));
create domain paddock.disk_state as text check (value in ('none', 'made', 'missing'));
create domain paddock.command_state as text check (value in ('running', 'exited', 'timed_out', 'cancelled', 'failed', 'lost'));
create domain paddock.output_kind as text check (value in ('stdout', 'stderr', 'approval'));
create domain paddock.verdict as text check (value in ('allow', 'deny'));

-- The installation ------------------------------------------------------------------------------------------

create table paddock.installation (
    singleton boolean primary key default true check (singleton),
    -- Any login may LISTEN, so the name of the servers' channel is a secret.
    channel text not null default 'paddock_' || replace(gen_random_uuid()::text, '-', '')
);
insert into paddock.installation default values;

create table paddock.operator_keys (
    id uuid primary key default gen_random_uuid(),
    hash bytea not null unique,
    created_at timestamptz not null default now()
);

create table paddock.workers (
    id uuid primary key default gen_random_uuid(),
    seq bigint generated always as identity unique,
    name text not null unique,
    key_hash bytea unique,
    url text,
    runtime text,
    capacity integer not null default 0,
    images text[] not null default '{}',
    draining boolean not null default false,
    seen_at timestamptz,
    created_at timestamptz not null default now()
);

create table paddock.images (
    id uuid primary key default gen_random_uuid(),
    seq bigint generated always as identity unique,
    name text not null,
    source text not null,
    digest text not null check (digest ~ '^sha256:[0-9a-f]{64}$'),
    state text not null default 'pulling' check (state in ('pulling', 'ready', 'failed')),
    default_since timestamptz, -- the ready image that was last made the default is the default
    tenants uuid[], -- null: all
    done_bytes bigint not null default 0,
    total_bytes bigint not null default 0,
    error text,
    removed_at timestamptz, -- the row stays, for the records of deleted scopes
    created_at timestamptz not null default now(),
    check ((state = 'failed') = (error is not null))
);
create unique index on paddock.images (name) where state <> 'failed' and removed_at is null;
alter table paddock.images enable row level security, force row level security;
create policy owner on paddock.images to paddock_owner using (true);
grant select on paddock.images to paddock_tenant;

-- A worker that could not fetch a ready image waits before it tries again.
create table paddock.image_failures (
    image_id uuid references paddock.images,
    worker_id uuid references paddock.workers on delete cascade,
    failed_at timestamptz not null default now(),
    primary key (image_id, worker_id)
);

-- Tenants and who may act for them --------------------------------------------------------------------------

create table paddock.tenants (
    id uuid primary key default gen_random_uuid(),
    seq bigint generated always as identity unique,
    name text not null,
    isolation text not null default 'optional' check (isolation in ('legacy', 'optional', 'required')),
    image_id uuid references paddock.images,
    profile text check (profile in ('standard', 'strict')),
    network jsonb not null default '{"mode": "allowlist", "allow": [], "deny": [], "approval": "prompt",
                                     "temporary_seconds": 300, "hold_seconds": 60}',
    policy_revision bigint not null default 0,
    skills_revision bigint not null default 0,
    quotas jsonb not null default '{"max_scopes": null, "max_running_sandboxes": null,
        "max_running_commands": null, "max_command_seconds": 3600, "requests_per_second": null, "max_cpus": 16,
        "max_memory_mb": 65536, "max_pids": 8192, "max_disk_mb": 262144, "max_stored_bytes": null,
        "memories_mb": 256}',
    deleted_at timestamptz,
    created_at timestamptz not null default now()
);
create unique index on paddock.tenants (name) where deleted_at is null;
create index on paddock.tenants (deleted_at) where deleted_at is not null;
call paddock.isolate('paddock.tenants',
                     'select, update (isolation, image_id, profile, network, policy_revision, skills_revision)', 'id');

-- Counters, so that a quota is checked without counting rows.
create table paddock.usage (
    tenant_id uuid primary key references paddock.tenants on delete cascade,
    scopes bigint not null default 0 check (scopes >= 0),
    stored_bytes bigint not null default 0 check (stored_bytes >= 0),
    events_pruned xid8 not null default '0'
);
call paddock.isolate('paddock.usage', 'select, update');

create unlogged table paddock.request_buckets (
    tenant_id uuid primary key,
    tokens double precision not null,
    filled_at timestamptz not null
);
call paddock.isolate('paddock.request_buckets');

create table paddock.roles (
    tenant_id uuid references paddock.tenants on delete cascade,
    name text,
    allow text[] not null,
    deny text[] not null,
    primary key (tenant_id, name)
);
call paddock.isolate('paddock.roles');

create table paddock.subjects (
    tenant_id uuid,
    name text,
    seq bigint generated always as identity,
    role text,
    created_at timestamptz not null default now(),
    primary key (tenant_id, name)
);
create index on paddock.subjects (tenant_id, seq) where seq is not null;
call paddock.isolate('paddock.subjects');

create table paddock.keys (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    seq bigint generated always as identity,
    hash bytea not null unique,
    name text,
    role text not null,
    subject text,
    scope_id uuid,
    owner_id uuid,
    expires_at timestamptz,
    created_at timestamptz not null default now(),
    primary key (tenant_id, id),
    check (owner_id is null or scope_id is not null)
);
create index on paddock.keys (tenant_id, seq) where seq is not null;
create index on paddock.keys (tenant_id, subject, seq) where subject is not null;
create index on paddock.keys (tenant_id, scope_id, seq) where scope_id is not null;
create index on paddock.keys (expires_at) where expires_at is not null;
call paddock.isolate('paddock.keys');

-- A released lock keeps its row, so that fencing tokens only rise.
create table paddock.locks (
    tenant_id uuid,
    name text,
    seq bigint generated always as identity,
    operation_id text not null,
    fencing_token bigint not null default 1,
    acquired_at timestamptz not null default now(),
    expires_at timestamptz not null,
    primary key (tenant_id, name)
);
create index on paddock.locks (tenant_id, seq) where seq is not null;
call paddock.isolate('paddock.locks');

create table paddock.idempotency (
    tenant_id uuid,
    hash bytea, -- keyed, over the API key, the route and the Idempotency-Key
    request_hash bytea not null,
    resource_id uuid,
    status integer,
    created_at timestamptz not null default now(),
    primary key (tenant_id, hash)
);
create index on paddock.idempotency (created_at);
call paddock.isolate('paddock.idempotency');

-- Scopes ----------------------------------------------------------------------------------------------------

create table paddock.scopes (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    seq bigint generated always as identity,
    thread_id text not null,
    subject text,
    shared boolean not null default false,
    state text not null default 'active' check (state in ('provisioning', 'active', 'deleting', 'deleted')),
    revision bigint not null default 1,
    primary_owner_id uuid not null default gen_random_uuid(),
    image_id uuid not null references paddock.images,
    profile text not null check (profile in ('standard', 'strict')),
    limits jsonb not null,
    env jsonb not null default '{}', -- each value is "keyed hash.sealed text"
    network jsonb not null,
    skills jsonb,
    memories boolean not null default false,
    metadata jsonb not null default '{}',
    idle_seconds integer not null,
    ttl_seconds integer,
    expires_at timestamptz,
    from_snapshot uuid,
    base_tree uuid, -- what a fork's workspace lies over. It stays if the snapshot's subject is offboarded.
    paused boolean not null default false, -- its sandbox may not run, and it does not expire
    erasing boolean not null default false, -- its subject was offboarded
    created_at timestamptz not null default now(),
    deleted_at timestamptz,
    primary key (tenant_id, id),
    check ((state in ('deleting', 'deleted')) = (deleted_at is not null)),
    check (not memories or subject is not null)
);
create unique index scopes_thread on paddock.scopes (tenant_id, thread_id, coalesce(subject, ''))
    where deleted_at is null and not shared;
create unique index scopes_shared on paddock.scopes (tenant_id) where deleted_at is null and shared;
create index on paddock.scopes (tenant_id, seq) where seq is not null and deleted_at is null;
create index on paddock.scopes (tenant_id, state, seq) where state is not null;
create index on paddock.scopes (tenant_id, subject, seq) where subject is not null;
create index on paddock.scopes (tenant_id, thread_id, seq) where thread_id is not null;
create index on paddock.scopes (image_id, tenant_id) where state <> 'deleted';
create index on paddock.scopes (expires_at) where expires_at is not null and deleted_at is null;
create index on paddock.scopes (deleted_at) where erasing;
call paddock.isolate('paddock.scopes');

-- Withdrawing an image from a tenant stops new scopes on it. Those that exist go on.
create policy tenant on paddock.images to paddock_tenant using (
    tenants is null or paddock.current_tenant() = any (tenants)
    or exists (select from paddock.scopes s where s.image_id = images.id and s.state <> 'deleted'));

-- Where a scope's disk is, and whether its sandbox may run. The row is made at first use.
create table paddock.sandboxes (
    tenant_id uuid,
    scope_id uuid unique,
    worker_id uuid not null references paddock.workers,
    state paddock.sandbox_phase not null default 'stopped',
    generation bigint not null default 0,
    stale_generation bigint not null default 0, -- the last one that was stopped by force
    stopped_generation bigint not null default 0, -- the last one that the worker has seen end
    busy boolean not null default false, -- a transfer or tunnel is open
    admissions bigint not null default 0,
    disk paddock.disk_state not null default 'none',
    moving boolean not null default false, -- its disk is being copied to another worker
    must_move boolean not null default false, -- its memories were recovered elsewhere
    policy_revision bigint not null default 0,
    applied_policy bigint not null default 0,
    started_at timestamptz,
    used_at timestamptz not null default now(),
    idle_seconds integer not null, -- the scope's, so that the sweep need not look each one up
    primary key (tenant_id, scope_id),
    foreign key (tenant_id, scope_id) references paddock.scopes
) with (fillfactor = 70);
create index on paddock.sandboxes (worker_id, state);
create index on paddock.sandboxes (worker_id) where must_move;
create index on paddock.sandboxes (tenant_id) where state = 'live';
call paddock.isolate('paddock.sandboxes');

create table paddock.owners (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    seq bigint generated always as identity,
    scope_id uuid not null,
    thread_id text not null,
    kind text not null check (kind in ('primary', 'subagent', 'borrower')),
    created_at timestamptz not null default now(),
    retired_at timestamptz,
    primary key (tenant_id, id),
    foreign key (tenant_id, scope_id) references paddock.scopes
);
create index on paddock.owners (tenant_id, scope_id, seq) where scope_id is not null;
create unique index on paddock.owners (tenant_id, scope_id) where kind = 'primary' and retired_at is null;
call paddock.isolate('paddock.owners');

create table paddock.leases (
    tenant_id uuid,
    scope_id uuid,
    owner_id uuid,
    holder text,
    expires_at timestamptz not null,
    primary key (tenant_id, scope_id, owner_id, holder),
    foreign key (tenant_id, owner_id) references paddock.owners
);
create index on paddock.leases (expires_at);
call paddock.isolate('paddock.leases');

create table paddock.skills (
    tenant_id uuid,
    subject text, -- empty: the tenant's
    name text,
    seq bigint generated always as identity,
    enabled boolean not null,
    digest text not null,
    size integer not null,
    tar bytea not null,
    created_at timestamptz not null default now(),
    primary key (tenant_id, subject, name)
);
create index on paddock.skills (tenant_id, seq) where seq is not null;
call paddock.isolate('paddock.skills');

create table paddock.memories (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    subject text, -- null once it is offboarded, until the worker has removed the disk
    size_mb integer not null,
    worker_id uuid references paddock.workers,
    moving boolean not null default false,
    primary key (tenant_id, id),
    unique (id),
    unique (tenant_id, subject)
);
create index on paddock.memories (worker_id) where subject is not null;
create index on paddock.memories (worker_id) where subject is null;
call paddock.isolate('paddock.memories');

-- Commands --------------------------------------------------------------------------------------------------

create table paddock.commands (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    seq bigint generated always as identity,
    scope_id uuid not null,
    subject text,
    owner_id uuid not null,
    key_id uuid not null,
    worker_id uuid not null,
    command text not null,
    interactive boolean not null,
    pty boolean not null default false,
    pid integer, -- inside the sandbox; known once somebody has asked
    timeout_seconds double precision not null,
    max_output_bytes bigint not null,
    state paddock.command_state not null default 'running',
    cancel boolean not null default false,
    exit_code integer,
    oom_killed boolean not null default false,
    truncated boolean not null default false,
    error text,
    approvals uuid[] not null default '{}',
    last_event integer not null default 0,
    last_chunk bigint not null default 0, -- in the guest's numbering, so that one sent twice is stored once
    output_bytes bigint not null default 0,
    output_at timestamptz,
    output_pruned boolean not null default false,
    started_at timestamptz not null default now(),
    finished_at timestamptz,
    primary key (tenant_id, id),
    check ((state = 'running') = (finished_at is null)),
    check ((state = any ('{running,lost}')) = (exit_code is null))
);
create index on paddock.commands (tenant_id, seq) where seq is not null;
create index on paddock.commands (tenant_id, scope_id, seq) where scope_id is not null;
create index on paddock.commands (tenant_id, subject, seq) where subject is not null;
create index on paddock.commands (tenant_id, state, seq) where state not in ('running', 'exited');
create index commands_running on paddock.commands (tenant_id, scope_id) where state = 'running';
create index on paddock.commands (finished_at) where last_event > 0 and not output_pruned and state <> 'running';
alter table paddock.commands set (autovacuum_vacuum_scale_factor = 0.02);
call paddock.isolate('paddock.commands');

create table paddock.command_events (
    tenant_id uuid,
    command_id uuid,
    seq integer,
    kind paddock.output_kind not null,
    data bytea not null, -- for an approval, its record as JSON
    primary key (tenant_id, command_id, seq)
);
alter table paddock.command_events alter data set storage external;
call paddock.isolate('paddock.command_events');

-- The network -----------------------------------------------------------------------------------------------

create table paddock.approvals (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    seq bigint generated always as identity,
    scope_id uuid not null,
    subject text,
    command_id uuid,
    host text not null,
    port integer not null check (port between 1 and 65535),
    state text not null default 'pending' check (state in ('pending', 'decided', 'expired', 'stale')),
    decision text check (decision in ('deny', 'allow_temporary', 'allow_sandbox')),
    decided_by text,
    decided_key_id uuid, -- null if nobody was asked
    decided_at timestamptz,
    reason text,
    held_until timestamptz not null,
    created_at timestamptz not null default now(),
    expires_at timestamptz not null default now() + interval '1 hour',
    primary key (tenant_id, id),
    foreign key (tenant_id, scope_id) references paddock.scopes,
    check ((state = 'decided') = (decision is not null)),
    check ((state = 'decided') = (decided_at is not null))
);
create unique index on paddock.approvals (tenant_id, scope_id, host, port) where state = 'pending';
create index on paddock.approvals (tenant_id, seq) where seq is not null;
create index on paddock.approvals (tenant_id, state, seq) where state is not null;
create index on paddock.approvals (tenant_id, scope_id, seq) where scope_id is not null;
create index on paddock.approvals (tenant_id, subject, seq) where subject is not null;
create index on paddock.approvals (expires_at) where state = 'pending';
call paddock.isolate('paddock.approvals');

create table paddock.grants (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    seq bigint generated always as identity,
    scope_id uuid not null,
    approval_id uuid not null,
    host text not null,
    port integer not null,
    created_at timestamptz not null default now(),
    expires_at timestamptz, -- null: as long as the scope
    ended_at timestamptz,
    end_reason text check (end_reason in ('expired', 'revoked', 'scope_deleted')),
    primary key (tenant_id, id),
    unique (tenant_id, approval_id),
    foreign key (tenant_id, approval_id) references paddock.approvals on delete cascade,
    check ((ended_at is null) = (end_reason is null))
);
create index on paddock.grants (tenant_id, scope_id, seq) where scope_id is not null and ended_at is null;
create index on paddock.grants (expires_at) where ended_at is null;
call paddock.isolate('paddock.grants');

create table paddock.egress (
    tenant_id uuid,
    id uuid,
    scope_id uuid not null,
    subject text,
    command_id uuid,
    host text not null,
    port integer not null,
    allowed boolean not null,
    reason text not null,
    approval_id uuid,
    grant_id uuid,
    address text,
    bytes_sent bigint not null,
    bytes_received bigint not null,
    started_at timestamptz not null,
    ended_at timestamptz not null,
    primary key (tenant_id, id)
);
create index on paddock.egress (tenant_id, scope_id) where scope_id is not null;
create index on paddock.egress (ended_at);
call paddock.isolate('paddock.egress', 'select');

-- The record ------------------------------------------------------------------------------------------------

create table paddock.audit (
    tenant_id uuid, -- all zeros for the operator
    id bigint generated always as identity,
    created_at timestamptz not null default now(),
    key_id uuid,
    key_name text,
    role text,
    subject text,
    scope_id uuid,
    owner_id uuid,
    action text not null,
    operation text not null,
    resource text not null,
    decision paddock.verdict not null,
    reason text not null,
    request_id uuid,
    primary key (tenant_id, id)
);
create index on paddock.audit (tenant_id, scope_id, id) where scope_id is not null;
create index on paddock.audit (tenant_id, subject, id) where subject is not null;
create index on paddock.audit (tenant_id, key_id, id) where key_id is not null;
create index on paddock.audit (tenant_id, action, id) where action is not null;
create index on paddock.audit (tenant_id, id) where decision = 'deny';
call paddock.isolate('paddock.audit', 'select, insert');

-- Rows commit out of the order of their ids, so the feed is read by (xid, id), below the oldest open transaction.
create table paddock.events (
    tenant_id uuid,
    xid xid8 default pg_current_xact_id(),
    id bigint generated always as identity,
    type text not null,
    scope_id uuid,
    subject text,
    data jsonb not null,
    topic text, -- whom it wakes, besides the readers of the feed
    created_at timestamptz not null default now(),
    primary key (tenant_id, xid, id)
);
create index on paddock.events (xid);
create index on paddock.events (tenant_id, scope_id, xid, id) where scope_id is not null;
create index on paddock.events (tenant_id, subject, xid, id) where subject is not null;
call paddock.isolate('paddock.events', 'select, insert');
