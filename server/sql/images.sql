-- The images that the operator offers.

-- A deleted scope's record names its image even after that was withdrawn.
create function paddock.image_reference(image uuid) returns jsonb
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return (select jsonb_build_object('id', id, 'name', name, 'digest', digest) from paddock.images where id = image);
end
$$;

create function paddock.usable_images(tenant uuid) returns setof paddock.images language sql stable
begin atomic
    select * from paddock.images
    where state = 'ready' and removed_at is null and (tenants is null or tenant = any (tenants));
end;

create function paddock.default_image(t paddock.tenants) returns paddock.images language sql stable
begin atomic
    select i from paddock.usable_images((t).id) i where id = (t).image_id or default_since is not null
    order by id = (t).image_id desc nulls last, default_since desc limit 1;
end;

-- Finds an image by name or id. Null stands for the tenant's default.
create function paddock.image_for(t paddock.tenants, wanted text) returns uuid language plpgsql stable as $$
declare
    image uuid := case when wanted is null then (paddock.default_image(t)).id
                       else (select id from paddock.usable_images(t.id) where wanted in (name, id::text) limit 1) end;
begin
    if image is null then
        perform paddock.refuse('invalid_request', format(
            '%s Set "image" to one that GET /v1/images lists as ready; the operator adds them.',
            coalesce('No ready image is named "' || wanted || '".', 'There is no default image.')));
    end if;
    return image;
end
$$;

-- A tenant sees neither where an image came from nor who else may use it.
create function paddock.show(c paddock.call, i paddock.images) returns jsonb language sql stable
return jsonb_build_object('id', (i).id, 'name', (i).name, 'digest', (i).digest, 'state', (i).state,
        'default', coalesce((i).id = (paddock.default_image(c.tenant)).id, (i).default_since is not null and (i).state = 'pulling'),
        'done_bytes', (i).done_bytes, 'total_bytes', (i).total_bytes, 'error', null,
        'created_at', paddock.rfc3339((i).created_at))
    || case when (c.tenant).id is not null then '{}' else jsonb_build_object('source', (i).source, 'error', (i).error,
        'tenants', (select coalesce(jsonb_agg(name order by name), case when (i).tenants is not null then '[]'::jsonb end)
                    from paddock.tenants where id = any ((i).tenants))) end;

create function op.image_get(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    i paddock.images;
begin
    select * into i from paddock.images where id = c.id and removed_at is null;
    if not found then
        perform paddock.not_found('image');
    end if;
    return paddock.reply(200, paddock.show(c, i));
end
$$;

create function op.image_list(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.page(c.params, array(
        select (seq, paddock.show(c, i))::paddock.item from paddock.images i
        where removed_at is null and seq < paddock.page_cursor(c.params) and name = coalesce(c.params ->> 'name', name)
          and ((c.tenant).id is null or state <> 'failed')
        order by seq desc limit paddock.page_size(c.params) + 1));
end
$$;

create function op.image_update(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    update paddock.images
    set default_since = case c.body -> 'default' when 'true' then clock_timestamp() when 'false' then null else default_since end,
        tenants = case when not c.body ? 'tenants' then tenants when c.body -> 'tenants' <> 'null' then
                       array(select paddock.tenant_named(wanted) from unnest(paddock.texts(c.body -> 'tenants')) as wanted) end
    where id = c.id;
    return op.image_get(c);
end
$$;

create function op.image_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    pinned text := lower(substring(c.body ->> 'source' from '(?i)^.+@(sha256:[0-9a-f]{64})$'));
    i paddock.images;
begin
    if pinned is null then
        perform paddock.refuse('image_not_pinned',
            '"source" must end in @sha256: and 64 hex digits, since a tag can move. `skopeo inspect` prints an image''s digest.');
    end if;
    perform paddock.take_turn(c.tenant_id, 'images');
    update paddock.images set removed_at = now() where name = c.body ->> 'name' and state = 'failed' and removed_at is null;
    select * into i from paddock.images where name = c.body ->> 'name' and removed_at is null;
    if not found then
        insert into paddock.images (name, source, digest)
        values (c.body ->> 'name', left(c.body ->> 'source', -length(pinned)) || pinned, pinned) returning * into i;
        perform paddock.poke(id) from paddock.workers w where paddock.is_up(w);
    elsif i.digest <> pinned then
        perform paddock.refuse('conflict', 'An image of this name has another digest. Choose another name, and move scopes to it with `paddock cutover --image`.');
    end if;
    c.id := i.id;
    return paddock.reply(202, (op.image_update(c)).body);
end
$$;

create function op.image_delete(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    -- A scope that is being made holds this row, through its foreign key.
    perform from paddock.images where id = c.id for update;
    perform op.image_get(c);
    if exists (select from paddock.scopes where image_id = c.id and state <> 'deleted')
       or exists (select from paddock.tenants where image_id = c.id and deleted_at is null) then
        perform paddock.refuse('conflict', 'A scope or a tenant''s default uses the image. Move them with `paddock cutover --image`.');
    end if;
    update paddock.images set removed_at = now() where id = c.id;
    return paddock.reply(204);
end
$$;
