#include "worker/proxy/request_log.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "worker/proxy/parent.h"

#include <event2/buffer.h>
#include <string.h>

#define BATCH_SECONDS 0.05
#define BATCH_BYTES (256 * KIB)
#define SANDBOX_BYTES_MAX (2 * MIB)
#define CROWDED_BYTES (64 * MIB) /* of all sandboxes; past it, each may have only a little waiting */
#define LITTLE_BYTES (32 * KIB)
#define PATH_BYTES_MAX 2048

struct request_log {
    char scope_id[ID_SIZE];
    struct evbuffer *batch; /* JSON arrays, with commas between them */
    struct timer *timer;
    size_t waiting; /* bytes that have been reported, and are not stored yet */
    bool released;
};

static size_t all_waiting;

static void destroy(struct request_log *log)
{
    evbuffer_free(log->batch);
    timer_free(log->timer);
    free(log);
}

static void on_stored(void *arg, const json_t *item)
{
    struct request_log *log = arg;
    log->waiting -= (size_t)json_int(item, "size");
    all_waiting -= (size_t)json_int(item, "size");
    if (log->released && !log->waiting)
        destroy(log);
}

static void send_batch(void *arg)
{
    struct request_log *log = arg;
    size_t size = evbuffer_get_length(log->batch);
    if (!size)
        return;
    log->waiting += size;
    all_waiting += size;
    parent_report(&(struct report){.item = json_pack("{s:s,s:s,s:I}", "kind", "requests", "scope_id",
                                                     log->scope_id, "size", (json_int_t)size),
                                   .data = evbuffer_pullup(log->batch, -1),
                                   .size = size,
                                   .on_durable = on_stored,
                                   .arg = log});
    evbuffer_drain(log->batch, size);
}

struct request_log *request_log_new(const char *scope_id)
{
    struct request_log *log = xcalloc(sizeof *log);
    *log = (struct request_log){.batch = must(evbuffer_new()), .timer = timer_new(send_batch, log)};
    snprintf(log->scope_id, sizeof log->scope_id, "%s", scope_id);
    return log;
}

void request_log_release(struct request_log *log)
{
    send_batch(log);
    log->released = true;
    if (!log->waiting)
        destroy(log);
}

bool request_log_has_room(const struct request_log *log)
{
    return log->waiting < (all_waiting < CROWDED_BYTES ? SANDBOX_BYTES_MAX : LITTLE_BYTES);
}

/* Leaves out the query. Characters that JSON would have to escape are percent-encoded. */
static void print_path(const char *target, char path[PATH_BYTES_MAX + 4])
{
    size_t size = 0;
    for (const unsigned char *at = (const unsigned char *)target; *at && *at != '?' && size < PATH_BYTES_MAX;
         at++) {
        if (*at <= ' ' || *at > '~' || *at == '"' || *at == '\\')
            size += (size_t)snprintf(path + size, 4, "%%%02X", *at);
        else
            path[size++] = (char)*at;
    }
    path[size] = '\0';
}

/* There may be many thousands a second, so each row is printed directly, without building JSON values. The
 * other texts are ids, codes and names, which need no escapes. */
void request_log_add(struct request_log *log, const struct request_row *row)
{
    char path[PATH_BYTES_MAX + 4];
    print_path(row->target, path);
    bool is_first = !evbuffer_get_length(log->batch);
    evbuffer_add_printf(log->batch,
                        "%s[\"%s\",%ld,\"%s\",\"%s\",%d,\"%s\",\"%s\",%d,%s,\"%s\",\"%s\",\"%s\",%lld]",
                        is_first ? "" : ",", row->connection_id, row->number, row->command_id, row->host,
                        row->port, row->method, path, row->status, row->allowed ? "true" : "false",
                        row->reason, row->secrets, row->approval_id, (long long)(row->started_at * 1e6));
    if (evbuffer_get_length(log->batch) >= BATCH_BYTES)
        send_batch(log);
    else if (is_first)
        timer_set(log->timer, BATCH_SECONDS);
}
