#include "cli/admin/seed.h"

#include "cli/admin/child.h"
#include "paddock/base/embedded.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/base/process.h"

#include <string.h>

#define WAIT_SECONDS 120

/* Takes `body`, and drops the answer. */
static int call(struct client *api, const char *method, const char *path, json_t *body, struct error *err)
{
    json_auto_t *answer = client_call(api, method, path, body, err);
    return answer ? 0 : -1;
}

static json_t *find(const json_t *items, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(items); i++)
        if (json_is(json_array_get(items, i), key, text))
            return json_array_get(items, i);
    return NULL;
}

int seed_await_server(struct client *api, struct error *err)
{
    for (double deadline = loop_now() + WAIT_SECONDS; call(api, "GET", "/readyz", NULL, err);)
        if (child_pause(deadline, err))
            return -1;
    return 0;
}

int seed_await_worker(struct client *api, const char *worker_url, struct error *err)
{
    for (double deadline = loop_now() + WAIT_SECONDS;;) {
        json_auto_t *workers = client_list(api, "/v1/workers", 0, err);
        if (json_is(find(workers, "url", worker_url), "state", "up"))
            return 0;
        if (workers)
            fail(err, "worker_unavailable", "the worker has not called the server");
        if (child_pause(deadline, err))
            return -1;
    }
}

char *seed_tenant(struct client *api, const char *old_key, struct error *err)
{
    AUTO_CLIENT struct client tenant = {.url = api->url, .key = old_key};
    if (old_key && !call(&tenant, "GET", "/v1/tenant", NULL, err))
        return xstrdup(old_key);
    json_auto_t *named = client_list(api, "/v1/tenants?name=dev", 0, err);
    if (!named)
        return NULL;
    const char *id = json_text(json_array_get(named, 0), "id");
    json_auto_t *made = id ? client_call(api, "POST", PATH("/v1/tenants/%s/keys", id), json_object(), err)
                           : client_call(api, "POST", "/v1/tenants", json_pack("{s:s}", "name", "dev"), err);
    return made ? xstrdup(json_str(made, "key")) : NULL;
}

static int save_recipe(const char *dir, const char *name, struct error *err)
{
    return file_save(PATH("%s/%s", dir, name), embedded_find(PATH("deploy/images/%s", name))->data, 0600,
                     err);
}

static json_t *add_busybox(struct client *api, const char *dir, bool is_default, struct error *err)
{
    AUTO_FREE char *output = NULL;
    const char *folder = PATH("%s/busybox", dir);
    if (file_make_folder(folder, 0755, err) || save_recipe(folder, "layout.sh", err) ||
        save_recipe(folder, "busybox.sh", err) ||
        process_run(
            &(struct process){.argv = ARGV("sh", PATH("%s/busybox.sh", folder), folder), .output = &output},
            err))
        return NULL;
    /* The source is the last line; a warning may come before it. */
    const char *printed = options_trim(output), *newline = strrchr(printed, '\n');
    return client_call(api, "POST", "/v1/images",
                       json_pack("{s:s,s:s,s:b}", "name", "busybox", "source",
                                 newline ? newline + 1 : printed, "default", is_default),
                       err);
}

static int await_image(struct client *api, const char *id, struct error *err)
{
    for (double deadline = loop_now() + WAIT_SECONDS;;) {
        json_auto_t *image = client_call(api, "GET", PATH("/v1/images/%s", id), NULL, err);
        if (!image || json_is(image, "state", "ready"))
            return image ? 0 : -1;
        fail(err, "internal", "the image busybox is not ready: %s",
             json_str(image, json_get(image, "error") ? "error" : "state"));
        if (json_is(image, "state", "failed") || child_pause(deadline, err))
            return -1;
    }
}

int seed_image(struct client *api, const char *dir, struct error *err)
{
    json_auto_t *images = client_list(api, "/v1/images", 0, err);
    if (!images)
        return -1;
    const json_t *old = find(images, "name", "busybox");
    if (old && !json_is(old, "state", "failed"))
        return await_image(api, json_str(old, "id"), err);
    if (old && call(api, "DELETE", PATH("/v1/images/%s", json_str(old, "id")), NULL, err))
        return -1;

    bool other_default = false;
    for (size_t i = 0; i < json_array_size(images); i++)
        other_default |= json_array_get(images, i) != old && json_flag(json_array_get(images, i), "default");
    json_auto_t *added = add_busybox(api, dir, !other_default, err);
    return added ? await_image(api, json_str(added, "id"), err) : -1;
}
