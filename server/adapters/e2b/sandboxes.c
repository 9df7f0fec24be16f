/* The lifecycle of a sandbox, which is a scope. */
#include "server/adapters/e2b/adapter.h"

#include "server/adapters/e2b/access.h"

#include <string.h>

#define DEFAULT_TIMEOUT_SECONDS 300
#define INTERPRETER "code-interpreter-v1"
#define IDLE_SECONDS 604800 /* the maximum, since E2B's sandboxes keep running until their timeout */

static void reply_created(struct call *call, const struct error *err, json_t *sandbox)
{
    call_reply(call, 201, sandbox);
}

json_t *e2b_ttl(const struct call *call)
{
    json_t *given = json_get(call->body, "timeout");
    if (json_is_integer(given) && !json_integer_value(given))
        return json_integer(1); /* the shortest that there is */
    return given ? json_incref(given) : json_integer(DEFAULT_TIMEOUT_SECONDS);
}

static int check_features(json_t *body, struct error *err)
{
    static const char *const lacking[] = {"pausedRetentionSeconds", "iam"};
    for (size_t i = 0; i < COUNT(lacking); i++)
        if (e2b_asks_for(json_get(body, lacking[i])))
            return fail(err, "invalid_request", "Paddock does not have E2B's \"%s\". Leave it out.",
                        lacking[i]);
    if (e2b_asks_for(json_get(body, "volumeMounts")))
        return fail(err, "invalid_request",
                    "Paddock does not have volumes. Put the files in a template, with `paddock template`.");
    if (json_get(body, "autoPause") && !json_is_boolean(json_get(body, "autoPause")))
        return fail(err, "invalid_request", "\"autoPause\" must be a boolean.");
    return 0;
}

static const char *expiry_of(const json_t *body)
{
    if (!json_flag(body, "autoPause"))
        return "delete";
    return json_is_false(json_get(body, "autoPauseMemory")) ? "pause" : "freeze";
}

json_t *e2b_new_thread(void)
{
    char name[SECRET_HEX_SIZE];
    secret_random_hex(name);
    return json_sprintf(E2B_THREAD_PREFIX "%.24s", name);
}

/* A retry names the same thread, and so finds the scope that the first try made. */
static json_t *thread_of(const struct call *call)
{
    const char *retry_key = http_header(call->http, "Idempotency-Key");
    char name[SECRET_HEX_SIZE];
    if (!retry_key)
        return e2b_new_thread();
    secret_mac(call->key_hash, retry_key, strlen(retry_key), name);
    return json_sprintf(E2B_THREAD_PREFIX "%.24s", name);
}

static void on_created(struct call *call, const struct error *err, json_t *scope)
{
    if (!e2b_failed(call, err))
        e2b_grant(call, scope, json_take(call->params, "ports"), reply_created);
}

static void create(struct call *call, const struct error *failure, json_t *templates)
{
    struct error err;
    const char *kind = e2b_template_kind(call, failure, templates);
    if (!kind)
        return;
    json_t *body = call->body,
           *settings =
               e2b_network_settings(json_get(body, "network"), json_get(body, "allow_internet_access"), &err);
    if (!settings) {
        call_fail(call, &err);
        return;
    }
    bool is_default = !strcmp(kind, "image") && json_is(body, "templateID", "base");
    json_t *name = is_default ? NULL : json_get(body, "templateID");
    json_object_update_new(
        settings,
        json_pack("{s:o,s:b,s:O*,s:o,s:i,s:O*,s:O*,s:O*,s:s,s:O*,s:{s:O*,s:O*}}", "thread_id",
                  thread_of(call), "private", true, kind, name, "ttl_seconds", e2b_ttl(call), "idle_seconds",
                  IDLE_SECONDS, "metadata", json_get(body, "metadata"), "env", json_get(body, "envVars"),
                  "subject", json_get(templates, "subject"), "on_expiry", expiry_of(body), "auto_resume",
                  json_get(json_get(body, "autoResume"), "enabled"), "limits", "cpus",
                  json_get(body, "cpuCount"), "memory_mb", json_get(body, "memoryMB")));
    e2b_sub(call, "scope_create", NULL, settings, on_created);
}

/* The interpreter's clients ask for E2B's own template. An image of that name serves, or else the starter
 * image with kernels, or else the tenant's default. */
static void create_for_interpreter(struct call *call, const struct error *err, json_t *page)
{
    const char *name = "base";
    json_t *image;
    size_t i;
    if (e2b_failed(call, err))
        return;
    json_array_foreach (json_get(page, "items"), i, image)
        if (json_is(image, "name", INTERPRETER) ||
            (json_is(image, "name", "analysis") && !strcmp(name, "base")))
            name = json_str(image, "name");
    json_object_set_new(call->body, "templateID", json_string(name));
    create(call, NULL, NULL);
}

static void choose_origin(struct call *call, const struct error *err, json_t *templates)
{
    if (!err && json_is(call->body, "templateID", INTERPRETER) &&
        !json_array_size(json_get(templates, "items")))
        e2b_sub(call, "image_list", json_pack("{s:i}", "limit", 1000), NULL, create_for_interpreter);
    else
        create(call, err, templates);
}

void e2b_create(struct call *call)
{
    struct error err;
    e2b_shorten_template(call->body, "templateID");
    if (check_features(call->body, &err) ||
        json_object_set_new(call->params, "ports", e2b_port_settings(call->body, &err)))
        call_fail(call, &err);
    else
        e2b_find_template(call, json_get(call->body, "templateID"), choose_origin);
}

static void on_read(struct call *call, const struct error *err, json_t *scope)
{
    if (!e2b_failed(call, err))
        e2b_reply(call, e2b_describe(call, scope));
}

void e2b_info(struct call *call)
{
    e2b_sub(call, "scope_get", NULL, NULL, on_read);
}

static void reply_connected(struct call *call, const struct error *err, json_t *sandbox)
{
    call_reply(call, json_flag(call->params, "was_paused") ? 201 : 200, sandbox);
}

static void on_resumed(struct call *call, const struct error *err, json_t *scope)
{
    if (!e2b_failed(call, err))
        e2b_grant(call, scope, NULL, reply_connected);
}

static void resume(struct call *call, const struct error *err, json_t *scope)
{
    if (e2b_failed(call, err))
        return;
    json_object_set(call->params, "was_paused", json_get(scope, "paused"));
    e2b_sub(call, "scope_resume", NULL, json_pack("{s:o}", "ttl_seconds", e2b_ttl(call)), on_resumed);
}

void e2b_connect(struct call *call)
{
    if (json_get(call->body, "cpuCount") || json_get(call->body, "memoryMB"))
        call_refuse(call, "invalid_request",
                    "Connecting cannot resize a sandbox. Change its scope's \"limits\".");
    else
        e2b_sub(call, "scope_get", NULL, NULL, resume);
}

void e2b_kill(struct call *call)
{
    e2b_sub(call, "scope_delete", NULL, NULL, e2b_reply_done);
}

void e2b_timeout(struct call *call)
{
    if (json_get(call->body, "timeout"))
        e2b_sub(call, "scope_update", NULL, json_pack("{s:o}", "ttl_seconds", e2b_ttl(call)), e2b_reply_done);
    else
        call_refuse(call, "invalid_request", "Give the \"timeout\", in seconds from now.");
}

void e2b_pause(struct call *call)
{
    bool keep = !json_is_false(json_get(call->body, "memory"));
    e2b_sub(call, "scope_pause", NULL, json_pack("{s:b}", "keep_processes", keep), e2b_reply_done);
}

static void on_health(struct call *call, const struct error *err, json_t *scope)
{
    /* Clients ask this to learn whether calls will work. Any call would resume this scope, so make one. */
    if (json_flag(scope, "paused") && json_flag(scope, "auto_resume"))
        e2b_sub(call, "file_stat", NULL, json_pack("{s:s}", "path", "/"), e2b_reply_done);
    else if (!e2b_away(call, err, scope))
        call_reply(call, 204, NULL);
}

void e2b_health(struct call *call)
{
    e2b_sub(call, "scope_get", NULL, NULL, on_health);
}
