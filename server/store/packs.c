#include "server/store/packs.h"

#include "paddock/base/loop.h"
#include "paddock/http/fetch.h"
#include "paddock/manifest/manifest.h"
#include "server/call/call_offload.h"
#include "server/call/range.h"
#include "server/store/store.h"

#include <string.h>

#define TRANSFERS_MAX 32 /* each may have a pack in memory */
#define SPARES_MAX 3
#define SPARE_SECONDS 3

struct transfer {
    TAILQ_ENTRY(transfer) link;
    char *key;
    char *data;
    uint64_t start, size;
    struct timer *deadline; /* for a pack to arrive; NULL if one is being read */
};

static TAILQ_HEAD(, transfer) transfers = TAILQ_HEAD_INITIALIZER(transfers);
/* The last transfers' buffers are kept a while for the next, since faulting in new pages costs more than the
 * copy. */
static char *spares[SPARES_MAX];
static size_t spare_count;
static bool spare_is_timed;

static json_t *url_of(const char *method, const char *key, struct error *err)
{
    AUTO_FREE char *url = store_url(method, key, err);
    return url ? json_string(url) : NULL;
}

/* Adds the `url` of the pack to `upload`, and puts URLs in place of the keys in `packs`. */
static int add_urls(json_t *body, struct error *err)
{
    const char *upload = NULL, *key;
    json_t *packs = NULL;
    if (body && json_parse(body, "the answer for a worker's job", err, "{s?s,s?[],s?o}", "upload", &upload,
                           "packs", "packs", &packs))
        return -1;
    if ((upload || packs) && store_require(err))
        return -1;
    if (upload && json_object_set_new(body, "url", url_of("PUT", upload, err)))
        return -1;
    for (size_t i = 0; i < json_array_size(packs); i++) {
        if (json_parse(json_array_get(packs, i), "a pack's key", err, "s", &key) ||
            json_array_set_new(packs, i, url_of("GET", key, err)))
            return -1;
    }
    return 0;
}

void packs_answer_worker(struct call *call, const struct result *result)
{
    struct error err;
    if (add_urls(result->body, &err))
        call_fail(call, &err);
    else
        call_reply_result(call, result);
}

static void drop_spare(int fd, short what, void *arg)
{
    while (spare_count)
        free(spares[--spare_count]);
    spare_is_timed = false;
}

static char *take_buffer(void)
{
    return spare_count ? spares[--spare_count] : must(malloc(MANIFEST_PACK_MAX));
}

static void keep_spare(char *block)
{
    if (spare_count < SPARES_MAX)
        spares[spare_count++] = block;
    else
        free(block);
    if (!spare_is_timed)
        spare_is_timed =
            !event_base_once(loop, -1, EV_TIMEOUT, drop_spare, NULL, &(struct timeval){SPARE_SECONDS, 0});
}

/* One tenant gets at most half of the places. */
static bool is_one_too_many(const struct transfer *newest)
{
    size_t all = 0, own = 0;
    const struct transfer *transfer;
    TAILQ_FOREACH (transfer, &transfers, link) {
        all++;
        own += !strncmp(transfer->key, newest->key, ID_SIZE - 1);
    }
    return all > TRANSFERS_MAX || own > TRANSFERS_MAX / 2;
}

static void clear_transfer(struct call *call)
{
    struct transfer *transfer = CALL_CONTEXT(call, struct transfer);
    free(transfer->key);
    if (transfer->data)
        keep_spare(transfer->data);
    timer_free(transfer->deadline);
    TAILQ_REMOVE(&transfers, transfer, link);
}

static void free_piece(const void *data, size_t size, void *arg)
{
    keep_spare((char *)data);
}

static int read_pack(void *arg, struct error *err)
{
    struct transfer *transfer = arg;
    return store_read_folder(transfer->key, transfer->start, transfer->size, transfer->data, err);
}

static void on_read(struct call *call)
{
    struct transfer *transfer = CALL_CONTEXT(call, struct transfer);
    struct evbuffer *out = call_stream(call, 206, "application/octet-stream", transfer->size);
    if (out)
        evbuffer_add_reference(out, TAKE(transfer->data), transfer->size, free_piece, NULL);
    call_end(call);
}

static int write_pack(void *arg, struct error *err)
{
    struct transfer *transfer = arg;
    return store_write(transfer->key, transfer->data, transfer->size, err);
}

static void on_written(struct call *call)
{
    call_reply(call, 204, NULL);
}

static bool on_data(void *arg, const void *data, size_t size)
{
    struct call *call = arg;
    struct transfer *transfer = CALL_CONTEXT(call, struct transfer);
    if (size > MANIFEST_PACK_MAX - transfer->size) {
        call_refuse(call, "too_large", "A pack is at most %zu MiB.", MANIFEST_PACK_MAX / MIB);
    } else if (size) {
        memcpy(transfer->data + transfer->size, data, size);
        transfer->size += size;
    } else {
        timer_stop(transfer->deadline);
        call_offload(call, OFFLOAD_STORE, write_pack, on_written);
    }
    return true;
}

static void on_late(void *arg)
{
    const struct call *call = arg;
    if (call->http)
        http_abort(call->http);
}

static void receive_pack(struct call *call)
{
    struct transfer *transfer = CALL_CONTEXT(call, struct transfer);
    transfer->data = take_buffer();
    transfer->deadline = timer_new(on_late, call);
    timer_set(transfer->deadline, HTTP_FETCH_SECONDS);
    http_read_stream(call->http, on_data);
}

static bool take_range(struct transfer *transfer, const char *header)
{
    json_auto_t *range = range_parse(header ? header : "");
    if (!json_get(range, "last") || json_int(range, "last") >= (json_int_t)MANIFEST_PACK_MAX)
        return false;
    transfer->start = json_int(range, "first");
    transfer->size = json_int(range, "last") + 1 - transfer->start;
    return true;
}

/* Takes the key. */
static void begin(struct call *call, char *key)
{
    struct transfer *transfer = CALL_CONTEXT_NEW(call, struct transfer, clear_transfer);
    transfer->key = key;
    snprintf(call->tenant_id, sizeof call->tenant_id, "%s", key); /* a key starts with its tenant */
    TAILQ_INSERT_TAIL(&transfers, transfer, link);
    if (is_one_too_many(transfer)) {
        call_refuse(call, "no_capacity", "The server's store is busy. Try again shortly.");
    } else if (!strcmp(http_method(call->http), "PUT")) {
        receive_pack(call);
    } else if (!take_range(transfer, http_header(call->http, "Range"))) {
        call_refuse(call, "invalid_request", "A pack is read by one range.");
    } else {
        transfer->data = take_buffer();
        call_offload(call, OFFLOAD_STORE, read_pack, on_read);
    }
}

bool packs_receive(struct call *call)
{
    if (strncmp(http_path(call->http), STORE_LOCAL_PATH, strlen(STORE_LOCAL_PATH)) != 0)
        return false;
    char *key = store_verify_url(http_method(call->http), http_path(call->http));
    if (key)
        begin(call, key);
    else
        call_refuse(call, "forbidden", "This URL of the store is not genuine, or has expired.");
    return true;
}
