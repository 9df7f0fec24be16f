-- The views for dashboards, which are public interface. A login can change any setting, so its tenant comes from
-- its name: row security on the tables, as the views' owner sees them, follows session_user.
--
-- Users build their own views on these and grant rights on them, so they are replaced in place. That allows a new
-- column only at the end. For any other change of columns, a migration must first drop the view.
set local role paddock_reporting;

create or replace view reporting.scopes with (security_barrier) as select
    s.tenant_id,
    (select name from paddock.tenants t where t.id = s.tenant_id) as tenant,
    s.id,
    s.thread_id,
    s.subject,
    s.state,
    s.revision,
    s.primary_owner_id,
    i.name as image,
    i.digest as image_digest,
    s.profile,
    s.limits,
    s.network,
    s.metadata,
    s.created_at,
    s.expires_at,
    s.deleted_at,
    s.sudo,
    s.secrets,
    s.on_expiry
from paddock.scopes s join paddock.images i on i.id = s.image_id;
comment on view reporting.scopes is 'One row for each scope, deleted ones too';
comment on column reporting.scopes.tenant_id is 'The tenant';
comment on column reporting.scopes.tenant is 'The tenant''s name';
comment on column reporting.scopes.id is 'The scope';
comment on column reporting.scopes.thread_id is 'The conversation that it was made for';
comment on column reporting.scopes.subject is 'The end user, if the scope has one';
comment on column reporting.scopes.state is 'provisioning, active, deleting or deleted';
comment on column reporting.scopes.revision is 'Rises with each change of state, settings or primary owner';
comment on column reporting.scopes.primary_owner_id is 'The owner who may change it';
comment on column reporting.scopes.image is 'The image''s name';
comment on column reporting.scopes.image_digest is 'The digest that the image is pinned to';
comment on column reporting.scopes.profile is 'standard or strict';
comment on column reporting.scopes.sudo is 'Whether its commands may use sudo';
comment on column reporting.scopes.secrets is 'The names of the secrets that are attached to it';
comment on column reporting.scopes.limits is 'cpus, memory_mb, pids and disk_mb';
comment on column reporting.scopes.network is 'Its network settings';
comment on column reporting.scopes.metadata is 'What its maker attached';
comment on column reporting.scopes.created_at is 'When it was made';
comment on column reporting.scopes.expires_at is 'When its time to live ends, if ever';
comment on column reporting.scopes.on_expiry is 'What happens then: delete, pause or freeze';
comment on column reporting.scopes.deleted_at is 'When its deletion began';

create or replace view reporting.sandboxes with (security_barrier) as select
    b.tenant_id,
    (select name from paddock.tenants t where t.id = b.tenant_id) as tenant,
    b.scope_id,
    (select subject from paddock.scopes s where s.tenant_id = b.tenant_id and s.id = b.scope_id) as subject,
    b.worker_id,
    case when b.state <> 'live' then 'stopped'
         when b.processes = 'asleep' then 'parked'
         when b.processes = 'working' and b.used_at > now() - (select make_interval(secs => (quotas -> 'max_command_seconds')::integer)
                                                               from paddock.tenants t where t.id = b.tenant_id) then 'running'
         when b.busy or l.leases > 0 or exists (select from paddock.commands m
             where m.tenant_id = b.tenant_id and m.scope_id = b.scope_id and m.state = 'running' and m.service is null) then 'running'
         else 'parked' end as state,
    l.leases as leases,
    b.generation as starts,
    b.started_at,
    b.used_at,
    case b.state when 'live' then b.processes::text else 'none' end as processes
from paddock.sandboxes b,
     lateral (select count(*) as leases from paddock.leases
              where tenant_id = b.tenant_id and scope_id = b.scope_id and expires_at > now()) as l;
comment on view reporting.sandboxes is 'One row for each scope that has been used';
comment on column reporting.sandboxes.tenant_id is 'The tenant';
comment on column reporting.sandboxes.tenant is 'The tenant''s name';
comment on column reporting.sandboxes.scope_id is 'The scope';
comment on column reporting.sandboxes.subject is 'The end user, if the scope has one';
comment on column reporting.sandboxes.worker_id is 'The worker that it is placed on';
comment on column reporting.sandboxes.state is 'stopped, running, or parked: warm and unused';
comment on column reporting.sandboxes.leases is 'Live leases';
comment on column reporting.sandboxes.starts is 'How often it was started';
comment on column reporting.sandboxes.started_at is 'When it was last started';
comment on column reporting.sandboxes.used_at is 'When it was last used';
comment on column reporting.sandboxes.processes is 'What calls have left running in it: none, quiet, working, or asleep';

create or replace view reporting.disks with (security_barrier) as select
    d.tenant_id,
    (select name from paddock.tenants t where t.id = d.tenant_id) as tenant,
    case d.kind when 'disks' then 'scope' else 'memories' end as kind,
    case d.kind when 'disks' then d.id end as scope_id,
    d.subject,
    case when d.state <> 'stored' then d.worker_id end as worker_id,
    d.changed_at is null as saved,
    d.changed_at as unsaved_since,
    k.taken_at as checkpoint_taken_at,
    k.size_bytes,
    d.save_error ->> 'detail' as save_error,
    d.unavailable_at as unavailable_since
from paddock.disks d left join paddock.checkpoints k on k.tenant_id = d.tenant_id and k.id = d.checkpoint_id;
comment on view reporting.disks is 'One row for the files of each scope, and of each subject''s memories. A worker''s death loses those not `saved`';
comment on column reporting.disks.tenant_id is 'The tenant';
comment on column reporting.disks.tenant is 'The tenant''s name';
comment on column reporting.disks.kind is 'scope or memories';
comment on column reporting.disks.scope_id is 'The scope; null for memories';
comment on column reporting.disks.subject is 'The end user, if there is one';
comment on column reporting.disks.worker_id is 'The worker that has the files; null while they are only in the store';
comment on column reporting.disks.saved is 'Whether the store has all of it';
comment on column reporting.disks.unsaved_since is 'What was written from then on would be lost with the worker';
comment on column reporting.disks.checkpoint_taken_at is 'The checkpoint that it would go back to; null if there is none';
comment on column reporting.disks.size_bytes is 'The size of that checkpoint''s files';
comment on column reporting.disks.save_error is 'Why it is not being saved';
comment on column reporting.disks.unavailable_since is 'Since when it has been waiting for its worker, or for a recovery';

create or replace view reporting.checkpoints with (security_barrier) as select
    k.tenant_id,
    (select name from paddock.tenants t where t.id = k.tenant_id) as tenant,
    k.id,
    case d.kind when 'disks' then d.id end as scope_id,
    d.subject,
    k.automatic,
    k.taken_at,
    k.size_bytes
from paddock.checkpoints k join paddock.disks d on d.tenant_id = k.tenant_id and d.id = k.disk_id where k.taken_at is not null;
comment on view reporting.checkpoints is 'One row for each checkpoint that is kept';
comment on column reporting.checkpoints.tenant_id is 'The tenant';
comment on column reporting.checkpoints.tenant is 'The tenant''s name';
comment on column reporting.checkpoints.id is 'The checkpoint';
comment on column reporting.checkpoints.scope_id is 'Its scope; null for one of memories';
comment on column reporting.checkpoints.subject is 'The end user, if there is one';
comment on column reporting.checkpoints.automatic is 'False if somebody asked for it';
comment on column reporting.checkpoints.taken_at is 'It has all that was written before then';
comment on column reporting.checkpoints.size_bytes is 'The size of its files, before compression and sharing';

create or replace view reporting.templates with (security_barrier) as select
    p.tenant_id,
    (select name from paddock.tenants t where t.id = p.tenant_id) as tenant,
    p.id,
    p.name,
    p.version,
    nullif(p.subject, '') as subject,
    p.scope_id as from_scope,
    p.image_id,
    p.size_bytes,
    (select count(*) from paddock.scopes s where s.tenant_id = p.tenant_id and s.template ->> 'id' = p.id::text and s.deleted_at is null) as scopes,
    p.created_at
from paddock.templates p where p.version is not null;
comment on view reporting.templates is 'One row for each version of a template';
comment on column reporting.templates.tenant_id is 'The tenant';
comment on column reporting.templates.tenant is 'The tenant''s name';
comment on column reporting.templates.id is 'This version''s id';
comment on column reporting.templates.name is 'The name that its versions share';
comment on column reporting.templates.version is 'Its number, from 1';
comment on column reporting.templates.subject is 'The end user whose alone it is; null if it is the whole tenant''s';
comment on column reporting.templates.from_scope is 'The scope that it was made from';
comment on column reporting.templates.image_id is 'The image that it rests on';
comment on column reporting.templates.size_bytes is 'The size of its files, before compression and sharing';
comment on column reporting.templates.scopes is 'How many scopes started from it, and are not deleted';
comment on column reporting.templates.created_at is 'When it was asked for';

create or replace view reporting.commands with (security_barrier) as select
    m.tenant_id,
    (select name from paddock.tenants t where t.id = m.tenant_id) as tenant,
    m.id,
    m.scope_id,
    m.subject,
    m.owner_id,
    m.key_id,
    m.worker_id,
    m.command,
    m.state::text,
    m.exit_code,
    m.oom_killed,
    m.truncated,
    m.output_bytes,
    m.timeout_seconds,
    m.started_at,
    m.finished_at,
    extract(epoch from m.finished_at - m.started_at) as seconds,
    m.output_pruned,
    m.stored_output as output_stored_bytes,
    m.service,
    m.restarted,
    coalesce(m.limits_hit, case when m.oom_killed then '{memory}'::text[] else '{}' end)
        || case when m.truncated then '{output}'::text[] else '{}' end as limits_hit,
    m.context,
    m.language
from paddock.commands m;
comment on view reporting.commands is 'One row for each command, without its output or environment';
comment on column reporting.commands.tenant_id is 'The tenant';
comment on column reporting.commands.tenant is 'The tenant''s name';
comment on column reporting.commands.id is 'The command';
comment on column reporting.commands.scope_id is 'Its scope';
comment on column reporting.commands.subject is 'The end user, if the scope has one';
comment on column reporting.commands.owner_id is 'The owner who ran it';
comment on column reporting.commands.key_id is 'The key that asked';
comment on column reporting.commands.worker_id is 'Where it ran';
comment on column reporting.commands.command is 'Its text, with passwords in URLs masked, or empty once its subject is offboarded';
comment on column reporting.commands.state is 'running, exited, timed_out, cancelled, failed or lost';
comment on column reporting.commands.exit_code is 'Null while it runs, and if it was lost';
comment on column reporting.commands.limits_hit is 'Which of memory, pids, disk and output ran out while it ran';
comment on column reporting.commands.oom_killed is 'Whether it was killed for memory';
comment on column reporting.commands.restarted is 'Whether its sandbox had lost processes since the scope''s last command. For a cell, whether its context had lost its state';
comment on column reporting.commands.truncated is 'Whether output was dropped at its cap, or at the tenant''s quota';
comment on column reporting.commands.output_bytes is 'Bytes of output that were kept';
comment on column reporting.commands.timeout_seconds is 'Its time limit; 0 for a service, which has none';
comment on column reporting.commands.started_at is 'When it was recorded';
comment on column reporting.commands.finished_at is 'When it reached its final state';
comment on column reporting.commands.seconds is 'How long it took';
comment on column reporting.commands.output_pruned is 'Whether its output has been removed';
comment on column reporting.commands.output_stored_bytes is 'What its output counts for against the tenant''s quotas';
comment on column reporting.commands.context is 'For a cell of the code interpreter, its context; otherwise null';
comment on column reporting.commands.language is 'For a cell, its language; otherwise null';
comment on column reporting.commands.service is 'The name of the service that it is a run of, or null';

create or replace view reporting.approvals with (security_barrier) as select
    a.tenant_id,
    (select name from paddock.tenants t where t.id = a.tenant_id) as tenant,
    a.id,
    a.scope_id,
    a.subject,
    a.command_id,
    a.host,
    a.port,
    a.state,
    a.decision,
    a.decided_by,
    a.reason,
    a.created_at,
    a.decided_at,
    a.expires_at,
    a.method,
    a.path,
    a.secrets,
    a.on_behalf_of
from paddock.approvals a;
comment on view reporting.approvals is 'One row for each destination or request that a sandbox asked for';
comment on column reporting.approvals.tenant_id is 'The tenant';
comment on column reporting.approvals.tenant is 'The tenant''s name';
comment on column reporting.approvals.id is 'The approval';
comment on column reporting.approvals.scope_id is 'The scope that asked';
comment on column reporting.approvals.subject is 'The end user, if the scope has one';
comment on column reporting.approvals.command_id is 'The command that asked first';
comment on column reporting.approvals.host is 'The name, in ASCII';
comment on column reporting.approvals.port is 'The port';
comment on column reporting.approvals.state is 'pending, decided, expired or stale';
comment on column reporting.approvals.decision is 'deny, allow_once, allow_temporary or allow_sandbox';
comment on column reporting.approvals.decided_by is 'The deciding key''s name, subject or id, or policy if nobody was asked';
comment on column reporting.approvals.on_behalf_of is 'For whom the deciding key said that it decided';
comment on column reporting.approvals.reason is 'What the decider wrote';
comment on column reporting.approvals.created_at is 'When it was raised';
comment on column reporting.approvals.decided_at is 'When it was decided';
comment on column reporting.approvals.expires_at is 'When it lapses if undecided';
comment on column reporting.approvals.method is 'The request''s method; null if it is for a whole host';
comment on column reporting.approvals.path is 'The request''s path, without its query';
comment on column reporting.approvals.secrets is 'The names of the secrets that the request would carry';

create or replace view reporting.grants with (security_barrier) as select
    g.tenant_id,
    (select name from paddock.tenants t where t.id = g.tenant_id) as tenant,
    g.id,
    g.scope_id,
    g.approval_id,
    g.host,
    g.port,
    g.ended_at is null and coalesce(g.expires_at > now(), true) as live,
    g.created_at,
    g.expires_at,
    g.ended_at,
    g.end_reason,
    g.method,
    g.path
from paddock.grants g;
comment on view reporting.grants is 'One row for each yes';
comment on column reporting.grants.tenant_id is 'The tenant';
comment on column reporting.grants.tenant is 'The tenant''s name';
comment on column reporting.grants.id is 'The grant';
comment on column reporting.grants.scope_id is 'The scope that has it';
comment on column reporting.grants.approval_id is 'The approval that made it';
comment on column reporting.grants.host is 'The name, in ASCII';
comment on column reporting.grants.port is 'The port';
comment on column reporting.grants.live is 'Whether it holds now';
comment on column reporting.grants.created_at is 'When it was made';
comment on column reporting.grants.expires_at is 'Null if it lasts as long as the scope';
comment on column reporting.grants.ended_at is 'When it ended';
comment on column reporting.grants.end_reason is 'expired, revoked, scope_deleted or used';
comment on column reporting.grants.method is 'The one method that it allows; null if it is for a whole host';
comment on column reporting.grants.path is 'The one path that it allows';

create or replace view reporting.egress with (security_barrier) as select
    e.tenant_id,
    (select name from paddock.tenants t where t.id = e.tenant_id) as tenant,
    e.id,
    e.scope_id,
    e.subject,
    e.command_id,
    e.host,
    e.port,
    e.allowed,
    e.reason,
    e.approval_id,
    e.grant_id,
    e.address,
    e.bytes_sent,
    e.bytes_received,
    e.started_at,
    case when not e.open then e.ended_at end as ended_at
from paddock.egress e;
comment on view reporting.egress is 'One row for each connection through the proxy, allowed or refused. It appears when the connection ends, or has lasted a few seconds';
comment on column reporting.egress.tenant_id is 'The tenant';
comment on column reporting.egress.tenant is 'The tenant''s name';
comment on column reporting.egress.id is 'The connection';
comment on column reporting.egress.scope_id is 'The scope that opened it';
comment on column reporting.egress.subject is 'The end user, if the scope has one';
comment on column reporting.egress.command_id is 'The command that opened it, as the sandbox says';
comment on column reporting.egress.host is 'What was asked for, or empty if the request was malformed';
comment on column reporting.egress.port is 'The port';
comment on column reporting.egress.allowed is 'Whether it was let through';
comment on column reporting.egress.reason is 'Why, in the words of the manual''s network page';
comment on column reporting.egress.approval_id is 'The approval that it waited for';
comment on column reporting.egress.grant_id is 'The grant that it rested on';
comment on column reporting.egress.address is 'What the name resolved to';
comment on column reporting.egress.bytes_sent is 'Bytes out of the sandbox';
comment on column reporting.egress.bytes_received is 'Bytes into it';
comment on column reporting.egress.started_at is 'When it was opened';
comment on column reporting.egress.ended_at is 'When it ended; null while it is open. If the reason is worker_lost, when it was last known to be open';

create or replace view reporting.requests with (security_barrier) as select
    r.tenant_id,
    (select name from paddock.tenants t where t.id = r.tenant_id) as tenant,
    r.connection_id,
    r.number,
    r.scope_id,
    r.subject,
    r.command_id,
    r.host,
    r.port,
    r.method,
    r.path,
    r.status,
    case when r.allowed then 'allow' else 'deny' end as verdict,
    r.reason,
    r.secrets as secret,
    r.approval_id,
    r.started_at
from paddock.requests r;
comment on view reporting.requests is 'One row for each request to a host that has a secret or a request rule, allowed or refused';
comment on column reporting.requests.tenant_id is 'The tenant';
comment on column reporting.requests.tenant is 'The tenant''s name';
comment on column reporting.requests.connection_id is 'Its connection, in reporting.egress';
comment on column reporting.requests.number is 'Its place on that connection';
comment on column reporting.requests.scope_id is 'The scope that sent it';
comment on column reporting.requests.subject is 'The end user, if the scope has one';
comment on column reporting.requests.command_id is 'The command that opened its connection, as the sandbox says';
comment on column reporting.requests.host is 'The name, in ASCII';
comment on column reporting.requests.port is 'The port';
comment on column reporting.requests.method is 'The method';
comment on column reporting.requests.path is 'The first 2,048 bytes of the path, without its query';
comment on column reporting.requests.status is 'The status that the sandbox got; null if it got none';
comment on column reporting.requests.verdict is 'allow or deny';
comment on column reporting.requests.reason is 'Why, in the words of the manual''s network page';
comment on column reporting.requests.secret is 'The name of the secret that it carried, or would have; several have commas between them';
comment on column reporting.requests.approval_id is 'The approval that it waited for';
comment on column reporting.requests.started_at is 'When it reached the proxy';

create or replace view reporting.secrets with (security_barrier) as select
    k.tenant_id,
    (select name from paddock.tenants t where t.id = k.tenant_id) as tenant,
    nullif(k.subject, '') as subject,
    k.name,
    k.hosts,
    k.header,
    k.created_at,
    k.updated_at,
    k.last_used_at
from paddock.secrets k;
comment on view reporting.secrets is 'One row for each secret, without its value';
comment on column reporting.secrets.tenant_id is 'The tenant';
comment on column reporting.secrets.tenant is 'The tenant''s name';
comment on column reporting.secrets.subject is 'The end user whose it is; null if it is the whole tenant''s';
comment on column reporting.secrets.name is 'Its name';
comment on column reporting.secrets.hosts is 'Where it may be sent';
comment on column reporting.secrets.header is 'The header that carries it';
comment on column reporting.secrets.created_at is 'When it was first stored';
comment on column reporting.secrets.updated_at is 'When it was last stored';
comment on column reporting.secrets.last_used_at is 'When a request last carried it, to within a minute';

create or replace view reporting.shares with (security_barrier) as select
    h.tenant_id,
    (select name from paddock.tenants t where t.id = h.tenant_id) as tenant,
    h.id,
    h.kind,
    h.scope_id,
    h.subject,
    h.key_id,
    h.port,
    h.public,
    h.path,
    h.method,
    h.created_at,
    h.expires_at
from paddock.shares h where h.expires_at > now();
comment on view reporting.shares is 'One row for each live preview and file link, without its URL';
comment on column reporting.shares.tenant_id is 'The tenant';
comment on column reporting.shares.tenant is 'The tenant''s name';
comment on column reporting.shares.id is 'Its id';
comment on column reporting.shares.kind is 'preview or link';
comment on column reporting.shares.scope_id is 'The scope that it opens';
comment on column reporting.shares.subject is 'The scope''s end user';
comment on column reporting.shares.key_id is 'The key that made it';
comment on column reporting.shares.port is 'A preview''s port';
comment on column reporting.shares.public is 'Whether a preview answers with no token';
comment on column reporting.shares.path is 'A link''s file';
comment on column reporting.shares.method is 'GET for a download link, PUT for an upload link';
comment on column reporting.shares.created_at is 'When it was made';
comment on column reporting.shares.expires_at is 'When it ends';

create or replace view reporting.authorization_decisions with (security_barrier) as select
    a.tenant_id,
    (select name from paddock.tenants t where t.id = a.tenant_id) as tenant,
    a.id,
    a.created_at,
    a.key_id,
    a.key_name,
    a.role,
    a.subject,
    a.scope_id,
    a.owner_id,
    a.action,
    a.operation,
    a.resource,
    a.decision::text,
    a.reason,
    a.request_id
from paddock.audit a;
comment on view reporting.authorization_decisions is 'The audit log. The operator''s own rows have a tenant_id of zeros';
comment on column reporting.authorization_decisions.tenant_id is 'The tenant';
comment on column reporting.authorization_decisions.tenant is 'The tenant''s name';
comment on column reporting.authorization_decisions.id is 'Its place in the log';
comment on column reporting.authorization_decisions.created_at is 'When';
comment on column reporting.authorization_decisions.key_id is 'The key that asked';
comment on column reporting.authorization_decisions.key_name is 'That key''s name';
comment on column reporting.authorization_decisions.role is 'That key''s role';
comment on column reporting.authorization_decisions.subject is 'The end user of the key, or else of the scope';
comment on column reporting.authorization_decisions.scope_id is 'The scope concerned';
comment on column reporting.authorization_decisions.owner_id is 'The owner who acted';
comment on column reporting.authorization_decisions.action is 'What the role had to allow';
comment on column reporting.authorization_decisions.operation is 'The route''s operationId';
comment on column reporting.authorization_decisions.resource is 'The path acted on';
comment on column reporting.authorization_decisions.decision is 'allow or deny';
comment on column reporting.authorization_decisions.reason is 'Why. A refusal''s starts with its problem code';
comment on column reporting.authorization_decisions.request_id is 'The answer''s Request-Id header';

create or replace view reporting.locks with (security_barrier) as select
    l.tenant_id,
    (select name from paddock.tenants t where t.id = l.tenant_id) as tenant,
    l.name,
    l.expires_at > now() as held,
    l.fencing_token,
    l.acquired_at,
    l.expires_at
from paddock.locks l;
comment on view reporting.locks is 'One row for each lock that was ever taken, without its holder''s id';
comment on column reporting.locks.tenant_id is 'The tenant';
comment on column reporting.locks.tenant is 'The tenant''s name';
comment on column reporting.locks.name is 'The lock';
comment on column reporting.locks.held is 'Whether it is held now';
comment on column reporting.locks.fencing_token is 'Rises each time it is taken';
comment on column reporting.locks.acquired_at is 'When it was last taken';
comment on column reporting.locks.expires_at is 'When it ends, or ended';

create or replace view reporting.workers with (security_barrier) as select
    w.id,
    w.name,
    coalesce(w.seen_at > now() - interval '15 seconds', false) as up,
    w.runtime,
    w.capacity,
    (select count(*) from paddock.sandboxes b where b.worker_id = w.id and b.state = 'live') as sandboxes,
    w.seen_at,
    w.draining,
    w.leaving,
    w.enrolment_token_id
from paddock.workers w;
comment on view reporting.workers is 'One row for each worker. A tenant''s login sees those that hold its scopes';
comment on column reporting.workers.id is 'The worker';
comment on column reporting.workers.name is 'Its name';
comment on column reporting.workers.up is 'Whether it was heard from in the last 15 seconds';
comment on column reporting.workers.runtime is 'Its OCI runtime';
comment on column reporting.workers.capacity is 'How many sandboxes it runs at most';
comment on column reporting.workers.sandboxes is 'Its live sandboxes, of the tenants that this login sees';
comment on column reporting.workers.seen_at is 'When it was last heard from';
comment on column reporting.workers.draining is 'Whether the operator has ordered its scopes to move to other workers';
comment on column reporting.workers.leaving is 'Whether it was told to save its scopes and stop, and has not started since';
comment on column reporting.workers.enrolment_token_id is 'The token with which it enrolled itself; null if it was added by hand';

create or replace view reporting.enrolment_tokens with (security_barrier) as select
    t.id,
    t.name,
    t.expires_at,
    t.created_at
from paddock.enrolment_tokens t;
comment on view reporting.enrolment_tokens is 'One row for each enrolment token, without its key. A tenant''s login sees none';
comment on column reporting.enrolment_tokens.id is 'The token';
comment on column reporting.enrolment_tokens.name is 'Its name';
comment on column reporting.enrolment_tokens.expires_at is 'When it expires; null if it does not';
comment on column reporting.enrolment_tokens.created_at is 'When it was made';

create or replace view reporting.webhooks with (security_barrier) as select
    w.tenant_id,
    (select name from paddock.tenants t where t.id = w.tenant_id) as tenant,
    w.id,
    w.host,
    w.types,
    w.disabled_reason,
    w.failing_since,
    w.last_error,
    w.last_delivered_at,
    w.created_at
from paddock.webhooks w;
comment on view reporting.webhooks is 'One row for each webhook, without its secret or the rest of its URL';
comment on column reporting.webhooks.tenant_id is 'The tenant';
comment on column reporting.webhooks.tenant is 'The tenant''s name';
comment on column reporting.webhooks.id is 'The webhook';
comment on column reporting.webhooks.host is 'The host of its URL';
comment on column reporting.webhooks.types is 'The patterns of the events that it gets';
comment on column reporting.webhooks.disabled_reason is 'asked, failing, gone or expired; null while it is enabled';
comment on column reporting.webhooks.failing_since is 'Since when every attempt has failed';
comment on column reporting.webhooks.last_error is 'Why the last attempt failed; null if it did not';
comment on column reporting.webhooks.last_delivered_at is 'When it last took an event';
comment on column reporting.webhooks.created_at is 'When it was made';

create or replace view reporting.usage_hourly with (security_barrier) as select
    u.tenant_id,
    (select name from paddock.tenants t where t.id = u.tenant_id) as tenant,
    u.hour,
    case when u.image is not null then u.scope_id end as scope_id,
    u.subject,
    u.image,
    u.cpu_seconds,
    u.memory_mb_seconds,
    u.sandbox_seconds,
    u.stored_bytes,
    u.bytes_sent,
    u.bytes_received,
    u.commands,
    u.memory_kills
from paddock.usage_hours u;
comment on view reporting.usage_hourly is 'What each scope used in each hour. One that only keeps files has a row for the first hour of each UTC day';
comment on column reporting.usage_hourly.tenant_id is 'The tenant';
comment on column reporting.usage_hourly.tenant is 'The tenant''s name';
comment on column reporting.usage_hourly.hour is 'When the hour began';
comment on column reporting.usage_hourly.scope_id is 'The scope, which may have been deleted. Null for a subject''s memories';
comment on column reporting.usage_hourly.subject is 'The end user, if the scope has one';
comment on column reporting.usage_hourly.image is 'The name of the scope''s image';
comment on column reporting.usage_hourly.cpu_seconds is 'Processor time of all its processes';
comment on column reporting.usage_hourly.memory_mb_seconds is 'MiB in use, without the file cache, times the seconds awake';
comment on column reporting.usage_hourly.sandbox_seconds is 'How long its sandbox was running and not asleep';
comment on column reporting.usage_hourly.stored_bytes is 'The most that its files took. Take the maximum over hours, not the sum';
comment on column reporting.usage_hourly.bytes_sent is 'Through the proxy, from the sandbox';
comment on column reporting.usage_hourly.bytes_received is 'Through the proxy, to the sandbox';
comment on column reporting.usage_hourly.commands is 'Commands that started';
comment on column reporting.usage_hourly.memory_kills is 'Processes that the kernel killed for lack of memory';

create or replace view reporting.usage_daily with (security_barrier) as select
    m.tenant_id,
    (select name from paddock.tenants t where t.id = m.tenant_id) as tenant,
    (m.started_at at time zone 'UTC')::date as day,
    m.subject,
    count(distinct m.scope_id) as scopes,
    count(*) as commands,
    count(*) filter (where m.state <> 'running' and m.exit_code is distinct from 0) as failed_commands,
    coalesce(sum(extract(epoch from m.finished_at - m.started_at)), 0) as command_seconds,
    sum(m.output_bytes) as output_bytes
from paddock.commands m
group by m.tenant_id, day, m.subject;
comment on view reporting.usage_daily is 'Commands, by UTC day and end user. To bill, use usage_hourly';
comment on column reporting.usage_daily.tenant_id is 'The tenant';
comment on column reporting.usage_daily.tenant is 'The tenant''s name';
comment on column reporting.usage_daily.day is 'The day on which they started';
comment on column reporting.usage_daily.subject is 'The end user, if the scope has one';
comment on column reporting.usage_daily.scopes is 'Scopes that ran a command';
comment on column reporting.usage_daily.commands is 'Commands';
comment on column reporting.usage_daily.failed_commands is 'Those that ended with anything but 0';
comment on column reporting.usage_daily.command_seconds is 'Wall-clock time of those that ended';
comment on column reporting.usage_daily.output_bytes is 'Bytes of output';
