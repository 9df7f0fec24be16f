/* Watchers, which keep a folder's changes on this server until they are polled. */
#include "server/adapters/e2b/watch.h"

#include "paddock/base/loop.h"
#include "server/api/files/files.h"

#include <string.h>

#define WATCHERS_MAX 1024
#define TENANT_WATCHERS_MAX 128
#define PENDING_MAX (256 * KIB) /* of events as text */
#define FORGET_SECONDS 600
#define MARK_SECONDS 10

struct watcher {
    TAILQ_ENTRY(watcher) link;
    char id[ID_SIZE];
    struct call *call;    /* has no client, and is the native watch's parent */
    struct call *creator; /* held until it has been answered */
    struct call *poller; /* held until the mark has come, so that a poll has all that was changed before it */
    bool awaits_mark;
    struct evbuffer *pending;
    struct error error; /* why it ended, if it has */
    struct timer *forget, *patience;
};

static TAILQ_HEAD(, watcher) watchers = TAILQ_HEAD_INITIALIZER(watchers);

static void give_events(struct watcher *watcher, struct call *call)
{
    if (*watcher->error.code && !evbuffer_get_length(watcher->pending)) {
        e2b_word_error(call, &watcher->error);
        return;
    }
    evbuffer_prepend(watcher->pending, "[", 1);
    evbuffer_add(watcher->pending, "]", 1);
    json_t *events = json_loadb((char *)evbuffer_pullup(watcher->pending, -1),
                                evbuffer_get_length(watcher->pending), 0, NULL);
    evbuffer_drain(watcher->pending, SIZE_MAX);
    e2b_reply(call, json_pack("{s:o}", "events", events));
}

static void end_poll(void *arg)
{
    struct watcher *watcher = arg;
    timer_stop(watcher->patience);
    if (!watcher->poller)
        return;
    if (!call_is_over(watcher->poller))
        give_events(watcher, watcher->poller);
    call_release(TAKE(watcher->poller));
}

/* Its memory goes with its call, on a later turn of the loop. */
static void forget(void *arg)
{
    struct watcher *watcher = arg;
    TAILQ_REMOVE(&watchers, watcher, link);
    timer_stop(watcher->forget);
    end_poll(watcher);
    if (watcher->creator) {
        e2b_word_error(watcher->creator,
                       *watcher->error.code
                           ? &watcher->error
                           : &(struct error){"worker_unavailable", "The watch did not start. Try again."});
        call_release(TAKE(watcher->creator));
    }
    call_drop(watcher->call);
}

static void clear(struct call *call)
{
    struct watcher *watcher = CALL_CONTEXT(call, struct watcher);
    timer_free(watcher->forget);
    timer_free(watcher->patience);
    evbuffer_free(watcher->pending);
}

void e2b_watchers_close(void)
{
    TAILQ_FOREACH_SAFE (watcher, &watchers, link)
        forget(watcher);
}

static void keep_event(struct call *call, const char *name, json_t *data)
{
    struct watcher *watcher = CALL_CONTEXT(call, struct watcher);
    json_auto_t *change = watch_change(call, name, data);
    size_t size = evbuffer_get_length(watcher->pending);
    if (watcher->creator) {
        e2b_reply(watcher->creator, json_pack("{s:s}", "watcherId", watcher->id));
        call_release(TAKE(watcher->creator));
    }
    if (!strcmp(name, "mark")) {
        watcher->awaits_mark = false;
        end_poll(watcher);
    }
    if (!change || *watcher->error.code)
        return;
    AUTO_FREE char *text = json_print(change);
    if (size + strlen(text) < PENDING_MAX)
        evbuffer_add_printf(watcher->pending, "%s%s", size ? "," : "", text);
    else
        fail(&watcher->error, "too_large",
             "Changes came faster than they were polled, and some were lost. Watch again.");
}

static void keep_end(struct call *call, const struct error *err, json_t *body)
{
    struct watcher *watcher = CALL_CONTEXT(call, struct watcher);
    watcher->error = err ? *err : watch_folder_gone;
    end_poll(watcher);
    /* Nobody polls one that never started, or whose sandbox or key has gone. */
    if (watcher->creator || (err && strcmp(err->code, "too_large") != 0))
        timer_set(watcher->forget, 0);
}

static bool has_room(const struct call *call)
{
    size_t all = 0, own = 0;
    const struct watcher *watcher;
    TAILQ_FOREACH (watcher, &watchers, link) {
        all++;
        own += !strcmp(watcher->call->tenant_id, call->tenant_id);
    }
    return all < WATCHERS_MAX && own < TENANT_WATCHERS_MAX;
}

static void start_watcher(struct call *call, const struct error *err, json_t *folder)
{
    if (e2b_failed(call, err))
        return;
    if (!has_room(call)) {
        call_refuse(call, "quota_exceeded", "There are too many polled watchers. Stop some.");
        return;
    }
    struct call *parent = call_new(NULL);
    struct watcher *watcher = CALL_CONTEXT_NEW(parent, struct watcher, clear);
    *watcher = (struct watcher){.call = parent,
                                .creator = call,
                                .pending = must(evbuffer_new()),
                                .forget = timer_new(forget, watcher),
                                .patience = timer_new(end_poll, watcher)};
    call_hold(call);
    id_random(watcher->id);
    call_inherit(parent, call);
    parent->paid = call->paid;
    json_object_set(parent->params, "scope", json_get(call->params, "scope"));
    TAILQ_INSERT_TAIL(&watchers, watcher, link);
    timer_set(watcher->forget, FORGET_SECONDS);
    watch_start(parent, call, folder, &(struct call_sink){.on_reply = keep_end, .on_event = keep_event});
}

void e2b_watcher_create(struct call *call)
{
    watch_find_root(call, start_watcher);
}

/* The caller's own watcher, or NULL if the call has been refused. */
static struct watcher *find_watcher(struct call *call, const struct error *err, const json_t *scope)
{
    struct watcher *watcher;
    if (e2b_away(call, err, scope))
        return NULL;
    TAILQ_FOREACH (watcher, &watchers, link)
        if (json_is(call->body, "watcherId", watcher->id) &&
            json_is(watcher->call->params, "scope", json_str(scope, "id")) &&
            secret_equal(watcher->call->key_hash, call->key_hash))
            return watcher;
    call_refuse(call, "file_not_found",
                "The watcher was not found: it has ended, or another server holds it. Watch again.");
    return NULL;
}

static void start_poll(struct call *call, const struct error *err, json_t *scope)
{
    struct watcher *watcher = find_watcher(call, err, scope);
    if (!watcher)
        return;
    timer_set(watcher->forget, FORGET_SECONDS);
    if (watcher->awaits_mark || *watcher->error.code || TAILQ_EMPTY(&watcher->call->children)) {
        give_events(watcher, call);
        return;
    }
    watcher->awaits_mark = true;
    watcher->poller = call;
    call_hold(call);
    timer_set(watcher->patience, MARK_SECONDS);
    files_watch_mark(TAILQ_FIRST(&watcher->call->children));
}

/* Reading the scope authorizes the call afresh. */
void e2b_watcher_poll(struct call *call)
{
    e2b_sub(call, "scope_get", NULL, NULL, start_poll);
}

static void remove_watcher(struct call *call, const struct error *err, json_t *scope)
{
    struct watcher *watcher = find_watcher(call, err, scope);
    if (!watcher)
        return;
    forget(watcher);
    e2b_reply(call, json_object());
}

void e2b_watcher_remove(struct call *call)
{
    e2b_sub(call, "scope_get", NULL, NULL, remove_watcher);
}
