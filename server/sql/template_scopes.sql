-- Starting a scope from a template. Nothing is copied: the scope's disk lies over the template's tree.

-- A scope holds its template's tree under this name, since under its own it holds what its workspace lies over.
create function paddock.template_holder(scope uuid) returns uuid language sql immutable
return encode(substring(sha256(uuid_send(scope)) for 16), 'hex')::uuid;

-- The template for a new scope of this subject, locked so that it cannot be deleted before the commit.
create function paddock.template_use(c paddock.call, whose text, body jsonb) returns paddock.templates language plpgsql as $$
declare
    tenant uuid := c.tenant_id;
    t paddock.templates := paddock.template_find(tenant, coalesce(whose, ''), body ->> 'template');
begin
    perform from paddock.templates where tenant_id = tenant and id = t.id for key share;
    if not found or t.private and not paddock.sees(c.key, t) then
        perform paddock.refuse('not_found', format(
            'There is no template "%s" for this scope. GET /v1/templates lists them; a subject''s own needs that "subject".',
            body ->> 'template'));
    elsif not exists (select from paddock.usable_images(tenant) where id = t.image_id) then
        perform paddock.refuse('conflict', 'The template was made on an image that this tenant can no longer use. Make it again.');
    elsif body ->> 'image' not in (t.image_id::text, paddock.image_reference(t.image_id) ->> 'name') then
        perform paddock.refuse('invalid_request', 'A template has its own image. Leave "image" out.');
    end if;
    return t;
end
$$;

-- These rules, less whatever is wider than `ceiling`.
create function paddock.narrowed(rules jsonb, ceiling jsonb) returns jsonb language plpgsql immutable as $$
declare
    allowed jsonb := paddock.rule_set(ceiling -> 'allow');
    name text;
begin
    rules := rules || jsonb_build_object('allow', array(
        select rule from jsonb_array_elements_text(rules -> 'allow') as rule
        where paddock.rules_allow(allowed, paddock.rule_name(rule), paddock.rule_port(rule))));
    for name in select jsonb_object_keys(rules || ceiling) loop
        if paddock.widening(ceiling, ceiling - name || jsonb_strip_nulls(jsonb_build_object(name, rules -> name))) is not null then
            rules := rules - name || jsonb_strip_nulls(jsonb_build_object(name, ceiling -> name));
        end if;
    end loop;
    return rules;
end
$$;

-- Lays a template's settings over the tenant's defaults. Both the ceilings and the defaults may have been lowered since it
-- was made, and only a maker that could widen them keeps what it chose.
create function paddock.template_apply(tenant paddock.tenants, t paddock.templates, s paddock.scopes) returns paddock.scopes
language plpgsql stable as $$
begin
    s.image_id := t.image_id;
    s.profile := case when t.may_widen or s.profile = 'standard' then t.profile else s.profile end;
    s.sudo := t.sudo and s.profile = 'standard';
    s.limits := (select jsonb_object_agg(key, least(value::numeric, (tenant.quotas ->> ('max_' || key))::numeric)) from jsonb_each(t.limits));
    s.network := case when t.may_widen then t.network else paddock.narrowed(t.network, s.network) end;
    s.env := s.env || t.env;
    return s;
end
$$;

-- Gives a scope that was just made the template's files and services.
create function paddock.template_attach(c paddock.call, t paddock.templates, s paddock.scopes) returns paddock.scopes
language plpgsql as $$
begin
    insert into paddock.services (tenant_id, scope_id, name, spec, shown, env, owner_id, key_id, interactive, due_at)
    select tenant_id, s.id, name, spec, shown, env, s.primary_owner_id, (c.key).id, interactive, null
    from paddock.template_services where tenant_id = t.tenant_id and template_id = t.id order by seq;
    update paddock.scopes set template = paddock.template_reference(t), template_tree = t.tree_id, has_services = found
    where tenant_id = s.tenant_id and id = s.id returning * into s;
    perform paddock.tree_hold(s.tenant_id, t.tree_id, paddock.template_holder(s.id)), paddock.template_want(t);
    return s;
end
$$;

-- Whether a scope started from what a request names. The name may have a newer version by now, or none.
create function paddock.is_of_template(s paddock.scopes, wanted text) returns boolean language sql immutable
return coalesce(wanted in ((s).template ->> 'id', (s).template ->> 'name',
                           ((s).template ->> 'name') || '@' || ((s).template ->> 'version')), false);
