/* Serves the pieces of a disk that is moving away; move.c has their format. */
#include "worker/control/move_offer.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/secret.h"
#include "paddock/protocol/frame.h"
#include "worker/base/job.h"
#include "worker/control/move.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

struct piece {
    struct http_request *http;
    json_t *offer;
    off_t offset;
    struct job *job;
};

static json_t *offers;
static struct job_queue readers = {.width = 4};
static const struct error unreadable = {"internal", "The disk cannot be read."};

bool move_is_order(const json_t *order)
{
    return id_valid(json_text(order, "id")) && id_valid(json_text(order, "ticket")) &&
           (json_is(order, "kind", "disks") || json_is(order, "kind", "memories"));
}

/* Does all that could block, and leaves the bytes in the page cache for the loop. A disk never made has size
 * 0. */
static int find_extents(void *arg, json_t *result, struct error *err)
{
    const struct piece *piece = arg;
    if (disk_settle(MOVE_PATH(piece->offer), MOVE_UNMOUNT_SECONDS, err))
        return -1;
    AUTO_CLOSE int fd = open(MOVE_PATH(piece->offer), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "open the disk");
    AUTO_FREE char *scratch = xcalloc(MOVE_PIECE_BYTES);
    json_t *extents = json_array();
    json_object_set_new(result, "extents", extents);
    off_t size = lseek(fd, 0, SEEK_END), at = piece->offset;
    for (off_t room = MOVE_PIECE_BYTES, length; room > 0; room -= length, at += length) {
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

off_t move_extent(const json_t *extent, size_t index)
{
    return json_integer_value(json_array_get(extent, index));
}

static void send_piece(void *arg, const json_t *result, const struct error *err)
{
    struct piece *piece = arg;
    AUTO_CLOSE int fd = open(MOVE_PATH(piece->offer), O_RDONLY | O_CLOEXEC);
    AUTO_FREE char *data = must(malloc(MOVE_PIECE_BYTES));
    const json_t *extent;
    size_t i, used = 0;
    piece->job = NULL;
    json_array_foreach (json_get(result, "extents"), i, extent) {
        if (pread(fd, data + used, move_extent(extent, 1), move_extent(extent, 0)) != move_extent(extent, 1))
            err = &unreadable;
        used += move_extent(extent, 1);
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
        if (!move_is_order(offer) || !secret_equal(http_bearer(request), json_text(offer, "ticket")))
            continue;
        struct piece *piece = xcalloc(sizeof *piece);
        *piece = (struct piece){request, json_incref(offer), strtoll(http_path(request) + 6, NULL, 10), NULL};
        http_own(request, on_close, piece);
        piece->job = job_start(
            &(struct job_spec){.queue = &readers, .run = find_extents, .on_done = send_piece, .arg = piece});
        return true;
    }
    return false;
}

void move_offer(json_t *orders)
{
    json_decref(offers);
    offers = json_incref(orders);
}
