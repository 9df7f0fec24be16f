-- The operator's exceptions to DNS and to the address guard. They reach workers as a part of each scope's policy.

-- A pin that names the tenant beats one for all.
create function paddock.pins_of(tenant uuid) returns jsonb[] language plpgsql stable as $$
begin
    return array(select distinct on (host) jsonb_build_object('host', host, 'address', host(address), 'port', coalesce(port, 0))
                 from paddock.host_pins where tenants is null or tenant = any (tenants) order by host, tenants is null);
end
$$;

create function paddock.show(p paddock.host_pins) returns jsonb language sql stable
return jsonb_build_object(
    'id', (p).id, 'host', (p).host, 'address', host((p).address), 'port', (p).port, 'created_at', paddock.rfc3339((p).created_at),
    'tenants', (select coalesce(jsonb_agg(name order by name), case when (p).tenants is not null then '[]'::jsonb end)
                from paddock.tenants where id = any ((p).tenants) and deleted_at is null));

create function paddock.pin_of(c paddock.call) returns paddock.host_pins language plpgsql as $$
declare
    p paddock.host_pins;
begin
    select * into p from paddock.host_pins where id = c.id;
    if not found then
        perform paddock.not_found('pin');
    end if;
    return p;
end
$$;

-- Gives these tenants, or with null all, a new policy.
create function paddock.pins_changed(whose uuid[]) returns void language plpgsql as $$
begin
    update paddock.tenants set policy_revision = policy_revision + 1 where whose is null or id = any (whose);
    perform paddock.poke(id) from paddock.workers w where paddock.is_up(w);
end
$$;

-- Applies the request's members to a pin, and stores it.
create function paddock.pin_write(c paddock.call, p paddock.host_pins) returns jsonb language plpgsql as $$
declare
    rival uuid;
begin
    update paddock.host_pins
    set address = coalesce((c.body ->> 'address')::inet, address),
        port = case when c.body ? 'port' then (c.body ->> 'port')::integer else port end,
        tenants = case when not c.body ? 'tenants' then tenants when c.body -> 'tenants' <> 'null' then
                       array(select paddock.tenant_named(wanted) from unnest(paddock.texts(c.body -> 'tenants')) as wanted) end
    where id = p.id returning * into p;
    select id into rival from paddock.host_pins
    where host = p.host and id <> p.id and (tenants && p.tenants or tenants is null and p.tenants is null) limit 1;
    if found then
        perform paddock.refuse('conflict', format('%s already has the pin %s for %s. Change or delete that one.', p.host, rival,
                                                  case when p.tenants is null then 'all tenants' else 'one of these tenants' end));
    end if;
    perform paddock.pins_changed(p.tenants);
    return paddock.show(p);
end
$$;

create function op.pin_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    p paddock.host_pins;
begin
    perform paddock.take_turn(c.tenant_id, 'pins');
    if (select count(*) from paddock.host_pins) >= 256 then
        perform paddock.refuse('conflict', 'An installation has at most 256 pins. Delete one first.');
    end if;
    insert into paddock.host_pins (host, address) values (c.body ->> 'host', (c.body ->> 'address')::inet) returning * into p;
    return paddock.reply(201, paddock.pin_write(c, p));
end
$$;

create function op.pin_get(c paddock.call) returns paddock.reply language sql
return paddock.reply(200, paddock.show(paddock.pin_of(c)));

create function op.pin_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(p))::paddock.item from paddock.host_pins p
        where seq < paddock.page_cursor(c.params) and host = coalesce(c.params ->> 'host', host)
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function op.pin_update(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    p paddock.host_pins;
begin
    perform paddock.take_turn(c.tenant_id, 'pins');
    p := paddock.pin_of(c);
    perform paddock.pins_changed(p.tenants);
    return paddock.reply(200, paddock.pin_write(c, p));
end
$$;

create function op.pin_delete(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    perform paddock.take_turn(c.tenant_id, 'pins');
    perform paddock.pins_changed((paddock.pin_of(c)).tenants);
    delete from paddock.host_pins where id = c.id;
    return paddock.reply(204);
end
$$;
