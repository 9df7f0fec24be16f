/* Fetches the disks that move here. A piece is one frame: {size, extents: [[offset, length]], next}, then the
 * extents' bytes. Holes are not sent. */
#include "worker/control/move.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/http/fetch.h"
#include "paddock/net/plaintext.h"
#include "paddock/protocol/frame.h"
#include "worker/base/job.h"
#include "worker/control/move_offer.h"
#include "worker/disks/loan.h"
#include "worker/sandbox/sandbox.h"
#include "worker/uplink/report.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/param.h>
#include <unistd.h>

struct fetch {
    TAILQ_ENTRY(fetch) link;
    json_t *order;
    struct job *job; /* NULL once it is copied; it stays listed until the order ends */
};

static TAILQ_HEAD(, fetch) fetches = TAILQ_HEAD_INITIALIZER(fetches);
static struct job_queue writers = {.width = 2};

static int get_piece(struct http_session *session, const json_t *order, off_t offset, struct frame *piece,
                     struct error *err)
{
    struct http_fetch fetch = {.method = "GET",
                               .url = PATH("%s/disk/%lld", json_str(order, "url"), (long long)offset),
                               .token = json_str(order, "ticket"),
                               .ca_file = settings.ca_file};
    if (!plaintext_permits_url(fetch.url))
        return fail(err, "invalid_request", "the source does not use TLS; see --allow-plaintext");
    struct evbuffer *in = must(evbuffer_new());
    int result = http_fetch(session, &fetch, err);
    evbuffer_add_reference(in, fetch.reply, fetch.reply_size, NULL, NULL);
    if (!result && (fetch.status != 200 || frame_take(in, 2 * MOVE_PIECE_BYTES, piece, err) != 1))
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
        size_t length = move_extent(extent, 1);
        if (length > piece->size - used)
            return fail(err, "internal", "the source sent a malformed piece");
        if (lseek(fd, move_extent(extent, 0), SEEK_SET) < 0 || file_write_all(fd, piece->data + used, length))
            return fail_errno(err, "write the disk");
        used += length;
    }
    return 0;
}

/* The copy has no name until it is whole and durable. */
static int copy_disk(void *arg, json_t *result, struct error *err)
{
    const json_t *order = ((struct fetch *)arg)->order;
    const char *path = MOVE_PATH(order), *folder = dirname(MOVE_PATH(order));
    AUTO_HTTP_SESSION struct http_session session = {0};
    if (file_make_folder(folder, 0700, err) || disk_erase(path, MOVE_UNMOUNT_SECONDS, err))
        return -1;
    AUTO_CLOSE int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    off_t size = 1;
    if (fd < 0)
        return fail_errno(err, "make the disk");
    for (off_t at = 0; at < size;) {
        AUTO_FRAME struct frame piece = {0};
        if (get_piece(&session, order, at, &piece, err) || loan_check("", (off_t)piece.size, err) ||
            write_piece(fd, &piece, err))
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
    move_offer(json_get(answer, "offer"));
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
        if (fetch || !move_is_order(order) || sandbox_find(json_str(order, "id")))
            continue;
        fetch = xcalloc(sizeof *fetch);
        fetch->order = json_incref(order);
        TAILQ_INSERT_TAIL(&fetches, fetch, link);
        fetch->job = job_start(
            &(struct job_spec){.queue = &writers, .run = copy_disk, .on_done = on_copied, .arg = fetch});
    }
}

void move_close(void)
{
    move_sync(NULL);
}
