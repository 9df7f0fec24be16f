/* Forks a sandbox: saves it as a private template, makes the new scopes from that one by one, and deletes the
 * template. If the client leaves or the server dies meanwhile, the template expires. */
#include "server/adapters/e2b/adapter.h"

#include "server/adapters/e2b/access.h"

#include <string.h>

#define COUNT_MAX 100
#define TEMPLATE_SECONDS 3600

struct fork {
    json_t *settings; /* of each new scope */
    json_t *results, *source_id;
    size_t count;
};

static void clear(struct call *call)
{
    struct fork *fork = CALL_CONTEXT(call, struct fork);
    json_decref(fork->settings);
    json_decref(fork->results);
    json_decref(fork->source_id);
}

static void reply(struct call *call, const struct error *ignored, json_t *body)
{
    call_reply(call, 201, CALL_CONTEXT(call, struct fork)->results);
}

static e2b_step on_created;

static void go_on(struct call *call)
{
    struct fork *fork = CALL_CONTEXT(call, struct fork);
    if (json_array_size(fork->results) == fork->count) {
        e2b_sub(call, "template_delete", json_pack("{s:O}", "template", json_get(fork->settings, "template")),
                NULL, reply);
        return;
    }
    json_t *settings = json_deep_copy(fork->settings);
    json_object_set_new(settings, "thread_id", e2b_new_thread());
    e2b_sub(call, "scope_create", NULL, settings, on_created);
}

static void on_granted(struct call *call, const struct error *err, json_t *sandbox)
{
    json_array_append_new(CALL_CONTEXT(call, struct fork)->results, json_pack("{s:O}", "sandbox", sandbox));
    go_on(call);
}

static void on_created(struct call *call, const struct error *err, json_t *scope)
{
    struct fork *fork = CALL_CONTEXT(call, struct fork);
    if (!err) {
        e2b_grant(call, scope, json_pack("{s:O}", "like", fork->source_id), on_granted);
        return;
    }
    json_array_append_new(fork->results,
                          json_pack("{s:{s:i,s:o}}", "error", "code", error_status(err->code), "message",
                                    json_from_bytes(err->detail, strlen(err->detail))));
    go_on(call);
}

static void on_saved(struct call *call, const struct error *err, json_t *template)
{
    if (e2b_failed(call, err))
        return;
    json_object_set(CALL_CONTEXT(call, struct fork)->settings, "template", json_get(template, "id"));
    go_on(call);
}

static void on_read(struct call *call, const struct error *err, json_t *scope)
{
    static const char *const kept[] = {"subject",      "metadata",  "skills",
                                       "idle_seconds", "on_expiry", "auto_resume"};
    if (e2b_failed(call, err))
        return;
    for (size_t i = 0; i < COUNT(kept); i++)
        json_object_set(CALL_CONTEXT(call, struct fork)->settings, kept[i], json_get(scope, kept[i]));
    CALL_CONTEXT(call, struct fork)->source_id = json_incref(json_get(scope, "id"));
    json_object_del(call->params, "scope"); /* the calls from here on are not about it */
    e2b_sub(call, "template_create", NULL,
            json_pack("{s:s,s:O,s:b,s:b,s:i}", "name", "e2b-fork", "from_scope", json_get(scope, "id"),
                      "private", true, "keep_env", true, "ttl_seconds", TEMPLATE_SECONDS),
            on_saved);
}

void e2b_fork(struct call *call)
{
    json_int_t count = json_get(call->body, "count") ? json_int(call->body, "count") : 1;
    if (count < 1 || count > COUNT_MAX) {
        call_refuse(call, "invalid_request", "\"count\" must be from 1 to %d.", COUNT_MAX);
        return;
    }
    *CALL_CONTEXT_NEW(call, struct fork, clear) = (struct fork){
        json_pack("{s:b,s:o}", "private", true, "ttl_seconds", e2b_ttl(call)), json_array(), NULL, count};
    e2b_sub(call, "scope_get", NULL, NULL, on_read);
}
