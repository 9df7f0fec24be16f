-- The installation's and the tenants' tables.
--
-- In all tables, a `seq` column orders a list and is its cursor. The busiest tables have no foreign key to
-- tenants, which would lock that one row from every request; paddock.purge_tenant empties them.
--
-- Every query filters by tenant, so while a table is small, any index that starts with the tenant looks as cheap as the
-- right one. A plan cached then is still used when the table is large. So an index has `where COLUMN is not null`, which
-- keeps it to queries on that column, and a query by id checks other columns with `is not distinct from`, which no index
-- serves.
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

create table paddock.actions (
    name text primary key,
    roles text[] not null, -- the built-in roles that have it, besides admin
    implied_by text[] not null default '{}',
    admin_only boolean not null default false, -- no custom role can have it
    tenant_wide boolean not null default false, -- no bound key can use it
    is_work boolean not null default false -- the role of the scope's subject must allow it too
);
insert into paddock.actions (name, roles, implied_by, is_work) values
    ('tenant:read', '{platform,agent,viewer}', '{}', false),
    ('image:read', '{platform,agent,viewer}', '{scope:write}', false),
    ('scope:read', '{platform,agent,viewer}', '{scope:write,sandbox:execute,snapshot:write}', false),
    ('scope:write', '{platform,agent}', '{}', true),
    ('scope:widen', '{}', '{}', false),
    ('sandbox:execute', '{platform,agent}', '{}', true),
    ('snapshot:write', '{platform,agent}', '{}', true),
    ('skill:write', '{platform,agent}', '{}', false),
    ('approval:read', '{platform,agent,approver,viewer}', '{approval:decide,sandbox:execute}', false),
    ('approval:decide', '{platform,approver}', '{}', false),
    ('grant:revoke', '{platform,approver}', '{approval:decide}', false),
    ('key:read', '{platform}', '{key:write}', false),
    ('key:write', '{platform}', '{}', false),
    ('event:read', '{platform,agent,approver,viewer}', '{}', false),
    ('audit:read', '{viewer}', '{}', false);
insert into paddock.actions (name, roles, admin_only, tenant_wide) values
    ('tenant:write', '{}', true, true),
    ('role:write', '{}', true, true),
    ('lock:write', '{}', true, true),
    ('subject:delete', '{}', false, true);
grant select on paddock.actions to paddock_tenant;
