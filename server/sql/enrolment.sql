-- Enrolment tokens, with which a host makes itself a worker. A token opens nothing else, and never an existing worker.

create function paddock.show(t paddock.enrolment_tokens) returns jsonb language sql stable
return jsonb_build_object('id', (t).id, 'name', (t).name, 'expires_at', paddock.rfc3339((t).expires_at),
                          'created_at', paddock.rfc3339((t).created_at));

create function op.enrolment_token_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    t paddock.enrolment_tokens;
begin
    perform paddock.take_turn(c.tenant_id, 'enrolment');
    if (select count(*) from paddock.enrolment_tokens) >= 256 then
        perform paddock.refuse('conflict', 'An installation has at most 256 enrolment tokens. Delete one first.');
    elsif (c.body ->> 'expires_at')::timestamptz <= now() then
        perform paddock.refuse('invalid_request', '"expires_at" is in the past.');
    end if;
    insert into paddock.enrolment_tokens (name, hash, expires_at)
    values (c.body ->> 'name', decode(c.params ->> 'new_key_hash', 'hex'), (c.body ->> 'expires_at')::timestamptz) returning * into t;
    return paddock.reply(201, paddock.show(t));
end
$$;

create function op.enrolment_token_get(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    t paddock.enrolment_tokens;
begin
    select * into t from paddock.enrolment_tokens where id = c.id;
    if not found then
        perform paddock.not_found('enrolment token');
    end if;
    return paddock.reply(200, paddock.show(t));
end
$$;

create function op.enrolment_token_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(t))::paddock.item from paddock.enrolment_tokens t
        where seq < paddock.page_cursor(c.params) order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function op.enrolment_token_delete(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    perform op.enrolment_token_get(c);
    delete from paddock.enrolment_tokens where id = c.id;
    return paddock.reply(204);
end
$$;

create function paddock.enrol(t paddock.enrolment_tokens, wanted text, hash bytea) returns paddock.workers language plpgsql as $$
declare
    w paddock.workers;
begin
    w.id := gen_random_uuid();
    -- The worker that has the name may still own disks, so a new host of that name is told apart from it.
    w.name := wanted || case when exists (select from paddock.workers where name = wanted) then '-' || left(w.id::text, 8) else '' end;
    insert into paddock.workers (id, name, key_hash, enrolment_token_id) values (w.id, w.name, hash, t.id) returning * into w;
    insert into paddock.audit (tenant_id, key_id, key_name, role, action, operation, resource, decision, reason)
    values ('00000000-0000-0000-0000-000000000000', t.id, t.name, 'enrolment', 'operator:manage', 'worker_enrol',
            '/v1/workers/' || w.id, 'allow', 'enrolment token');
    return w;
end
$$;

-- The request's key is the token. The worker has made its own key and sends the hash, so a repeat finds the same worker.
create function api.worker_enrol(request jsonb, bytea, out reply jsonb, out data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    t paddock.enrolment_tokens;
    w paddock.workers;
    wanted text := request #>> '{body,name}';
    own_hash text := request #>> '{body,key_hash}';
    problem jsonb;
begin
    select * into t from paddock.enrolment_tokens
    where hash = decode(request ->> 'key_hash', 'hex') and (expires_at is null or expires_at > now()) for share;
    if not found then
        problem := '{"code": "unauthenticated", "detail": "The enrolment token is unknown, deleted or expired."}';
    elsif (wanted ~ '^[a-z0-9][a-z0-9._-]{0,118}$' and own_hash ~ '^[0-9a-f]{64}$') is not true then
        problem := jsonb_build_object('code', 'invalid_request', 'detail',
            'A worker''s --name is up to 119 letters, digits, dots, dashes and underscores, and it must send the hash of its key.');
    else
        perform paddock.take_turn('00000000-0000-0000-0000-000000000000', 'workers');
        select * into w from paddock.workers where key_hash = decode(own_hash, 'hex');
        if not found and (select count(*) from paddock.workers where key_hash is not null and not leaving) >= 10000 then
            problem := '{"code": "conflict", "detail": "An installation has at most 10,000 workers. Revoke those that are gone."}';
        elsif not found then
            w := paddock.enrol(t, wanted, decode(own_hash, 'hex'));
        end if;
    end if;
    reply := case when problem is null then paddock.answer(paddock.reply(200, jsonb_build_object('id', w.id, 'name', w.name)))
                  else jsonb_build_object('more', jsonb_build_object('error', problem)) end;
end
$$;
