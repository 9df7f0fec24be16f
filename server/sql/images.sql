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

-- A tenant's choice follows the image's name.
create function paddock.default_image(t paddock.tenants) returns paddock.images language sql stable
begin atomic
    select i from paddock.usable_images((t).id) i,
        (select case when (t).image_id is not null then paddock.image_reference((t).image_id) ->> 'name' end offset 0) as own (name)
    where replaced_at is null and (i.name = own.name or default_since is not null)
    order by i.name = own.name desc nulls last, default_since desc limit 1;
end;

-- Finds an image by name or id. Null stands for the tenant's default.
create function paddock.image_for(t paddock.tenants, wanted text) returns uuid language plpgsql stable as $$
declare
    image uuid := case when wanted is null then (paddock.default_image(t)).id
                       else (select id from paddock.usable_images(t.id)
                             where wanted = name and replaced_at is null or wanted = id::text
                                or id = (select same_as from paddock.images alias where alias.id::text = wanted) limit 1) end;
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
        'warnings', (i).warnings, 'replaced_at', paddock.rfc3339((i).replaced_at), 'created_at', paddock.rfc3339((i).created_at))
    || case when (c.tenant).id is not null then '{}' else jsonb_build_object('source', (i).source, 'error', (i).error,
        'tenants', (select coalesce(jsonb_agg(name order by name), case when (i).tenants is not null then '[]'::jsonb end)
                    from paddock.tenants where id = any ((i).tenants))) end;

create function paddock.live_image(image uuid) returns paddock.images language plpgsql as $$
declare
    i paddock.images;
begin
    select * into i from paddock.images
    where id = coalesce((select same_as from paddock.images where id = image), image) and removed_at is null;
    if not found then
        perform paddock.not_found('image');
    end if;
    return i;
end
$$;

create function op.image_get(c paddock.call) returns paddock.reply language plpgsql as $$
begin
    return paddock.reply(200, paddock.show(c, paddock.live_image(c.id)));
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

create function paddock.image_apply(i paddock.images, body jsonb) returns void language plpgsql as $$
begin
    update paddock.images
    set default_since = case body -> 'default' when 'true' then clock_timestamp() when 'false' then null else default_since end,
        tenants = case when not body ? 'tenants' then tenants when body -> 'tenants' <> 'null' then
                       array(select paddock.tenant_named(wanted) from unnest(paddock.texts(body -> 'tenants')) as wanted) end
    where id = i.id;
end
$$;

-- Who may use an image, and whether it is the default, go with its name.
create function op.image_update(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    wanted text := (paddock.live_image(c.id)).name;
begin
    perform paddock.image_apply(i, c.body) from (
        select i from paddock.images i where name = wanted and removed_at is null order by seq desc) as newest_first;
    return op.image_get(c);
end
$$;

-- A name that has an image keeps it until the new one is ready.
create function op.image_create(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    given text := c.body ->> 'source';
    pinned text := lower(substring(given from '(?i)^.+@(sha256:[0-9a-f]{64})$'));
    present paddock.images;
    coming paddock.images;
begin
    if pinned is null and (not c.body @> '{"resolve": true}' or given = '' or given ~* '@sha[0-9]+:') then
        perform paddock.refuse('image_not_pinned',
            '"source" must end in @sha256: and 64 hex digits, since a tag can move. To pin the digest that a tag has now, send the tag with "resolve": true.');
    end if;
    perform paddock.take_turn(c.tenant_id, 'images');
    update paddock.images set removed_at = now() where name = c.body ->> 'name' and state = 'failed' and removed_at is null;
    -- The lock keeps it from becoming ready meanwhile.
    select * into coming from paddock.images where name = c.body ->> 'name' and state = 'pulling' and removed_at is null
    for no key update;
    select * into present from paddock.images
    where name = c.body ->> 'name' and state = 'ready' and removed_at is null and replaced_at is null;
    if coming.id is not null then
        if coalesce(coming.digest <> pinned, coming.source <> given || coalesce('@' || coming.digest, '')) then
            perform paddock.refuse('conflict', 'Another image of this name is being fetched. Wait for it, or delete it.');
        end if;
    elsif present.digest = pinned then
        c.id := present.id;
        return paddock.reply(202, (op.image_update(c)).body);
    else
        insert into paddock.images (name, source, digest, default_since, tenants)
        values (c.body ->> 'name', coalesce(left(given, -length(pinned)) || pinned, given), pinned, present.default_since, present.tenants)
        returning * into coming;
        perform paddock.poke(id) from paddock.workers w where paddock.is_up(w);
    end if;
    perform paddock.image_apply(coming, c.body);
    return paddock.reply(202, paddock.show(c, paddock.live_image(coming.id)));
end
$$;

create function op.image_delete(c paddock.call) returns paddock.reply language plpgsql as $$
declare
    i paddock.images := paddock.live_image(c.id);
begin
    -- A scope that is being made holds this row, through its foreign key.
    select * into i from paddock.images where id = i.id for update;
    if exists (select from paddock.scopes where image_id = i.id and state <> 'deleted')
       or i.state = 'ready' and i.replaced_at is null and exists (
           select from paddock.tenants t join paddock.images chosen on chosen.id = t.image_id
           where chosen.name = i.name and t.deleted_at is null) then
        perform paddock.refuse('conflict', 'A scope or a tenant''s default uses the image. Move them with `paddock cutover --image`.');
    elsif exists (select from paddock.templates where image_id = i.id and (i.tenants is null or tenant_id = any (i.tenants))) then
        perform paddock.refuse('conflict', 'A template rests on the image; reporting.templates says whose. Have it deleted, '
                                           'or withdraw the image from its tenant first.');
    end if;
    update paddock.images set removed_at = now() where id = i.id;
    return paddock.reply(204);
end
$$;

-- What workers are told and report ---------------------------------------------------------------------------

-- An image that is not ready is ordered even from a worker that has it, since only a report brings its warnings.
create function paddock.sync_images(worker uuid, has text[]) returns jsonb language plpgsql as $$
begin
    return jsonb_build_object(
        'keep_images', array(select distinct digest from paddock.images where state <> 'failed' and removed_at is null and digest is not null),
        'images', array(select jsonb_build_object('id', id, 'source', source, 'digest', digest) from paddock.images i
                        where state <> 'failed' and removed_at is null and (state = 'pulling' or digest <> all (has))
                          and not exists (select from paddock.image_failures where image_id = i.id and worker_id = worker
                                                                               and failed_at > now() - interval '1 minute')));
end
$$;

-- The first worker to look a tag up decides.
create function paddock.report_image_tag(item jsonb) returns void language plpgsql as $$
declare
    i paddock.images;
    same uuid;
begin
    update paddock.images
    set digest = item ->> 'digest', source = source || coalesce('@' || (item ->> 'digest'), ''), error = item ->> 'error',
        state = case when item ? 'error' then 'failed' else state end
    where id = (item ->> 'id')::uuid and state = 'pulling' and digest is null and removed_at is null returning * into i;
    select id into same from paddock.images
    where name = i.name and digest = i.digest and state = 'ready' and removed_at is null and replaced_at is null;
    if found then
        update paddock.images set removed_at = now(), same_as = same where id = i.id;
        update paddock.images set default_since = i.default_since, tenants = i.tenants where name = i.name and removed_at is null;
    elsif i.digest is not null then
        perform paddock.poke(id) from paddock.workers w where paddock.is_up(w);
    end if;
end
$$;

create function paddock.report_image(worker uuid, item jsonb) returns void language plpgsql as $$
declare
    i paddock.images;
begin
    select * into i from paddock.images where id = (item ->> 'id')::uuid and digest is not null for no key update;
    if i.state = 'pulling' and i.removed_at is null then
        update paddock.images set replaced_at = coalesce(replaced_at, now()), tenants = i.tenants
        where item ->> 'state' = 'ready' and name = i.name and state = 'ready' and removed_at is null;
        update paddock.images
        set state = item ->> 'state', error = case item ->> 'state' when 'failed' then coalesce(item ->> 'error', '') end,
            warnings = paddock.texts(item -> 'warnings'), total_bytes = greatest(total_bytes, (item ->> 'total_bytes')::bigint),
            done_bytes = greatest(done_bytes, (item ->> 'done_bytes')::bigint, case item ->> 'state' when 'ready' then total_bytes end)
        where id = i.id;
    end if;
    if item ->> 'state' = 'ready' then
        update paddock.workers set images = images || i.digest where id = worker and i.digest is not null and i.digest <> all (images);
    elsif item ->> 'state' = 'failed' and i.id is not null then
        insert into paddock.image_failures values (i.id, worker) on conflict (image_id, worker_id) do update set failed_at = now();
    end if;
end
$$;
