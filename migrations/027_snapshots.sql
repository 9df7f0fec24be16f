-- The object store's index, snapshots, and moves of disks. server/sql/store.sql explains the store's terms.
set local role paddock_owner;

-- The object store ------------------------------------------------------------------------------------------

create table paddock.packs (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    stored boolean not null default false,
    suspect boolean not null default false, -- it may have blobs that nothing refers to
    trimmed integer not null default 0, -- how often it has lost blobs here
    erased integer not null default 0, -- how many of those times the store has followed
    -- Until then somebody may be writing the object: at first a worker, later a server that erases.
    leased_until timestamptz not null default now() + interval '30 minutes',
    primary key (tenant_id, id)
);
create index on paddock.packs (tenant_id) where suspect;
create index on paddock.packs (leased_until) where erased < trimmed;
call paddock.isolate('paddock.packs', 'select');

-- Two jobs may store the same blob at once. That costs room, and nothing else.
create table paddock.blobs (
    tenant_id uuid,
    pack_id uuid,
    start integer,
    size integer not null check (size > 0),
    digest bytea not null check (length(digest) = 32),
    primary key (tenant_id, pack_id, start)
);
create index on paddock.blobs (digest, tenant_id);
call paddock.isolate('paddock.blobs', 'select');

create table paddock.trees (
    tenant_id uuid,
    id uuid,
    root text not null,
    pages bytea, -- the digests of its manifest's pages; null until all of it is stored
    digest bytea generated always as (sha256(pages)) stored,
    counts integer[], -- the entries that each page lists
    suspect boolean not null default false, -- it may have no holds
    primary key (tenant_id, id),
    check ((pages is null) = (counts is null))
);
create index on paddock.trees (tenant_id, digest);
create index on paddock.trees (tenant_id) where suspect;
call paddock.isolate('paddock.trees', 'select, update (suspect)');

create table paddock.pins (
    tenant_id uuid not null,
    tree_id uuid not null,
    pack_id uuid not null,
    starts integer[] not null,
    id bigint generated always as identity,
    primary key (tenant_id, tree_id, pack_id, id),
    foreign key (tenant_id, tree_id) references paddock.trees,
    foreign key (tenant_id, pack_id) references paddock.packs
);
create index on paddock.pins (tenant_id, pack_id);
call paddock.isolate('paddock.pins', 'select');

create table paddock.holds (
    tenant_id uuid,
    holder uuid,
    tree_id uuid,
    primary key (tenant_id, holder, tree_id),
    foreign key (tenant_id, tree_id) references paddock.trees
);
create index on paddock.holds (tenant_id, tree_id);
call paddock.isolate('paddock.holds');

-- Snapshots -------------------------------------------------------------------------------------------------

create table paddock.snapshots (
    tenant_id uuid,
    id uuid,
    seq bigint generated always as identity,
    scope_id uuid not null, -- it outlives the scope
    subject text,
    tree_id uuid not null,
    config jsonb not null, -- {image, profile, limits}, for its forks
    record jsonb not null,
    forked boolean not null default false, -- from then on its unpacked size counts as stored, since workers keep a copy
    created_at timestamptz not null default now(),
    primary key (tenant_id, id),
    foreign key (tenant_id, tree_id) references paddock.trees
);
create index on paddock.snapshots (tenant_id, seq);
create index on paddock.snapshots (tenant_id, scope_id, seq);
create index on paddock.snapshots (tenant_id, subject, seq) where subject is not null;
create index on paddock.snapshots (tree_id);
call paddock.isolate('paddock.snapshots');

create index on paddock.scopes (base_tree) where base_tree is not null and state <> 'deleted';
create index on paddock.scopes (tenant_id, from_snapshot) where from_snapshot is not null and deleted_at is null;

-- The state in which a fork was last merged into a scope.
create table paddock.merge_bases (
    tenant_id uuid,
    scope_id uuid,
    fork_id uuid,
    id uuid not null default gen_random_uuid(),
    tree_id uuid not null,
    job_seq bigint not null,
    primary key (tenant_id, scope_id, fork_id)
);
create index on paddock.merge_bases (tenant_id, fork_id);
call paddock.isolate('paddock.merge_bases');

-- A job holds trees, and lets the workers of its scopes read them and add one.
create table paddock.snapshot_jobs (
    tenant_id uuid,
    id uuid default gen_random_uuid(),
    seq bigint generated always as identity,
    scope_id uuid not null,
    fork_id uuid,
    plan jsonb not null,
    captured uuid, -- the fork's tree, in a merge
    expires_at timestamptz not null default now() + interval '2 hours',
    tended_at timestamptz not null default now(), -- when its server last showed that it is alive
    primary key (tenant_id, id)
);
create index on paddock.snapshot_jobs (expires_at);
call paddock.isolate('paddock.snapshot_jobs');

-- Moves -----------------------------------------------------------------------------------------------------

create table paddock.moves (
    tenant_id uuid,
    disk_id uuid, -- of a scope, or of memories
    kind text not null check (kind in ('disks', 'memories')),
    batch uuid not null,
    source_id uuid not null references paddock.workers,
    target_id uuid not null references paddock.workers,
    ticket uuid not null unique default gen_random_uuid(), -- the target shows it to the source
    copied boolean not null default false,
    primary key (tenant_id, disk_id)
);
create index on paddock.moves (batch);
call paddock.isolate('paddock.moves', 'select');

-- Copies that a worker has and must not use. It may be away for long, so this outlives the tenant and names none.
create table paddock.leftovers (
    worker_id uuid references paddock.workers,
    disk_id uuid,
    kind text not null,
    generation bigint not null,
    kept boolean not null default false, -- it is newer than what was recovered, and stays until its scope is deleted
    primary key (worker_id, disk_id)
);
create index on paddock.leftovers (disk_id);
