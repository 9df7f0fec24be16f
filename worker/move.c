/* A piece is one frame: {size, extents: [[offset, length]], next}, then the extents' bytes. Holes are not
 * sent. */
#include "worker/move.h"

#include "paddock/frame.h"
#include "paddock/http_fetch.h"
#include "paddock/json.h"
#include "paddock/link.h"
#include "paddock/log.h"
#include "paddock/secret.h"
#include "worker/disk.h"
#include "worker/job.h"
#include "worker/report.h"
#include "worker/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define PIECE_BYTES ((off_t)(8 * MIB))
#define UNMOUNT_SECONDS 20
#define PATH_OF(order) DISK_PATH(json_str(order, "kind"), json_str(order, "id"))

static bool is_order(const json_t *order)
{
    return id_valid(json_text(order, "id")) && id_valid(json_text(order, "ticket")) &&
           (json_is(order, "kind", "disks") || json_is(order, "kind", "memories"));
}

/* The source ----------------------------------------------------------------------------------------------
 */

struct piece {
    struct http_request *http;
    json_t *offer;
    off_t offset;
    struct job *job;
};

static json_t *offers;
static struct job_lane readers = {.width = 4};
static const struct error unreadable = {"internal", "The disk cannot be read."};

/* Does all that could block, and leaves the bytes in the page cache for the loop. A disk never made has size
 * 0. */
static int find_extents(void *arg, json_t *result, struct error *err)
{
    const struct piece *piece = arg;
    if (disk_settle(PATH_OF(piece->offer), UNMOUNT_SECONDS, err))
        return -1;
    AUTO_CLOSE int fd = open(PATH_OF(piece->offer), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "open the disk");
    AUTO_FREE char *scratch = xcalloc(PIECE_BYTES);
    json_t *extents = json_array();
    json_object_set_new(result, "extents", extents);
    off_t size = lseek(fd, 0, SEEK_END), at = piece->offset;
    for (off_t room = PIECE_BYTES, length; room > 0; room -= length, at += length) {
        if ((at = lseek(fd, at, SEEK_DATA)) < 0)
            break;
        length = MIN(room, lseek(fd, at, SEEK_HOLE) - at);
        if (length < 1 || pread(fd, scratch, length, at) != length)
            return fail_errno(err, "read the disk");
        json_array_append_new(extents, json_pack("[I,I]", (json_int_t)at, (json_int_t)length));
    }
    if (at < 0 && errno != ENXIO)
        return fail_errno(err, "read the disk");
    return json_object_update_new(
        result, json_pack("{s:I,s:I}", "size", (json_int_t)size, "next", (json_int_t)(at < 0 ? size : at)));
}

static off_t part_of(const json_t *extent, size_t index)
{
    return json_integer_value(json_array_get(extent, index));
}

static void send_piece(void *arg, const json_t *result, const struct error *err)
{
    struct piece *piece = arg;
    AUTO_CLOSE int fd = open(PATH_OF(piece->offer), O_RDONLY | O_CLOEXEC);
    AUTO_FREE char *data = must(malloc(PIECE_BYTES));
    const json_t *extent;
    size_t i, used = 0;
    piece->job = NULL;
    json_array_foreach (json_get(result, "extents"), i, extent) {
        if (pread(fd, data + used, part_of(extent, 1), part_of(extent, 0)) != part_of(extent, 1))
            err = &unreadable;
        used += part_of(extent, 1);
    }
    if (err) {
        http_respond_problem(piece->http, err, NULL);
        return;
    }
    frame_add(http_stream_begin(piece->http, 200, "application/octet-stream", HTTP_UNKNOWN_SIZE, NULL),
              result, data, used);
    http_stream_end(piece->http);
}

static void on_close(void *arg)
{
    AUTO_FREE struct piece *piece = arg;
    job_cancel(piece->job);
    json_decref(piece->offer);
}

bool move_serve(struct http_request *request)
{
    size_t i;
    json_t *offer;
    if (strncmp(http_path(request), "/disk/", 6) != 0)
        return false;
    json_array_foreach (offers, i, offer) {
        if (!is_order(offer) || !secret_equal(http_bearer(request), json_text(offer, "ticket")))
            continue;
        struct piece *piece = xcalloc(sizeof *piece);
        *piece = (struct piece){request, json_incref(offer), strtoll(http_path(request) + 6, NULL, 10), NULL};
        http_own(request, on_close, piece);
        piece->job = job_start(
            &(struct job_spec){.lane = &readers, .run = find_extents, .on_done = send_piece, .arg = piece});
        return true;
    }
    return false;
}

/* The target ----------------------------------------------------------------------------------------------
 */

struct fetch {
    TAILQ_ENTRY(fetch) link;
    json_t *order;
    struct job *job; /* NULL once it is copied; it stays listed until the order ends */
};

static TAILQ_HEAD(, fetch) fetches = TAILQ_HEAD_INITIALIZER(fetches);
static struct job_lane writers = {.width = 2};

static int get_piece(struct http_session *session, const json_t *order, off_t offset, struct frame *piece,
                     struct error *err)
{
    struct http_fetch fetch = {.method = "GET",
                               .url = PATH("%s/disk/%lld", json_str(order, "url"), (long long)offset),
                               .token = json_str(order, "ticket"),
                               .ca_file = settings.ca_file};
    if (!link_may_dial(fetch.url))
        return fail(err, "invalid_request", "the source does not use TLS; see --allow-plaintext");
    struct evbuffer *in = must(evbuffer_new());
    int result = http_fetch(session, &fetch, err);
    evbuffer_add_reference(in, fetch.reply, fetch.reply_size, NULL, NULL);
    if (!result && (fetch.status != 200 || frame_take(in, 2 * PIECE_BYTES, piece, err) != 1))
        result = fail(err, "worker_unavailable", "the source answered with status %ld", fetch.status);
    evbuffer_free(in);
    free(fetch.reply);
    return result;
}

static int write_piece(int fd, const struct frame *piece, struct error *err)
{
    const json_t *extent;
    size_t i, used = 0;
    json_array_foreach (json_get(piece->head, "extents"), i, extent) {
        size_t length = part_of(extent, 1);
        if (length > piece->size - used)
            return fail(err, "internal", "the source sent a malformed piece");
        if (lseek(fd, part_of(extent, 0), SEEK_SET) < 0 || file_write_all(fd, piece->data + used, length))
            return fail_errno(err, "write the disk");
        used += length;
    }
    return 0;
}

/* The copy has no name until it is whole and durable. */
static int copy_disk(void *arg, json_t *result, struct error *err)
{
    const json_t *order = ((struct fetch *)arg)->order;
    const char *path = PATH_OF(order), *folder = dirname(PATH_OF(order));
    AUTO_HTTP_SESSION struct http_session session = {0};
    if (file_make_folder(folder, 0700, err) || disk_erase(path, UNMOUNT_SECONDS, err))
        return -1;
    AUTO_CLOSE int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    off_t size = 1;
    if (fd < 0)
        return fail_errno(err, "make the disk");
    for (off_t at = 0; at < size;) {
        AUTO_FRAME struct frame piece = {0};
        if (get_piece(&session, order, at, &piece, err) || write_piece(fd, &piece, err))
            return -1;
        size = json_int(piece.head, "size");
        if (at && json_int(piece.head, "next") <= at)
            return fail(err, "internal", "the disk went away at the source");
        at = MAX(json_int(piece.head, "next"), 1);
    }
    if (size && (ftruncate(fd, size) || fsync(fd) ||
                 linkat(AT_FDCWD, PATH("/proc/self/fd/%d", fd), AT_FDCWD, path, AT_SYMLINK_FOLLOW)))
        return fail_errno(err, "store the disk");
    return file_sync(folder, err);
}

static void forget(struct fetch *fetch)
{
    TAILQ_REMOVE(&fetches, fetch, link);
    job_cancel(fetch->job);
    json_decref(fetch->order);
    free(fetch);
}

static void on_copied(void *arg, const json_t *result, const struct error *err)
{
    struct fetch *fetch = arg;
    fetch->job = NULL;
    if (!err) {
        report_item(json_pack("{s:s,s:s}", "kind", "copied", "ticket", json_str(fetch->order, "ticket")));
        return;
    }
    log_fields("error", json_pack("{s:s}", "disk_id", json_str(fetch->order, "id")),
               "fetch a disk: %s; trying again", err->detail);
    forget(fetch);
}

static bool same_move(const json_t *a, const json_t *b)
{
    return json_is(a, "ticket", json_str(b, "ticket"));
}

void move_sync(const json_t *answer)
{
    json_t *orders = json_get(answer, "fetch"), *order;
    struct fetch *fetch;
    size_t i;
    json_decref(offers);
    offers = json_incref(json_get(answer, "offer"));
    TAILQ_FOREACH_SAFE (old, &fetches, link) {
        bool listed = false;
        json_array_foreach (orders, i, order)
            listed |= same_move(order, old->order);
        if (!listed)
            forget(old);
    }
    json_array_foreach (orders, i, order) {
        TAILQ_FOREACH (fetch, &fetches, link)
            if (same_move(order, fetch->order))
                break;
        /* A sandbox of that scope can only be the end of an earlier stay, which is about to erase the disk.
         */
        if (fetch || !is_order(order) || sandbox_find(json_str(order, "id")))
            continue;
        fetch = xcalloc(sizeof *fetch);
        fetch->order = json_incref(order);
        TAILQ_INSERT_TAIL(&fetches, fetch, link);
        fetch->job = job_start(
            &(struct job_spec){.lane = &writers, .run = copy_disk, .on_done = on_copied, .arg = fetch});
    }
}

void move_close(void)
{
    move_sync(NULL);
}
