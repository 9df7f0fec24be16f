/* The verbs for snapshots, and the commands fork, diff, merge and restore. */
#include "cli/client/sse.h"
#include "cli/commands/verbs.h"
#include "cli/terminal/output.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <string.h>
#include <unistd.h>

#define JOB_SECONDS 3600L

static void show_progress(const json_t *progress)
{
    const char *phase = json_str(progress, "phase");
    if (json_is(progress, "phase", "hashing") || json_is(progress, "phase", "storing") ||
        json_is(progress, "phase", "fetching"))
        output_progress(phase, json_int(progress, "done"), json_int(progress, "total"));
    else if (json_int(progress, "done"))
        output_status("%lld entries  %s", json_int(progress, "done"), phase);
    else
        output_status("%s", phase);
}

static int on_event(void *result, const char *name, json_t *data, struct error *err)
{
    if (!strcmp(name, "progress")) {
        show_progress(data);
        return 0;
    }
    output_status_end();
    if (!strcmp(name, "result"))
        return json_object_update(result, data);
    for (size_t i = 0; i < json_array_size(json_get(data, "paths")); i++)
        output_line(stderr, "conflict  %s", json_string_value(json_array_get(json_get(data, "paths"), i)));
    return fail(err, json_str(data, "code"), "%s", json_str(data, "detail"));
}

static int on_stream(void *sse, const void *data, size_t size, struct error *err)
{
    return sse_feed(sse, data, size, err);
}

/* Makes the call, shows its progress, and gives its result. */
static json_t *follow(struct resource_call *call, struct error *err)
{
    json_auto_t *result = json_object();
    AUTO_FREE char *body = json_print(call->form.body);
    struct sse sse = {.on_event = on_event, .arg = result};
    struct client_transfer transfer = {
        .method = "POST",
        .path = call->path,
        .headers = {"Content-Type: application/json", "Accept: text/event-stream"},
        .body = body,
        .size = strlen(body),
        .sink = on_stream,
        .arg = &sse,
        .quiet_seconds = JOB_SECONDS};
    int failed = client_transfer(&call->session.client, &transfer, err);
    sse_reset(&sse);
    if (!failed && !json_object_size(result))
        failed = fail(err, "unreachable",
                      "the server left before the end; the work may have been done all the same");
    return failed ? NULL : TAKE(result);
}

static int run_job(struct resource_call *call, struct error *err)
{
    json_auto_t *result = follow(call, err);
    if (!result)
        return -1;
    resource_print(call, result);
    return 0;
}

/* What the path and the word for its change do not tell. To be freed. */
static char *detail_of(const json_t *change)
{
    const char *target = json_text(change, "symlink_target"), *old = json_text(change, "old_symlink_target");
    if (json_get(change, "folded"))
        return xprintf("%lld changes in this folder", json_int(change, "folded"));
    if (target)
        return xprintf("link to %s%s%s", target, old ? ", was to " : "", old ? old : "");
    if (old)
        return xprintf("was a link to %s", old);
    if (json_get(change, "old_kind"))
        return xprintf("was a %s", json_is(change, "old_kind", "directory") ? "folder" : "file");
    if (json_get(change, "old_mode"))
        return xprintf("mode %03llo, was %03llo", json_int(change, "mode"), json_int(change, "old_mode"));
    return xstrdup(json_is(change, "kind", "directory") ? "empty folder" : "");
}

/* The table escapes the bytes that are not UTF-8. */
static void prepare_row(json_t *change)
{
    size_t size;
    AUTO_FREE char *exact = json_unbase64(json_get(change, "path_base64"), &size);
    AUTO_FREE char *detail = detail_of(change);
    if (exact)
        json_object_set_new(change, "path", json_stringn_nocheck(exact, size));
    json_object_set_new(change, "detail", json_string(detail));
}

static void print_changes(const struct resource_call *call, json_t *changes)
{
    json_t *items = json_get(changes, "items");
    if (call->session.json) {
        output_json(changes, false);
        return;
    }
    bool detailed = false;
    for (size_t i = 0; i < json_array_size(items); i++) {
        prepare_row(json_array_get(items, i));
        detailed |= *json_str(json_array_get(items, i), "detail") != '\0';
    }
    output_table(items, detailed ? "change path detail" : "change path");
    fflush(stdout);
    if (json_int(changes, "excluded"))
        output_line(stderr, "paddock: changes left out: %lld", json_int(changes, "excluded"));
    if (json_flag(changes, "truncated"))
        output_line(stderr, "paddock: there are more changes than are listed");
}

/* A thread's name stands for its scope, among those of the same subject. */
static int find_fork(struct resource_call *call, struct error *err)
{
    AUTO_SESSION struct session fork = {.subject = json_text(call->session.scope, "subject")};
    session_name_scope(&fork, json_str(call->form.body, "from_scope"));
    if (fork.scope_id)
        return 0;
    if (session_open(&fork, SESSION_TENANT, err) || session_enter(&fork, SESSION_NAMED, NULL, err))
        return -1;
    return json_object_set(call->form.body, "from_scope", json_get(fork.scope, "id"));
}

static int run_merge(struct resource_call *call, struct error *err)
{
    json_auto_t *result = find_fork(call, err) ? NULL : follow(call, err);
    if (!result)
        return -1;
    print_changes(call, result);
    return 0;
}

static int keep(void *patch, const void *data, size_t size, struct error *err)
{
    return evbuffer_add(patch, data, size);
}

/* A terminal gets it escaped, but for its tabs and line ends. Anything else gets the exact bytes. */
static void print_patch(const char *patch, size_t size)
{
    if (!isatty(STDOUT_FILENO)) {
        fwrite(patch, 1, size, stdout);
        return;
    }
    for (size_t start = 0, end = 0; end < size; end++) {
        if (patch[end] != '\n' && patch[end] != '\t')
            continue;
        AUTO_FREE char *text = output_escape(patch + start, end - start);
        printf("%s%c", text, patch[end]);
        start = end + 1;
    }
}

/* Reads every page, unless a limit was given. */
static int list_changes(struct resource_call *call, struct error *err)
{
    json_auto_t *items = json_array(), *page = NULL;
    do {
        json_auto_t *query = json_pack("{s:O*}", "after", json_get(page, "next"));
        AUTO_FREE char *path = resource_with_query(call->path, query);
        struct client_transfer transfer = {.method = "GET", .path = path, .quiet_seconds = JOB_SECONDS};
        int failed = client_transfer(&call->session.client, &transfer, err);
        json_decref(page);
        page = transfer.answer;
        if (failed)
            return -1;
        json_array_extend(items, json_get(page, "items"));
    } while (json_get(page, "next") && !json_get(call->form.query, "limit"));
    json_object_set(page, "items", items);
    print_changes(call, page);
    return 0;
}

static int run_diff(struct resource_call *call, struct error *err)
{
    if (json_flag(call->form.body, "names") || call->session.json || json_get(call->form.query, "fold") ||
        json_get(call->form.query, "limit"))
        return list_changes(call, err);
    struct evbuffer *patch = must(evbuffer_new());
    struct client_transfer transfer = {.method = "GET",
                                       .path = call->path,
                                       .headers = {"Accept: text/x-diff"},
                                       .sink = keep,
                                       .arg = patch,
                                       .quiet_seconds = JOB_SECONDS};
    int result = client_transfer(&call->session.client, &transfer, err);
    if (evbuffer_get_length(patch) && !result)
        print_patch((char *)evbuffer_pullup(patch, -1), evbuffer_get_length(patch));
    json_decref(transfer.answer);
    evbuffer_free(patch);
    return result;
}

const struct resource_verb verbs_snapshot[] = {
    {"create", "Snapshot a scope's workspace", "POST", "/v1/scopes/{scope}/snapshots",
     FIELDS(
         {"path", "path", "FOLDER", "only this folder of /workspace"},
         {"strict", "strict", NULL, "refuse stray links, special files and nested repositories", FIELD_FLAG}),
     .run = run_job},
    {"list", "List snapshots, newest first", "GET", "/v1/snapshots", FIELDS(FIELD_OF_SUBJECT, FIELD_OF_SCOPE),
     "id scope_id root entries bytes created_at"},
    {"get", "Show a snapshot", "GET", "/v1/snapshots/{}", FIELDS(FIELD_ID)},
    {"entries", "List what is in a snapshot", "GET", "/v1/snapshots/{}/entries", FIELDS(FIELD_ID),
     "kind size git_state dirty path"},
    {"delete", "Delete a snapshot that no fork rests on", "DELETE", "/v1/snapshots/{}", FIELDS(FIELD_ID)},
    {0},
};

const struct resource_verb verb_fork = {
    "", "Make a scope for THREAD whose workspace starts as the snapshot", "POST", "/v1/scopes",
    FIELDS({NULL, "from_snapshot", "SNAPSHOT"}, {NULL, "thread_id", "THREAD"},
           {"subject", "subject", "NAME", "its end user, if not the snapshot's"},
           {.kind = FIELD_MORE, .more = verbs_scope_fields},
           {.kind = FIELD_MORE, .more = verbs_network_fields})};

const struct resource_verb verb_diff = {
    "",
    "Print what changed in a fork since its snapshot, as a patch for `git apply`",
    "GET",
    "/v1/scopes/{scope}/changes",
    FIELDS(
        {"against", "?against", "SNAPSHOT", "compare with this snapshot; any scope will do"},
        {"path", "?path", "PATH", "only this file or folder"},
        {"exclude", "?exclude", "PATTERN", "leave out what matches, as in a .gitignore; repeatable",
         FIELD_LIST},
        {"gitignore", "?gitignore", NULL, "leave out what the workspace's .gitignore files name", FIELD_FLAG},
        {"names", "names", NULL, "list the paths alone", FIELD_FLAG},
        {"fold", "?fold", "N", "list the paths, with one line for a folder that would take more than N"},
        {"limit", "?limit", "N", "list the first N paths"}),
    .run = run_diff};

const struct resource_verb verb_merge = {
    "",
    "Merge the changes of FORK, a scope's id or a thread's name, into SCOPE; all or nothing",
    "POST",
    "/v1/scopes/{scope}/merge",
    FIELDS({NULL, "from_scope", "FORK"},
           {"dry-run", "dry_run", NULL, "only say what would change", FIELD_FLAG}),
    .run = run_merge};

const struct resource_verb verb_restore = {
    "",
    "Make a scope's workspace what it was in the snapshot; all or nothing",
    "POST",
    "/v1/scopes/{scope}/restore",
    FIELDS({NULL, "snapshot_id", "SNAPSHOT"}),
    .discards = true,
    .run = run_job};
