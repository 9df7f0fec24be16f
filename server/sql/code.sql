-- The code interpreter. A cell is a command that has a `context`, whose kernel lives in the sandbox.
--
-- A context's row outlasts its kernels. The guest starts a kernel when a cell needs one. Each cell carries the context's epoch,
-- which is the time of its last restart, and the guest replaces any older kernel. So a restart takes effect even if the worker
-- was not told of it. `has_state` says that some kernel has run a cell; a later cell that gets a fresh kernel is marked
-- `restarted`.

create function paddock.show(x paddock.contexts) returns jsonb language sql stable
return jsonb_build_object('name', (x).name, 'scope_id', (x).scope_id, 'language', (x).language, 'cwd', (x).cwd, 'user', (x).user_name,
                          'created_at', paddock.rfc3339((x).created_at), 'restarted_at', paddock.rfc3339((x).restarted_at));

create function paddock.language_named(given text) returns text language sql immutable
return case when given in ('py', 'python3') then 'python' when given in ('js', 'node') then 'javascript'
            when given = 'ts' then 'typescript' when given in ('sh', 'shell') then 'bash' else given end;

create function paddock.context_announce(x paddock.contexts, subject text, type text) returns void language plpgsql as $$
begin
    perform paddock.emit(x.tenant_id, type, x.scope_id, subject, jsonb_build_object('name', x.name, 'language', x.language));
end
$$;

-- The context that a cell names, which is made at its first use. The caller holds the scope's row.
create function paddock.context_for_cell(c paddock.call) returns paddock.contexts language plpgsql as $$
declare
    its_language text := paddock.language_named(c.body ->> 'language');
    its_name text := coalesce(c.body ->> 'context', translate(its_language, '+#', 'ps'), 'python');
    x paddock.contexts;
begin
    select * into x from paddock.contexts where tenant_id = c.tenant_id and scope_id = (c.scope).id and name = its_name;
    if not x.has_state then -- the failure of an earlier cell may be removing it
        select * into x from paddock.contexts where tenant_id = c.tenant_id and scope_id = (c.scope).id and name = its_name for share;
    end if;
    if x.name is null then
        if (select count(*) from paddock.contexts where tenant_id = c.tenant_id and scope_id = (c.scope).id) >= 32 then
            perform paddock.refuse('quota_exceeded', 'A scope has at most 32 contexts. Delete one first.');
        end if;
        insert into paddock.contexts (tenant_id, scope_id, name, language, cwd, user_name)
        values (c.tenant_id, (c.scope).id, its_name, coalesce(its_language, 'python'), coalesce(c.body ->> 'cwd', '/workspace'), c.body ->> 'user')
        returning * into x;
        perform paddock.context_announce(x, (c.scope).subject, 'context.created');
    elsif its_language <> x.language or c.body ->> 'cwd' <> x.cwd or c.body ? 'user' and c.body ->> 'user' is distinct from x.user_name then
        perform paddock.refuse('conflict', format('The context %s runs %s in %s as %s. Name another context, or delete this one.',
                                                  x.name, x.language, x.cwd, coalesce(x.user_name, 'the image''s user')));
    end if;
    return x;
end
$$;

create function op.cell_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    x paddock.contexts := paddock.context_for_cell(c);
    reply paddock.reply;
begin
    c.body := c.body || jsonb_build_object('context', x.name, 'language', x.language);
    reply := op.command_create(c);
    reply.more := reply.more || jsonb_build_object('context', jsonb_build_object(
        'name', x.name, 'language', x.language, 'cwd', x.cwd, 'user', x.user_name,
        'epoch', paddock.microseconds(coalesce(x.restarted_at, x.created_at))));
    return reply;
end
$$;

-- Updates a context after a cell that did not simply run on the previous cell's kernel. `told` is what the guest said of the
-- kernel, or null if the guest did not end the cell. If a context's first cell cannot start, as with a mistyped language, the
-- context is removed.
create function paddock.cell_note_kernel(m paddock.commands, told jsonb) returns paddock.commands language plpgsql as $$
declare
    x paddock.contexts;
begin
    select * into x from paddock.contexts where tenant_id = m.tenant_id and scope_id = m.scope_id and name = m.context for update;
    if not x.has_state and m.state <> 'failed' then
        update paddock.contexts set has_state = true where tenant_id = m.tenant_id and scope_id = m.scope_id and name = m.context;
    elsif not x.has_state and not exists (select from paddock.commands where tenant_id = m.tenant_id and scope_id = m.scope_id
                                                                         and state = 'running' and context = m.context) then
        delete from paddock.contexts where tenant_id = m.tenant_id and scope_id = m.scope_id and name = m.context;
        perform paddock.context_announce(x, m.subject, 'context.deleted');
    end if;
    if m.state = 'lost' or told @> '{"lost": true}' or told @> '{"fresh": true}' and x.has_state then
        update paddock.commands set restarted = true where tenant_id = m.tenant_id and id = m.id returning * into m;
    end if;
    return m;
end
$$;

create function paddock.context_of(c paddock.call) returns paddock.contexts language plpgsql stable as $$
declare
    x paddock.contexts;
begin
    select * into x from paddock.contexts where tenant_id = c.tenant_id and scope_id = (c.scope).id and name = c.params ->> 'name';
    if not found then
        perform paddock.not_found('context');
    end if;
    return x;
end
$$;

create function op.context_get(c paddock.call) returns paddock.reply language plpgsql stable as $$
begin
    return paddock.reply(200, paddock.show(paddock.context_of(c)));
end
$$;

create function op.context_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(x))::paddock.item from paddock.contexts x
        where tenant_id = c.tenant_id and scope_id = (c.scope).id and seq < paddock.page_cursor(c.params)
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

-- Cancels a context's cells. Gives the order that ends its kernel as of `moment`, or null if the sandbox is not running.
create function paddock.context_end(s paddock.scopes, x paddock.contexts, moment timestamptz) returns jsonb language plpgsql as $$
declare
    worker uuid := (select worker_id from paddock.sandboxes
                    where tenant_id = x.tenant_id and scope_id = x.scope_id and state is not distinct from 'live');
begin
    if worker is null then
        return null;
    elsif s.paused then
        perform paddock.refuse('scope_paused', 'The scope is paused. Resume it first.');
    end if;
    update paddock.commands set cancel = true
    where tenant_id = x.tenant_id and scope_id = x.scope_id and state = 'running' and context = x.name;
    return jsonb_build_object('worker', paddock.worker_address(worker), 'order', jsonb_build_object(
        'scope_id', x.scope_id, 'context', x.name, 'epoch', paddock.microseconds(moment)));
end
$$;

create function op.context_restart(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    x paddock.contexts := paddock.context_of(c);
    moment timestamptz := clock_timestamp();
    its_end jsonb := paddock.context_end(c.scope, x, moment);
begin
    update paddock.contexts set restarted_at = moment where tenant_id = x.tenant_id and scope_id = x.scope_id and name = x.name;
    x.restarted_at := moment;
    perform paddock.context_announce(x, (c.scope).subject, 'context.restarted');
    return paddock.reply(200, paddock.show(x), its_end);
end
$$;

create function op.context_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    x paddock.contexts := paddock.context_of(c);
    its_end jsonb := paddock.context_end(c.scope, x, clock_timestamp());
begin
    delete from paddock.contexts where tenant_id = x.tenant_id and scope_id = x.scope_id and name = x.name;
    perform paddock.context_announce(x, (c.scope).subject, 'context.deleted');
    return paddock.reply(204, null, its_end);
end
$$;
