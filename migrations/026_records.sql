-- What sandboxes do and what is recorded of it: commands, the network, the audit log and events.
set local role paddock_owner;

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
