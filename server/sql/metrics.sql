-- The gauges on the metrics page that come from the database.

create function op.metrics(c paddock.call) returns paddock.reply language sql stable
return paddock.reply(200, (select jsonb_agg(gauge) from (values
    ('workers_up', 'Workers heard from in the last 15 s.', (select count(*) from paddock.workers w where paddock.is_up(w))),
    ('workers_down', 'Enrolled workers that were not.', (select count(*) from paddock.workers w
                                                        where key_hash is not null and not paddock.is_up(w))),
    ('sandbox_capacity', 'Sandboxes that the workers which are up can run.',
     (select coalesce(sum(capacity), 0) from paddock.workers w where paddock.is_up(w))),
    ('live_sandboxes', 'Sandboxes that are running or parked.', (select count(*) from paddock.sandboxes where state = 'live')),
    ('sleeping_sandboxes', 'Parked sandboxes whose processes are frozen.',
     (select count(*) from paddock.sandboxes where state = 'live' and processes = 'asleep')),
    ('scopes', 'Scopes that are not deleted.', (select coalesce(sum(scopes), 0)::bigint from paddock.usage)),
    ('unsaved_disks', 'Scopes and memories with changes that no checkpoint has yet.', (select count(*) from paddock.disks
        where worker_id is not null and changed_at is not null)),
    ('checkpoints_failing', 'Those whose last save failed.', (select count(*) from paddock.disks where save_error is not null)),
    ('unavailable_disks', 'Those whose worker is gone or has lost them.', (select count(*) from paddock.disks where unavailable_at is not null)),
    ('running_commands', 'Commands that have not ended, other than services.',
     (select count(*) from paddock.commands where state = 'running' and service is null)),
    ('pending_approvals', 'Approvals that wait for a person.', (select count(*) from paddock.approvals where state = 'pending'))
) as gauge (name, help, value)));
