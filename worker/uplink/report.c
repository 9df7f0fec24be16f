#include "worker/uplink/report.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/version.h"
#include "worker/uplink/servers.h"

#include <math.h>
#include <string.h>

#define BATCH_ITEMS 1000
#define BATCH_BYTES (2 * MIB)
#define MIXED_BACKLOG 32 /* past this, fewer commits matter more than reaching the server that asked */
#define SEND_SECONDS 15
#define RETRY_SECONDS 0.1
#define DELAYED_SECONDS 5

struct entry {
    TAILQ_ENTRY(entry) link;
    struct report report;
    struct server *server; /* preferred, or NULL */
    unsigned char data[];
};

static TAILQ_HEAD(, entry) queue = TAILQ_HEAD_INITIALIZER(queue);
static size_t queued, in_flight;
static struct timer *sender; /* NULL once closed */
static size_t failures;
static double sent_at, delayed_until;
static double due_at = INFINITY; /* when the first of the unsent items must go */

static void drop_first(bool durable)
{
    AUTO_FREE struct entry *entry = TAILQ_FIRST(&queue);
    TAILQ_REMOVE(&queue, entry, link);
    queued--;
    if (durable && entry->report.on_durable)
        entry->report.on_durable(entry->report.arg, entry->report.item);
    json_decref(entry->report.item);
}

static void on_sent(void *arg, const struct http_reply *reply)
{
    if (!sender)
        return;
    if (!reply->body || loop_now() - sent_at > DELAYED_SECONDS)
        delayed_until = loop_now() + DELAYED_SECONDS;
    if (!reply->body && !failures && !protocol_differs(reply->protocol))
        log_error("report to %s: %s; trying again", servers_url(arg), reply->error.detail);
    failures = reply->body ? 0 : failures + 1;
    for (; in_flight; in_flight--)
        if (reply->body)
            drop_first(true);
    if (queued && !failures)
        timer_set(sender, due_at - loop_now());
    else if (queued)
        timer_set(sender, failures < servers_count() ? 0 : RETRY_SECONDS * (failures < 10 ? 1 : 5));
}

static void send_batch(void *arg)
{
    if (in_flight || !queued)
        return;
    json_auto_t *items = json_array();
    struct evbuffer *data = must(evbuffer_new());
    struct server *server = NULL;
    for (struct entry *entry = TAILQ_FIRST(&queue); entry && in_flight < BATCH_ITEMS;
         entry = TAILQ_NEXT(entry, link)) {
        size_t offset = evbuffer_get_length(data);
        bool elsewhere = server && entry->server && entry->server != server;
        if (in_flight && (offset + entry->report.size > BATCH_BYTES || (elsewhere && queued < MIXED_BACKLOG)))
            break;
        if (entry->report.size)
            json_object_update_new(entry->report.item, json_pack("{s:I,s:I}", "offset", (json_int_t)offset,
                                                                 "size", (json_int_t)entry->report.size));
        evbuffer_add(data, entry->data, entry->report.size);
        json_array_append(items, entry->report.item);
        server = server ? server : entry->server;
        in_flight++;
    }
    server = servers_choose(failures ? NULL : server);
    sent_at = loop_now();
    due_at = in_flight < queued ? 0 : INFINITY;
    json_auto_t *head = json_pack("{s:O}", "items", items);
    servers_send(server, "/internal/report", head, evbuffer_pullup(data, -1), evbuffer_get_length(data),
                 SEND_SECONDS, on_sent, server);
    evbuffer_free(data);
}

void report_open(void)
{
    sender = timer_new(send_batch, NULL);
}

void report_close(void)
{
    timer_free(TAKE(sender));
    while (queued)
        drop_first(false);
}

void report_add(const struct report *report)
{
    if (!sender) {
        json_decref(report->item);
        return;
    }
    struct entry *entry = must(malloc(sizeof *entry + report->size));
    *entry = (struct entry){.report = *report, .server = servers_find(report->server)};
    if (report->size)
        memcpy(entry->data, report->data, report->size);
    TAILQ_INSERT_TAIL(&queue, entry, link);
    queued++;
    due_at = fmin(due_at, loop_now() + report->linger);
    if (!in_flight && !failures)
        timer_within(sender, report->linger);
}

size_t report_backlog(void)
{
    return queued;
}

bool report_is_delayed(void)
{
    return loop_now() < delayed_until || (in_flight && loop_now() - sent_at > DELAYED_SECONDS);
}
