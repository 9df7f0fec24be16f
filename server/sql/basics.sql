-- What every operation uses: its answer, refusals, pages and effects.

create function paddock.reply(status integer, body jsonb default null, more jsonb default null)
returns paddock.reply language sql immutable
return row(status, body, more, null)::paddock.reply;

-- Undoes the operation. `code` is a problem code of the API; `extra` holds more members for the problem document.
create function paddock.refuse(code text, detail text, extra jsonb default '{}') returns void
language plpgsql as $$
begin
    raise using errcode = 'PD000', message = detail, hint = code, detail = extra::text;
end
$$;

create function paddock.not_found(what text) returns void language sql
return paddock.refuse('not_found', format('There is no such %s, or this key may not see it.', what));

-- Whether an error is the database's own trouble, such as a full disk, and so no fault of the item that met it.
create function paddock.is_outage(state text) returns boolean language sql immutable
return left(state, 2) in ('08', '53', '57', '58') or state = '25006';

create function paddock.rfc3339(moment timestamptz) returns text language sql stable
return to_char(moment at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');

-- A time as a guest compares it: microseconds since 1970.
create function paddock.microseconds(moment timestamptz) returns bigint language sql stable
return extract(epoch from moment) * 1000000;

create function paddock.texts(list jsonb) returns text[] language sql immutable
return array(select jsonb_array_elements_text(nullif(list, 'null')));

-- Lists are paged, newest first. A list selects page_size + 1 items below page_cursor. Its function forces a custom plan, so that
-- filters which were not given drop out, and the right index is used. A `show` that runs queries of its own forces a generic plan
-- again, or they would be planned once for each item.
create function paddock.page_size(params jsonb) returns integer language sql immutable
return coalesce((params ->> 'limit')::integer, 100);

create function paddock.page_cursor(params jsonb) returns bigint language plpgsql immutable as $$
begin
    if params ->> 'after' !~ '^[0-9]{0,18}$' then
        perform paddock.refuse('invalid_request', '"after" must be the "next" of an earlier page of this list.');
    end if;
    return coalesce(nullif(params ->> 'after', '')::bigint, 9223372036854775807);
end
$$;

-- A page ends before the item that would take it past this many bytes, unless that is its first.
create function paddock.page_bytes() returns integer language sql immutable
return 2 * 1024 * 1024;

create function paddock.page_fit(records text[]) returns integer language plpgsql immutable as $$
declare
    record text;
    taken integer := 0;
    bytes bigint := 0;
begin
    foreach record in array records loop
        bytes := bytes + octet_length(record);
        exit when taken > 0 and bytes > paddock.page_bytes();
        taken := taken + 1;
    end loop;
    return taken;
end
$$;

create function paddock.page(params jsonb, items paddock.item[]) returns paddock.reply language plpgsql immutable as $$
declare
    taken integer := paddock.page_fit(array(select record::text from unnest(items[:paddock.page_size(params)])));
begin
    return paddock.reply(200, jsonb_build_object(
        'items', to_jsonb(array(select record from unnest(items[:taken]))),
        'next', case when cardinality(items) > taken then (items[taken]).seq::text end));
end
$$;

-- Effects are what the server does after the commit: wake those who wait on a topic, or poke a worker. They
-- gather in a setting, which is undone with the operation. NOTIFY would hold a global lock through the commit.
create function paddock.effect(effect text) returns text language sql
return set_config('paddock.effects', concat(current_setting('paddock.effects', true), ' ', effect), true);

create function paddock.answer(reply paddock.reply) returns jsonb language sql stable
return jsonb_build_object('status', (reply).status, 'body', (reply).body, 'more', (reply).more,
                          'effects', current_setting('paddock.effects', true));

-- A turn is a lock on rows of paddock.turns, which are made at first use. An advisory lock would not do: any login may
-- take one, a dashboard's too, unless a superuser has withheld that.
--
-- Most kinds have one row. The gate, which many calls hold at once, has several rows, called seats. PostgreSQL is slow when many
-- transactions share one row's lock, and it lets new sharers overtake a transaction that waits for an exclusive lock.
create function paddock.turn_seats(kind text) returns integer language sql immutable
return case kind when 'gate' then 16 else 1 end;

create function paddock.turn_add(id uuid, kind text) returns void language sql
begin atomic
    insert into paddock.turns select id, kind, generate_series(0, paddock.turn_seats(kind) - 1) on conflict do nothing;
end;

-- Waits until no other transaction holds this kind of turn for this tenant or worker, and then holds it until the commit. What
-- the caller counts next, as for a quota, then stays true.
create function paddock.take_turn(id uuid, kind text) returns void language plpgsql as $$
begin
    loop
        perform from paddock.turns t where t.tenant_id = id and t.kind = take_turn.kind order by seat for update;
        exit when found;
        perform paddock.turn_add(id, kind);
    end loop;
end
$$;

-- Takes a turn for the whole installation, unless another transaction has it.
create function paddock.try_turn(kind text) returns boolean language plpgsql as $$
declare
    installation constant uuid := '00000000-0000-0000-0000-000000000000';
begin
    perform paddock.turn_add(installation, kind);
    perform from paddock.turns t where t.tenant_id = installation and t.kind = try_turn.kind for update skip locked;
    return found;
end
$$;
