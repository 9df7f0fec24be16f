/* Watching a folder, as a stream. */
#include "server/adapters/e2b/watch.h"

#include "server/call/call_sub.h"

#include <ctype.h>
#include <string.h>

const struct error watch_folder_gone = {"file_not_found", "The watched folder was removed or moved."};

json_t *watch_change(const struct call *call, const char *name, const json_t *data)
{
    const char *root = json_str(call->params, "root"), *path = json_text(data, "path");
    if (!path || strncmp(path, root, strlen(root)) != 0)
        return NULL;
    path += strlen(root);
    AUTO_FREE char *type = xprintf("EVENT_TYPE_%s", name);
    for (char *c = type; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    const json_t *file = json_get(data, "entry");
    return json_pack("{s:s,s:s,s:o*}", "name", path + (*path == '/'), "type", type, "entry",
                     file ? e2b_entry(file) : NULL);
}

void watch_find_root(struct call *call, e2b_step *next)
{
    e2b_sub(call, "file_stat", NULL, json_pack("{s:o}", "path", e2b_path(json_get(call->body, "path"))),
            next);
}

void watch_start(struct call *parent, const struct call *request, const json_t *folder,
                 const struct call_sink *sink)
{
    json_t *root = json_get(folder, "path");
    json_object_set(parent->params, "root", root);
    call_sub(parent, "file_watch",
             e2b_params(request, json_pack("{s:O,s:b,s:b}", "path", root, "entries",
                                           json_flag(request->body, "includeEntry"), "recursive",
                                           json_flag(request->body, "recursive"))),
             NULL, NULL, sink);
}

static void stream_event(struct call *call, const char *name, json_t *data)
{
    json_t *change = watch_change(call, name, data);
    if (change)
        e2b_stream_send(call, json_pack("{s:o}", "filesystem", change));
    else if (!strcmp(name, "ready"))
        e2b_stream_send(call, json_pack("{s:{}}", "start"));
}

static void stream_ended(struct call *call, const struct error *err, json_t *body)
{
    e2b_word_error(call, err ? err : &watch_folder_gone);
}

static void start_stream(struct call *call, const struct error *err, json_t *folder)
{
    if (!e2b_failed(call, err))
        watch_start(call, call, folder,
                    &(struct call_sink){.on_reply = stream_ended, .on_event = stream_event});
}

static void on_open(struct call *call)
{
    e2b_stream_limit(call);
    watch_find_root(call, start_stream);
}

void e2b_watch(struct call *call)
{
    e2b_stream_open(call, json_pack("{s:{}}", "keepalive"), on_open);
}
