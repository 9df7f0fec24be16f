-- Scopes and what belongs to them, and the types that routines pass around.
set local role paddock_owner;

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

-- The routines' types ---------------------------------------------------------------------------------------

-- The context of an operation.
create type paddock.call as (
    tenant_id uuid,
    tenant paddock.tenants,
    key paddock.keys,
    bound boolean,         -- the key is bound to a subject or a scope
    actions text[],        -- all that the key may do
    scope paddock.scopes,  -- the scope that the path names or leads to
    owner paddock.owners,  -- who acts in it
    id uuid,               -- {id} in the path
    params jsonb,
    body jsonb,
    data bytea,
    stamp text,            -- of the sandbox's description that the server has kept
    only_subject text,     -- a list's filters, narrowed by the key's bindings
    only_scope uuid
);

-- `more` goes to the server and not to the client. Its member `reason` goes into the audit row.
create type paddock.reply as (status integer, body jsonb, more jsonb, data bytea);

-- One item of a list's page.
create type paddock.item as (seq bigint, record jsonb);
