#include "worker/uplink/report.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/map.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/version.h"
#include "worker/uplink/servers.h"
#include "worker/uplink/unsent.h"

#include <math.h>
#include <string.h>

#define BATCH_ITEMS 1000
#define BATCH_BYTES MIB
#define BATCHES_AT_ONCE 8
#define MIXED_BACKLOG 32 /* with more queued, a batch ignores which server each entry prefers */
#define SEND_SECONDS 15
#define RETRY_SECONDS 0.1
#define FIRST_DEFERRAL_SECONDS 0.02
#define LONGEST_DEFERRAL_SECONDS 0.5
#define DELAYED_SECONDS 5

struct entry {
    TAILQ_ENTRY(entry) in_chain, in_scope;
    struct chain *chain;
    struct report report;
    struct server *server; /* preferred, or NULL */
    double due_at;
    bool ends_scope; /* it waits for all of its scope's earlier entries */
    bool is_result;  /* a command's output or exit */
    bool restored;   /* the last worker saved it */
    unsigned char data[];
};

struct scope {
    char *id;
    TAILQ_HEAD(, entry) entries;
    size_t results;
};

struct chain {
    TAILQ_ENTRY(chain) link;
    char *key;
    struct lane *lane;
    struct scope *scope;
    TAILQ_HEAD(, entry) entries;
    double due_at; /* when it must be sent; or if it was deferred, when it may be */
    double pause;  /* 0 unless its first entry was deferred */
};

struct batch {
    struct lane *lane;
    struct server *server;
    bool again; /* it has only entries that were deferred */
    size_t count, bytes;
    struct entry *entries[BATCH_ITEMS];
};

struct lane {
    TAILQ_ENTRY(lane) link, turn;
    char *tenant_id;
    TAILQ_HEAD(, chain) chains; /* in the order of their turns */
    struct timer *timer;
    enum { LANE_RESTING, LANE_IN_LINE, LANE_SENDING } state;
    size_t queued, failures;
    bool sent_again; /* its last batch was of deferred entries */
};

static struct map lanes_by_tenant, chains_by_key, scopes_by_id;
static TAILQ_HEAD(, lane) lanes = TAILQ_HEAD_INITIALIZER(lanes), line = TAILQ_HEAD_INITIALIZER(line);
static struct report_events events;
static size_t queued, sending, restored;
static bool is_open, failing;

static void on_sent(void *arg, const struct http_reply *reply);

static bool is_blocked(const struct entry *entry)
{
    return entry->ends_scope && entry != TAILQ_FIRST(&entry->chain->scope->entries);
}

static void wake(struct lane *lane, double at)
{
    if (lane->state == LANE_RESTING && !lane->failures)
        timer_within(lane->timer, at - loop_now());
}

static void remove_entry(struct entry *entry)
{
    struct chain *chain = entry->chain;
    struct scope *scope = chain->scope;
    TAILQ_REMOVE(&chain->entries, entry, in_chain);
    TAILQ_REMOVE(&scope->entries, entry, in_scope);
    scope->results -= entry->is_result;
    chain->lane->queued--;
    queued--;
    json_decref(entry->report.item);
    free(entry);
    if (TAILQ_EMPTY(&chain->entries)) {
        TAILQ_REMOVE(&chain->lane->chains, chain, link);
        map_remove(&chains_by_key, chain->key);
        free(chain->key);
        free(chain);
    }
    const struct entry *next = TAILQ_FIRST(&scope->entries);
    if (!next) {
        map_remove(&scopes_by_id, scope->id);
        free(scope->id);
        free(scope);
    } else if (next->ends_scope) {
        wake(next->chain->lane, next->chain->due_at);
    }
}

static void free_lane(struct lane *lane)
{
    TAILQ_REMOVE(&lanes, lane, link);
    map_remove(&lanes_by_tenant, lane->tenant_id);
    timer_free(lane->timer);
    free(lane->tenant_id);
    free(lane);
}

/* Sets the lane's timer for its next batch, or frees it if it is empty. */
static void rest(struct lane *lane)
{
    double at = INFINITY, now = loop_now();
    const struct chain *chain;
    lane->state = LANE_RESTING;
    for (chain = TAILQ_FIRST(&lane->chains); chain && at > now; chain = TAILQ_NEXT(chain, link))
        if (!is_blocked(TAILQ_FIRST(&chain->entries)))
            at = fmin(at, chain->due_at);
    if (!lane->queued)
        free_lane(lane);
    else if (lane->failures >= servers_count())
        timer_set(lane->timer, RETRY_SECONDS * (lane->failures < 10 ? 1 : 5));
    else if (isfinite(at))
        timer_set(lane->timer, lane->failures ? 0 : at - now);
}

/* Adds to the batch those entries of a chain that may be sent now. From a deferred chain it takes only the
 * first, since that is likely to be deferred again. Returns false if the batch is full. */
static bool take_chain(struct batch *batch, const struct chain *chain)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &chain->entries, in_chain) {
        bool elsewhere = batch->server && entry->server && entry->server != batch->server;
        if (is_blocked(entry) || (elsewhere && batch->lane->queued < MIXED_BACKLOG))
            break;
        if (batch->count == BATCH_ITEMS || (batch->count && batch->bytes + entry->report.size > BATCH_BYTES))
            return false;
        batch->entries[batch->count++] = entry;
        batch->bytes += entry->report.size;
        batch->server = batch->server ? batch->server : entry->server;
        if (batch->again)
            break;
    }
    return true;
}

static bool fill(struct batch *batch, bool again)
{
    const struct chain *chain;
    double now = loop_now();
    batch->again = again;
    TAILQ_FOREACH (chain, &batch->lane->chains, link)
        if ((again ? chain->pause > 0 && chain->due_at <= now : chain->pause == 0) &&
            !take_chain(batch, chain))
            break;
    return batch->count > 0;
}

static void transmit(struct batch *batch)
{
    json_t *items = json_array();
    struct evbuffer *data = must(evbuffer_new());
    evbuffer_expand(data, batch->bytes); /* in one block, so that sending needs no further copy */
    for (size_t i = 0; i < batch->count; i++) {
        const struct entry *entry = batch->entries[i];
        if (entry->report.size)
            json_object_update_new(entry->report.item,
                                   json_pack("{s:I,s:I}", "offset", (json_int_t)evbuffer_get_length(data),
                                             "size", (json_int_t)entry->report.size));
        evbuffer_add(data, entry->data, entry->report.size);
        json_array_append(items, entry->report.item);
    }
    json_auto_t *head = json_pack("{s:o,s:s,s:o*}", "items", items, "tenant_id", batch->lane->tenant_id,
                                  "again", batch->again ? json_true() : NULL);
    batch->server = servers_choose(batch->lane->failures ? NULL : batch->server);
    servers_send(batch->server, "/internal/report", head, evbuffer_pullup(data, -1),
                 evbuffer_get_length(data), SEND_SECONDS, on_sent, batch);
    evbuffer_free(data);
}

/* Deferred entries go in batches of their own, which alternate with the others. */
static void serve_line(void)
{
    struct lane *lane;
    while (sending < BATCHES_AT_ONCE && (lane = TAILQ_FIRST(&line))) {
        AUTO_FREE struct batch *batch = xcalloc(sizeof *batch);
        batch->lane = lane;
        TAILQ_REMOVE(&line, lane, turn);
        if (!fill(batch, !lane->sent_again) && !fill(batch, lane->sent_again)) {
            lane->failures = 0;
            rest(lane);
            continue;
        }
        lane->state = LANE_SENDING;
        lane->sent_again = batch->again;
        sending++;
        transmit(TAKE(batch));
    }
}

static void on_due(void *arg)
{
    struct lane *lane = arg;
    lane->state = LANE_IN_LINE;
    TAILQ_INSERT_TAIL(&line, lane, turn);
    serve_line();
}

static void confirm(struct entry *entry)
{
    struct chain *chain = entry->chain;
    chain->pause = 0;
    TAILQ_REMOVE(&chain->lane->chains, chain, link);
    TAILQ_INSERT_TAIL(&chain->lane->chains, chain, link);
    if (entry->restored && !--restored)
        unsent_remove();
    if (entry->report.on_durable)
        entry->report.on_durable(entry->report.arg, entry->report.item);
    remove_entry(entry);
}

static void defer(const struct entry *entry)
{
    struct chain *chain = entry->chain;
    if (entry != TAILQ_FIRST(&chain->entries))
        return;
    chain->pause = fmin(fmax(chain->pause * 2, FIRST_DEFERRAL_SECONDS), LONGEST_DEFERRAL_SECONDS);
    chain->due_at = loop_now() + chain->pause;
}

static int take_answer(struct batch *batch, const json_t *answer, struct error *err)
{
    json_t *deferred, *too_long, *command;
    size_t i, next = 0;
    if (json_parse(answer, "the answer", err, "{s:[],s:o,s:[],s:o}", "deferred", "deferred", &deferred,
                   "truncate", "truncate", &too_long))
        return -1;
    json_array_foreach (too_long, i, command)
        events.on_truncate(json_str(command, "scope_id"), json_str(command, "id"));
    for (i = 0; i < batch->count; i++) {
        const json_t *index = json_array_get(deferred, next); /* the indexes are in ascending order */
        if (index && json_integer_value(index) == (json_int_t)i) {
            defer(batch->entries[i]);
            next++;
        } else {
            confirm(batch->entries[i]);
        }
    }
    return 0;
}

static void on_sent(void *arg, const struct http_reply *reply)
{
    AUTO_FREE struct batch *batch = arg;
    if (!is_open)
        return;
    struct lane *lane = batch->lane;
    struct error err = reply->error;
    bool failed = !reply->body || take_answer(batch, reply->body, &err);
    if (failed && !failing && !protocol_differs(reply->protocol))
        log_error("report to %s: %s; trying again", servers_url(batch->server), err.detail);
    failing = failed;
    lane->failures = failed ? lane->failures + 1 : 0;
    sending--;
    rest(lane);
    serve_line();
}

static struct lane *lane_of(const char *tenant_id)
{
    struct lane *lane = map_get(&lanes_by_tenant, tenant_id);
    if (lane)
        return lane;
    lane = xcalloc(sizeof *lane);
    *lane = (struct lane){.tenant_id = xstrdup(tenant_id), .timer = timer_new(on_due, lane)};
    TAILQ_INIT(&lane->chains);
    TAILQ_INSERT_TAIL(&lanes, lane, link);
    map_put(&lanes_by_tenant, lane->tenant_id, lane);
    return lane;
}

static struct scope *scope_of(const char *id)
{
    struct scope *scope = map_get(&scopes_by_id, id);
    if (scope)
        return scope;
    scope = xcalloc(sizeof *scope);
    scope->id = xstrdup(id);
    TAILQ_INIT(&scope->entries);
    map_put(&scopes_by_id, scope->id, scope);
    return scope;
}

/* paddock.report_each finds an item's chain in the same way. */
static struct chain *chain_of(const json_t *item)
{
    const char *scope_id = json_str(item, "scope_id");
    const char *member = json_get(item, "id") ? "id" : "kind";
    AUTO_FREE char *key = xprintf("%s/%s", scope_id, json_str(item, member));
    struct chain *chain = map_get(&chains_by_key, key);
    if (chain)
        return chain;
    chain = xcalloc(sizeof *chain);
    *chain = (struct chain){.key = TAKE(key),
                            .lane = lane_of(events.tenant_of(scope_id)),
                            .scope = scope_of(scope_id),
                            .due_at = INFINITY};
    TAILQ_INIT(&chain->entries);
    TAILQ_INSERT_TAIL(&chain->lane->chains, chain, link);
    map_put(&chains_by_key, chain->key, chain);
    return chain;
}

static struct entry *add_entry(const struct report *report)
{
    const json_t *item = report->item;
    struct chain *chain = chain_of(item);
    struct entry *entry = must(malloc(sizeof *entry + report->size));
    *entry = (struct entry){.chain = chain,
                            .report = *report,
                            .server = servers_find(report->server),
                            .due_at = loop_now() + report->linger,
                            .ends_scope = json_is(item, "kind", "stopped") || json_is(item, "kind", "died") ||
                                          json_is(item, "kind", "deleted"),
                            .is_result = json_is(item, "kind", "output") || json_is(item, "kind", "exit")};
    if (report->size)
        memcpy(entry->data, report->data, report->size);
    TAILQ_INSERT_TAIL(&chain->entries, entry, in_chain);
    TAILQ_INSERT_TAIL(&chain->scope->entries, entry, in_scope);
    chain->scope->results += entry->is_result;
    chain->lane->queued++;
    queued++;
    /* An entry that ends its scope waits for the scope's earlier entries, so those become due no later than
     * it does. */
    for (const struct entry *each = entry->ends_scope ? TAILQ_FIRST(&chain->scope->entries) : entry; each;
         each = TAILQ_NEXT(each, in_scope)) {
        if (each->chain->pause == 0)
            each->chain->due_at = fmin(each->chain->due_at, entry->due_at);
        wake(each->chain->lane, each->chain->due_at);
    }
    return entry;
}

void report_add(const struct report *report)
{
    if (is_open)
        add_entry(report);
    else
        json_decref(report->item);
}

static void restore(const struct frame *frame)
{
    add_entry(&(struct report){.item = json_incref(frame->head), .data = frame->data, .size = frame->size})
        ->restored = true;
    restored++;
}

void report_open(const struct report_events *given)
{
    struct error err;
    events = *given;
    is_open = true;
    if (unsent_load(restore, &err))
        log_error("some reports that the last worker left unsent are lost: %s", err.detail);
}

/* Removes the scope's entries, and so the scope. Returns how many it added to `frames`. */
static size_t take_out(struct scope *scope, struct evbuffer *frames)
{
    size_t count = 0;
    TAILQ_FOREACH_SAFE (entry, &scope->entries, in_scope) {
        if (!entry->report.journaled) {
            frame_add(frames, entry->report.item, entry->data, entry->report.size);
            count++;
        }
        remove_entry(entry);
    }
    return count;
}

void report_close(void)
{
    struct evbuffer *frames = must(evbuffer_new());
    struct error err;
    size_t count = 0;
    is_open = false;
    TAILQ_FOREACH_SAFE (lane, &lanes, link) {
        while (lane->queued)
            count += take_out(TAILQ_FIRST(&lane->chains)->scope, frames);
        free_lane(lane);
    }
    if (count && unsent_save(frames, &err))
        log_error("%zu reports are lost, but for those that a guest still has: %s", count, err.detail);
    else if (count)
        log_info("saved %zu reports for the next worker to send", count);
    evbuffer_free(frames);
}

size_t report_backlog(void)
{
    return queued;
}

bool report_has_results(const char *scope_id)
{
    const struct scope *scope = map_get(&scopes_by_id, scope_id);
    return scope && scope->results;
}

bool report_is_delayed(void)
{
    const struct scope *none = map_get(&scopes_by_id, "");
    return none && loop_now() > TAILQ_FIRST(&none->entries)->due_at + DELAYED_SECONDS;
}
