/* The file calls that answer at once, and downloads. */
#include "server/adapters/e2b/adapter.h"
#include "server/call/call_start.h"

#include <string.h>

#define DEPTH_MAX 64

static json_t *permissions_of(const json_t *file)
{
    char text[] = "-rwxrwxrwx";
    if (json_is(file, "kind", "directory"))
        text[0] = 'd';
    if (json_is(file, "kind", "symlink"))
        text[0] = 'L';
    for (int bit = 0; bit < 9; bit++)
        if (!(json_int(file, "mode") & 0400 >> bit))
            text[1 + bit] = '-';
    return json_string(text);
}

/* A link has the type of what it leads to. */
static const char *type_of(const json_t *file)
{
    const char *kind = json_get(file, "target_kind") ? "target_kind" : "kind";
    if (json_is(file, kind, "directory"))
        return "FILE_TYPE_DIRECTORY";
    return json_is(file, kind, "symlink") ? "FILE_TYPE_SYMLINK" : "FILE_TYPE_FILE";
}

json_t *e2b_entry(const json_t *file)
{
    const char *path = json_str(file, "path"), *slash = strrchr(path, '/');
    return json_pack(
        "{s:s,s:s,s:s,s:o,s:I,s:o,s:s,s:s,s:s,s:s*,s:O*,s:o*}", "name", slash && slash[1] ? slash + 1 : path,
        "path", path, "type", type_of(file), "size", json_sprintf("%lld", json_int(file, "size")), "mode",
        json_int(file, "mode") & 0777, "permissions", permissions_of(file), "owner", json_str(file, "owner"),
        "group", json_str(file, "group"), "modifiedTime", json_str(file, "modified_at"), "symlinkTarget",
        json_text(file, json_get(file, "resolved_target") ? "resolved_target" : "symlink_target"), "metadata",
        json_get(file, "metadata"), "isSymlink", json_is(file, "kind", "symlink") ? json_true() : NULL);
}

static json_t *path_in(const struct call *call)
{
    return json_pack("{s:o}", "path", e2b_path(json_get(call->body, "path")));
}

static void reply_entry(struct call *call, const struct error *err, json_t *file)
{
    if (e2b_failed(call, err))
        return;
    if (json_is_false(json_get(file, "created")))
        call_refuse(call, "already_exists", "The folder %.400s exists already.", json_str(file, "path"));
    else
        e2b_reply(call, json_pack("{s:o}", "entry", e2b_entry(file)));
}

void e2b_stat(struct call *call)
{
    e2b_sub(call, "file_stat", NULL, path_in(call), reply_entry);
}

void e2b_make_dir(struct call *call)
{
    e2b_sub(call, "file_mkdir", NULL, path_in(call), reply_entry);
}

void e2b_move(struct call *call)
{
    e2b_sub(call, "file_move", NULL,
            json_pack("{s:o,s:o}", "from", e2b_path(json_get(call->body, "source")), "to",
                      e2b_path(json_get(call->body, "destination"))),
            reply_entry);
}

static void on_listed(struct call *call, const struct error *err, json_t *found)
{
    size_t i;
    json_t *file;
    if (e2b_failed(call, err))
        return;
    if (json_flag(found, "truncated")) {
        call_refuse(call, "too_large",
                    "A listing has at most 10,000 entries. List less deeply, or run `find`.");
        return;
    }
    json_t *entries = json_array();
    json_array_foreach (json_get(found, "items"), i, file)
        json_array_append_new(entries, e2b_entry(file));
    e2b_reply(call, json_pack("{s:o}", "entries", entries));
}

void e2b_list_dir(struct call *call)
{
    json_t *body = path_in(call);
    json_int_t depth = json_int(call->body, "depth");
    if (depth)
        json_object_set_new(body, "depth", json_integer(depth < DEPTH_MAX ? depth : DEPTH_MAX));
    e2b_sub(call, "file_list", NULL, body, on_listed);
}

static void on_removed(struct call *call, const struct error *err, json_t *body)
{
    e2b_reply_empty(call, err && !strcmp(err->code, "file_not_found") ? NULL : err, NULL);
}

void e2b_remove(struct call *call)
{
    /* No path would mean the home folder, and all in it. */
    if (!*json_str(call->body, "path")) {
        call_refuse(call, "invalid_request", "Give the \"path\" to remove.");
        return;
    }
    json_t *params = path_in(call);
    json_object_set_new(params, "recursive", json_true());
    e2b_sub(call, "file_delete", params, NULL, on_removed);
}

/* The answer is the same in both protocols, so the call becomes the native one. Only its errors differ. */
void e2b_download(struct call *call)
{
    json_auto_t *query = e2b_query(call);
    json_object_set(call->params, "user", json_get(query, "username"));
    json_object_set_new(call->params, "path", e2b_path(json_get(query, "path")));
    json_object_set_new(call->params, "elevate", json_true());
    json_object_clear(call->body);
    call->route = route_named("file_download");
    call_start(call);
}
