/* An E2B template is one of the tenant's templates or, failing that, an image. */
#include "server/adapters/e2b/adapter.h"

#include <string.h>

void e2b_shorten_template(json_t *holder, const char *member)
{
    const char *text = json_text(holder, member);
    if (!text || strlen(text) != json_string_length(json_get(holder, member)))
        return;
    const char *slash = strchr(text, '/'), *name = slash ? slash + 1 : text, *tag = strchrnul(name, ':');
    bool is_default = !strcmp(tag, ":default") || !strcmp(tag, ":latest");
    json_object_set_new(holder, member,
                        json_stringn_nocheck(name, is_default ? (size_t)(tag - name) : strlen(name)));
}

void e2b_find_template(struct call *call, const json_t *name, e2b_step *next)
{
    const char *text = json_is_string(name) ? json_string_value(name) : "";
    if (id_valid(text))
        e2b_sub(call, "template_get", json_pack("{s:s}", "template", text), NULL, next);
    else if (*text)
        e2b_sub(call, "template_list",
                json_pack("{s:o,s:b}", "name", json_from_bytes(text, strcspn(text, "@")), "usable", true),
                NULL, next);
    else
        next(call, NULL, NULL);
}

/* `found` is a page, or a record. */
static bool has_any(const json_t *found)
{
    return json_get(found, "id") || json_array_size(json_get(found, "items"));
}

/* What cannot be a template's name may still be an image's. */
const char *e2b_template_kind(struct call *call, const struct error *err, const json_t *page)
{
    if (err && (!strcmp(err->code, "invalid_request") || !strcmp(err->code, "not_found")))
        return "image";
    if (e2b_failed(call, err))
        return NULL;
    return has_any(page) ? "template" : "image";
}

static void on_found(struct call *call, const struct error *err, json_t *page)
{
    if (e2b_failed(call, err))
        return;
    if (has_any(page))
        e2b_reply(call,
                  json_pack("{s:O,s:b}", "templateID", json_get(call->params, "name"), "public", false));
    else
        call_refuse(call, "not_found", "No template or image has this name. See `paddock template list`.");
}

static void on_templates(struct call *call, const struct error *err, json_t *page)
{
    const char *kind = e2b_template_kind(call, err, page);
    json_t *name = json_is(call->params, "name", "base") ? NULL : json_get(call->params, "name");
    if (kind && !strcmp(kind, "template"))
        on_found(call, NULL, page);
    else if (kind)
        e2b_sub(call, "image_list", json_pack("{s:O*}", "name", name), NULL, on_found);
}

void e2b_template(struct call *call)
{
    e2b_shorten_template(call->params, "name");
    e2b_find_template(call, json_get(call->params, "name"), on_templates);
}
