/* E2B's secrets are those of the key's subject, or the tenant's if it has none. One that is made here has no
 * hosts, so it goes only where a header rule says. The call's `params` keep the `subject` and the `name`. */
#include "server/adapters/e2b/adapter.h"

#include <string.h>

#define ID_PREFIX "sec_"

/* NULL for another holder's. */
static json_t *describe(const struct call *call, const json_t *secret)
{
    if (strcmp(json_str(secret, "subject"), json_str(call->params, "subject")) != 0)
        return NULL;
    return json_pack("{s:s+,s:s,s:I,s:O,s:s,s:s}", "secretID", ID_PREFIX, json_str(secret, "name"), "name",
                     json_str(secret, "name"), "currentVersion", json_int(secret, "version"), "metadata",
                     json_get(secret, "metadata"), "createdAt", json_str(secret, "created_at"), "updatedAt",
                     json_str(secret, "updated_at"));
}

static void reply_secret(struct call *call, const struct error *err, json_t *secret)
{
    if (e2b_failed(call, err))
        return;
    json_auto_t *described = describe(call, secret);
    call_reply(call, strchr(call->route->path, '{') ? 200 : 201, described);
}

/* Takes the caller's record, and gives the parameters that name the secret. NULL if it has answered a
 * failure. */
static json_t *address(struct call *call, const struct error *err, const json_t *caller)
{
    const char *name = json_text(call->params, "name");
    if (e2b_failed(call, err))
        return NULL;
    if (name && !strncmp(name, ID_PREFIX, strlen(ID_PREFIX)))
        json_object_set_new(call->params, "name", json_string_nocheck(name + strlen(ID_PREFIX)));
    json_object_set(call->params, "subject", json_get(caller, "subject"));
    return json_pack("{s:O*,s:O*}", "name", json_get(call->params, "name"), "subject",
                     json_get(caller, "subject"));
}

/* The native call replaces the whole secret, so it is given what `old` had. */
static void put(struct call *call, const json_t *old)
{
    static const char *const kept[] = {"hosts", "header", "format", "basic_user", "env", "metadata"};
    json_t *body = json_pack("{s:[],s:O*,s:O*}", "hosts", "value", json_get(call->body, "value"), "subject",
                             json_get(call->params, "subject"));
    for (size_t i = 0; i < COUNT(kept); i++)
        json_object_set(body, kept[i], json_get(old, kept[i]));
    json_object_set(body, "metadata", json_get(call->body, "metadata"));
    e2b_sub(call, "secret_put", json_pack("{s:O}", "name", json_get(call->params, "name")), body,
            reply_secret);
}

static void put_if_new(struct call *call, const struct error *err, json_t *old)
{
    if (!err)
        call_refuse(call, "conflict", "A secret of this name exists already. Update it.");
    else if (!strcmp(err->code, "not_found"))
        put(call, NULL);
    else
        e2b_word_error(call, err);
}

static void put_if_found(struct call *call, const struct error *err, json_t *old)
{
    if (!e2b_failed(call, err))
        put(call, old);
}

static void run(struct call *call, const char *operation, json_t *params, e2b_step *next)
{
    if (params)
        e2b_sub(call, operation, params, NULL, next);
}

static void create(struct call *call, const struct error *err, json_t *caller)
{
    run(call, "secret_get", address(call, err, caller), put_if_new);
}

void e2b_secret_create(struct call *call)
{
    const char *name = json_str(call->body, "name");
    json_object_set(call->params, "name", json_get(call->body, "name"));
    if (!*name || !strncasecmp(name + strspn(name, " \t\r\n"), ID_PREFIX, strlen(ID_PREFIX)))
        call_refuse(call, "invalid_request",
                    "Give the secret a \"name\" that does not start with " ID_PREFIX ".");
    else
        e2b_sub(call, "whoami", NULL, NULL, create);
}

static void update(struct call *call, const struct error *err, json_t *caller)
{
    run(call, "secret_get", address(call, err, caller), put_if_found);
}

void e2b_secret_update(struct call *call)
{
    e2b_sub(call, "whoami", NULL, NULL, update);
}

static void get(struct call *call, const struct error *err, json_t *caller)
{
    run(call, "secret_get", address(call, err, caller), reply_secret);
}

void e2b_secret_get(struct call *call)
{
    e2b_sub(call, "whoami", NULL, NULL, get);
}

static void destroy(struct call *call, const struct error *err, json_t *caller)
{
    run(call, "secret_delete", address(call, err, caller), e2b_reply_done);
}

void e2b_secret_delete(struct call *call)
{
    e2b_sub(call, "whoami", NULL, NULL, destroy);
}

static void on_listed(struct call *call, const struct error *err, json_t *page)
{
    if (!e2b_failed(call, err))
        e2b_reply_page(call, page, describe);
}

static void list(struct call *call, const struct error *err, json_t *caller)
{
    json_auto_t *query = e2b_query(call);
    json_t *params = address(call, err, caller);
    json_object_set(params, "limit", json_get(query, "limit"));
    json_object_set(params, "after", json_get(query, "nextToken"));
    run(call, "secret_list", params, on_listed);
}

void e2b_secret_list(struct call *call)
{
    e2b_sub(call, "whoami", NULL, NULL, list);
}
