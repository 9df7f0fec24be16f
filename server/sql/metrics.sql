-- The gauges on the metrics page that come from the database.

-- How many workers like those that are up would carry their load with 70% of their places, and of their memory, in use.
create function paddock.workers_wanted() returns bigint language sql stable
return (select greatest(1, ceil(count(*) / 0.7 * greatest(
            (select count(*) from paddock.sandboxes where state = 'live' and processes <> 'asleep') / nullif(sum(capacity), 0)::numeric,
            sum(greatest(most_memory_mb - free_memory_mb, 0)) / nullif(sum(most_memory_mb), 0))))
        from paddock.workers w where paddock.is_up(w));

create function op.metrics(c paddock.call) returns paddock.reply language sql stable
return paddock.reply(200, (select jsonb_agg(gauge) from (values
    ('workers_up', 'Workers heard from in the last 15 s.', (select count(*) from paddock.workers w where paddock.is_up(w))),
    ('workers_down', 'Enrolled workers that were not, other than those that saved all and left.',
     (select count(*) from paddock.workers w where key_hash is not null and not paddock.is_up(w)
          and (not leaving or exists (select from paddock.disks where worker_id = w.id and changed_at is not null)))),
    ('workers_wanted', 'Workers that the present load would fill to 70%. Scale on this.', paddock.workers_wanted()),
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
    ('pending_approvals', 'Approvals that wait for a person.', (select count(*) from paddock.approvals where state = 'pending')),
    ('tenants_near_record_quota', 'Tenants that have used 80% or more of max_network_record_bytes.',
     (select count(*) from paddock.tenants
      where deleted_at is null and paddock.records_stored(id) >= 0.8 * (quotas ->> 'max_network_record_bytes')::numeric)),
    ('tenants_at_record_quota', 'Those whose new connections are refused for it.',
     (select count(*) from paddock.tenants where deleted_at is null and records_full))
) as gauge (name, help, value)));
