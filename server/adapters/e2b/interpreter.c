/* E2B's code interpreter. A context's id is its name, and a language's default context is named as the
 * language. */
#include "server/adapters/e2b/adapter.h"
#include "server/adapters/e2b/cell_lines.h"

#include <ctype.h>
#include <string.h>

/* E2B's contexts start in their user's home, which its clients know by this name. */
#define HOME "/home/user"

/* Clients expect these contexts from the start. Their kernels are started at first use, as any other's is. */
static const char *const defaults[] = {"python", "javascript"};

struct start {
    struct call *client;
};

static json_t *language_of(const json_t *body)
{
    const char *given = json_str(body, "language");
    char name[80];
    size_t size = 0;
    for (given += strspn(given, " \t\r\n"); size < sizeof name - 1 && given[size]; size++)
        name[size] = (char)tolower((unsigned char)given[size]);
    while (size && isspace((unsigned char)name[size - 1]))
        size--;
    name[size] = '\0';
    if (!strcmp(name, "js") || !strcmp(name, "ts"))
        return json_string(*name == 'j' ? "javascript" : "typescript");
    return size ? json_from_bytes(name, size) : json_string("python");
}

static bool is_missing(const struct error *err)
{
    return err && (!strcmp(err->code, "not_found") || !strcmp(err->code, "invalid_request"));
}

static bool is_default(const char *name)
{
    for (size_t i = 0; i < COUNT(defaults); i++)
        if (!strcmp(defaults[i], name))
            return true;
    return false;
}

static void refuse_unknown(struct call *call)
{
    call_refuse(call, "no_process", "The context was not found.");
}

static void on_started(struct call *stand_in, const struct error *err, json_t *cell)
{
    struct call *call = CALL_CONTEXT(stand_in, struct start)->client;
    if (!e2b_failed(call, err) && call_is_over(call))
        e2b_cell_interrupt(call, json_str(cell, "id"));
    else if (!err)
        e2b_cell_follow(call, json_str(cell, "id"));
    call_charge(call, 0);
    call_release(call);
    call_drop(stand_in);
}

/* A stand-in starts the cell, so that it can be interrupted even if the client leaves before its id is known.
 */
static void start_cell(struct call *call, const struct error *err, json_t *context)
{
    const json_t *body = call->body;
    json_t *named = json_get(body, "context_id");
    if (is_missing(err) && named && !is_default(json_str(body, "context_id"))) {
        refuse_unknown(call);
        return;
    }
    if (!is_missing(err) && e2b_failed(call, err))
        return;
    struct call *stand_in = e2b_cell_stand_in(call);
    CALL_CONTEXT_NEW(stand_in, struct start, NULL)->client = call;
    call_hold(call);
    json_t *cell = json_pack("{s:O*,s:O*,s:i,s:b}", "code", json_get(body, "code"), "env",
                             json_get(body, "env_vars"), "timeout_seconds", 0, "background", true);
    json_object_update_new(cell, err ? json_pack("{s:o,s:s}", "language",
                                                 named ? json_incref(named) : language_of(body), "cwd", "~")
                                     : json_pack("{s:O}", "context", json_get(context, "name")));
    json_object_clear(call->body);
    e2b_sub(stand_in, "cell_create", NULL, cell, on_started);
}

void e2b_execute(struct call *call)
{
    json_t *named = json_get(call->body, "context_id");
    if (named && json_get(call->body, "language"))
        call_refuse(call, "invalid_request", "Give \"context_id\" or \"language\", not both.");
    else
        e2b_sub(call, "context_get",
                json_pack("{s:o}", "name", named ? json_incref(named) : language_of(call->body)), NULL,
                start_cell);
}

static json_t *describe(const char *id, const char *language, const char *cwd)
{
    return json_pack("{s:s,s:s,s:o}", "id", id, "language", language, "cwd",
                     *cwd == '~' ? json_sprintf(HOME "%s", cwd + 1) : json_string(cwd));
}

static void on_context_made(struct call *call, const struct error *err, json_t *cell)
{
    if (e2b_failed(call, err))
        return;
    if (json_is(cell, "state", "exited"))
        e2b_reply(call, describe(json_str(cell, "context"), json_str(cell, "language"),
                                 json_str(call->body, "cwd")));
    else
        call_refuse(call, "invalid_request", "The kernel did not start. %s", json_str(cell, "error"));
}

/* An empty cell starts the kernel, and is not counted. Only root can work in root's home. */
void e2b_context_create(struct call *call)
{
    char id[ID_SIZE];
    id_random(id);
    json_t *cwd = e2b_path(json_get(call->body, "cwd"));
    json_object_set_new(call->body, "cwd", cwd);
    const char *path = json_string_value(cwd);
    bool as_root = !strcmp(path, "/root") || !strncmp(path, "/root/", strlen("/root/"));
    e2b_sub(call, "cell_create", NULL,
            json_pack("{s:s,s:s,s:o,s:O,s:s*}", "code", "", "context", id, "language",
                      language_of(call->body), "cwd", cwd, "user", as_root ? "root" : NULL),
            on_context_made);
}

static void on_listed(struct call *call, const struct error *err, json_t *page)
{
    const json_t *items = json_get(page, "items");
    if (e2b_failed(call, err))
        return;
    json_auto_t *by_id = json_object();
    json_t *list = json_array(), *each;
    const char *id;
    for (size_t i = 0; i < COUNT(defaults); i++)
        json_object_set_new(by_id, defaults[i], describe(defaults[i], defaults[i], "~"));
    for (size_t i = json_array_size(items); i--;) {
        each = json_array_get(items, i);
        id = json_str(each, "name");
        json_object_set_new(by_id, id, describe(id, json_str(each, "language"), json_str(each, "cwd")));
    }
    json_object_foreach (by_id, id, each)
        json_array_append(list, each);
    e2b_reply(call, list);
}

void e2b_context_list(struct call *call)
{
    e2b_sub(call, "context_list", NULL, NULL, on_listed);
}

static void on_changed(struct call *call, const struct error *err, json_t *context)
{
    if (is_missing(err) && !is_default(json_str(call->params, "context")))
        refuse_unknown(call);
    else
        e2b_reply_empty(call, is_missing(err) ? NULL : err, NULL);
}

void e2b_context_restart(struct call *call)
{
    e2b_sub(call, "context_restart", json_pack("{s:O}", "name", json_get(call->params, "context")), NULL,
            on_changed);
}

void e2b_context_delete(struct call *call)
{
    e2b_sub(call, "context_delete", json_pack("{s:O}", "name", json_get(call->params, "context")), NULL,
            on_changed);
}
