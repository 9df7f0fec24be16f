/* The image store. An image is the folder STATE/images/HEX. It has another name while it is being unpacked or
 * removed, so a folder with that name is always whole. */
#include "worker/images/image.h"

#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "worker/base/job.h"
#include "worker/images/image_fetch.h"
#include "worker/images/image_source.h"
#include "worker/images/image_workspace.h"
#include "worker/uplink/report.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "sha256:"
#define HEX(digest) ((digest) + strlen(PREFIX))
#define PROGRESS_SECONDS 0.3
#define RETRY_SECONDS 10

struct stored {
    struct image image; /* first, so that a pointer to it can be cast to this struct */
    TAILQ_ENTRY(stored) link;
    int holds;
};

/* One member of a sync answer's `images`. It is kept after its job has ended, because the server repeats the
 * order until the database has the outcome. */
struct order {
    TAILQ_ENTRY(order) link;
    json_t *wanted;
    char *draft;
    struct job *job;
    json_int_t done_bytes, total_bytes;
    double reported_at;
};

struct removal {
    TAILQ_ENTRY(removal) link;
    char *path;
};

static char *folder;
static bool list_in_flight; /* a sync has taken image_list(), and its answer has not come */
static TAILQ_HEAD(, stored) images = TAILQ_HEAD_INITIALIZER(images);
static TAILQ_HEAD(, order) orders = TAILQ_HEAD_INITIALIZER(orders);
static TAILQ_HEAD(, removal) removals = TAILQ_HEAD_INITIALIZER(removals);
static struct job_queue fetch_queue = {.width = 3}, lookup_queue = {.width = 3}, removal_queue = {.width = 1};

static bool is_hex(const char *text)
{
    return strlen(text) == 64 && strspn(text, "0123456789abcdef") == 64;
}

static struct stored *lookup(const char *digest)
{
    struct stored *stored;
    TAILQ_FOREACH (stored, &images, link)
        if (!strcmp(stored->image.digest, digest))
            break;
    return stored;
}

static int load(const char *hex, struct error *err)
{
    struct image image = {0};
    json_auto_t *config = file_load_json(PATH("%s/%s/config.json", folder, hex), err);
    if (!config || json_parse(config, "the image's configuration", err, "{s:o,s:i,s:i,s:s,s:s}", "env",
                              &image.env, "uid", &image.user.uid, "gid", &image.user.gid, "user",
                              &image.user.name, "home", &image.user.home))
        return -1;
    snprintf(image.digest, sizeof image.digest, PREFIX "%s", hex);
    image.rootfs = xprintf("%s/%s/rootfs", folder, hex);
    image.workspace_bytes = json_get(config, "workspace_bytes") ? json_int(config, "workspace_bytes")
                                                                : image_workspace_size(image.rootfs);
    image.config = json_incref(config);
    struct stored *stored = xcalloc(sizeof *stored);
    stored->image = image;
    TAILQ_INSERT_TAIL(&images, stored, link);
    return 0;
}

static void forget(struct stored *stored)
{
    TAILQ_REMOVE(&images, stored, link);
    json_decref(stored->image.config);
    free(stored->image.rootfs);
    free(stored);
}

static char *new_draft_path(void)
{
    char id[ID_SIZE];
    id_random(id);
    return xprintf("%s/draft-%s", folder, id);
}

static int removal_run(void *arg, json_t *result, struct error *err)
{
    const struct removal *removal = arg;
    /* The new name must be on disk first, or a crash could leave half an image under the old one. */
    return file_sync(folder, err) || process_remove_tree(removal->path, err) ? -1 : 0;
}

static void removal_done(void *arg, const json_t *result, const struct error *err)
{
    struct removal *removal = arg;
    if (err)
        log_error("remove %s: %s", removal->path, err->detail);
    TAILQ_REMOVE(&removals, removal, link);
    free(removal->path);
    free(removal);
}

static void discard(const char *path)
{
    struct removal *removal = xcalloc(sizeof *removal);
    removal->path = xstrdup(path);
    TAILQ_INSERT_TAIL(&removals, removal, link);
    job_start(&(struct job_spec){
        .queue = &removal_queue, .run = removal_run, .on_done = removal_done, .arg = removal});
}

static void remove_image(struct stored *stored)
{
    AUTO_FREE char *draft = new_draft_path();
    if (rename(PATH("%s/%s", folder, HEX(stored->image.digest)), draft))
        log_error("remove the image %s: %m", stored->image.digest);
    else
        discard(draft);
    forget(stored);
}

static void report(struct order *order, const char *state, const char *error)
{
    const struct stored *stored = lookup(json_str(order->wanted, "digest"));
    order->reported_at = loop_now();
    report_item(json_pack("{s:s,s:s,s:s,s:I,s:I,s:o?,s:O*}", "kind", "image", "id",
                          json_str(order->wanted, "id"), "state", state, "done_bytes", order->done_bytes,
                          "total_bytes", order->total_bytes, "error",
                          error ? json_from_bytes(error, strlen(error)) : NULL, "warnings",
                          stored ? json_get(stored->image.config, "warnings") : NULL));
}

static int order_run(void *arg, json_t *result, struct error *err)
{
    const struct order *order = arg;
    struct image_fetch fetch = {json_str(order->wanted, "source"), json_str(order->wanted, "digest"),
                                order->draft};
    const char *place = PATH("%s/%s", folder, HEX(fetch.digest));
    struct error ignored;
    job_tie_programs(); /* or they would write to the draft while the next worker removes it */
    /* A job that was cancelled at the last moment may have put it there. */
    if (!access(place, F_OK))
        return file_sync(folder, err);
    if (file_make_folder(order->draft, 0700, err) || image_fetch(&fetch, err) ||
        (rename(order->draft, place) && fail_errno(err, "store the image"))) {
        /* Remove the draft before the failure is reported. If this fails, order_done tries again. */
        (void)!process_remove_tree(order->draft, &ignored);
        return -1;
    }
    return file_sync(folder, err);
}

static void order_progress(void *arg, const json_t *progress)
{
    struct order *order = arg;
    if (order->total_bytes && order->done_bytes == json_int(progress, "done_bytes"))
        return;
    order->done_bytes = json_int(progress, "done_bytes");
    order->total_bytes = json_int(progress, "total_bytes");
    bool due = order->done_bytes == order->total_bytes || loop_now() - order->reported_at > PROGRESS_SECONDS;
    if (due && !report_is_delayed())
        report(order, "pulling", NULL);
}

static void order_free(struct order *order)
{
    TAILQ_REMOVE(&orders, order, link);
    json_decref(order->wanted);
    free(order->draft);
    free(order);
}

static void order_done(void *arg, const json_t *result, const struct error *err)
{
    struct order *order = arg;
    const char *digest = json_str(order->wanted, "digest");
    struct error unreadable;
    order->job = NULL;
    if (!err && load(HEX(digest), &unreadable))
        err = &unreadable;
    if (err)
        log_error("fetch the image %s: %s", digest, err->detail);
    if (!access(order->draft, F_OK))
        discard(order->draft);
    /* A sync that is under way does not list this image, and would undo a report that overtook it. In that
     * case nothing is reported yet. The sync's answer repeats the order, which then finds the image and
     * reports it. */
    if (err || !list_in_flight)
        report(order, err ? "failed" : "ready", err ? err->detail : NULL);
    else
        order_free(order);
}

static int lookup_run(void *arg, json_t *result, struct error *err)
{
    const struct order *order = arg;
    struct image_source source;
    char digest[IMAGE_DIGEST_SIZE];
    struct error ignored; /* lookup_done tries again */
    job_tie_programs();
    if (mkdir(order->draft, 0700) || chdir(order->draft))
        return fail_errno(err, "make %s", order->draft);
    bool failed = image_source_open(json_str(order->wanted, "source"), &source, err) ||
                  image_source_resolve(&source, digest, err);
    (void)!process_remove_tree(order->draft, &ignored);
    return failed ? -1 : json_object_set_new(result, "digest", json_string(digest));
}

/* The database pins the first digest that any worker reports, and then orders that from all of them. */
static void lookup_done(void *arg, const json_t *result, const struct error *err)
{
    struct order *order = arg;
    order->job = NULL;
    order->reported_at = loop_now();
    if (!access(order->draft, F_OK))
        discard(order->draft);
    if (err)
        log_error("look up an image's tag: %s", err->detail);
    report_item(json_pack("{s:s,s:s,s:s*,s:o*}", "kind", "image_tag", "id", json_str(order->wanted, "id"),
                          "digest", err ? NULL : json_str(result, "digest"), "error",
                          err ? json_from_bytes(err->detail, strlen(err->detail)) : NULL));
}

static void order_start(json_t *wanted)
{
    const char *digest = json_str(wanted, "digest");
    struct order *order;
    /* If another order is fetching the same digest, wait: the image will be here afterwards. */
    TAILQ_FOREACH (order, &orders, link)
        if (json_equal(order->wanted, wanted) ||
            (order->job && *digest && json_is(order->wanted, "digest", digest)))
            return;
    order = xcalloc(sizeof *order);
    order->wanted = json_incref(wanted);
    order->draft = new_draft_path();
    TAILQ_INSERT_TAIL(&orders, order, link);
    if (!*digest)
        order->job = job_start(&(struct job_spec){
            .queue = &lookup_queue, .run = lookup_run, .on_done = lookup_done, .arg = order});
    else if (strncmp(digest, PREFIX, strlen(PREFIX)) != 0 || !is_hex(HEX(digest)))
        report(order, "failed", "the digest must be sha256: and 64 lower-case hex digits");
    else if (lookup(digest))
        report(order, "ready", NULL);
    else
        order->job = job_start(&(struct job_spec){.queue = &fetch_queue,
                                                  .run = order_run,
                                                  .on_progress = order_progress,
                                                  .on_done = order_done,
                                                  .arg = order});
}

static bool is_wanted(const json_t *wanted, const char *member, const char *text)
{
    for (size_t i = 0; i < json_array_size(wanted); i++)
        if (json_is(json_array_get(wanted, i), member, text))
            return true;
    return false;
}

static void prune_orders(const json_t *wanted)
{
    TAILQ_FOREACH_SAFE (order, &orders, link) {
        bool withdrawn = !is_wanted(wanted, "id", json_str(order->wanted, "id"));
        if (withdrawn && order->job) {
            job_cancel(order->job);
            discard(order->draft);
        }
        if (withdrawn || (!order->job && loop_now() - order->reported_at > RETRY_SECONDS))
            order_free(order);
    }
}

void image_sync(const json_t *answer)
{
    const json_t *wanted = json_get(answer, "images"), *keep = json_get(answer, "keep_images");
    list_in_flight = false;
    prune_orders(wanted);
    for (size_t i = 0; i < json_array_size(wanted); i++)
        order_start(json_array_get(wanted, i));
    TAILQ_FOREACH_SAFE (stored, &images, link) {
        const char *digest = stored->image.digest;
        if (keep && !stored->holds && !json_lists(keep, digest) && !is_wanted(wanted, "digest", digest))
            remove_image(stored);
    }
}

static int adopt(const char *name, struct error *err)
{
    if (name[0] == '.' || (is_hex(name) && !load(name, err)))
        return 0;
    return process_remove_tree(PATH("%s/%s", folder, name), err);
}

int image_open(const char *state_dir, struct error *err)
{
    const char *path = PATH("%s/images", state_dir);
    if (file_make_folder(path, 0700, err))
        return -1;
    /* Images hold set-user-id programs and devices, which no user of the host may reach. */
    DIR *entries = chmod(path, 0700) || !(folder = realpath(path, NULL)) ? NULL : opendir(path);
    if (!entries)
        return fail_errno(err, "open %s", path);
    int result = 0;
    for (const struct dirent *entry; !result && (entry = readdir(entries));)
        result = adopt(entry->d_name, err);
    closedir(entries);
    return result;
}

void image_close(void)
{
    TAILQ_FOREACH_SAFE (order, &orders, link)
        order_free(order);
    TAILQ_FOREACH_SAFE (removal, &removals, link)
        removal_done(removal, NULL, NULL);
    TAILQ_FOREACH_SAFE (stored, &images, link)
        forget(stored);
    free(TAKE(folder));
}

json_t *image_list(void)
{
    list_in_flight = true;
    json_t *digests = json_array();
    const struct stored *stored;
    TAILQ_FOREACH (stored, &images, link)
        json_array_append_new(digests, json_string(stored->image.digest));
    return digests;
}

const struct image *image_find(const char *digest, struct error *err)
{
    const struct stored *stored = lookup(digest);
    if (!stored)
        fail(err, "worker_unavailable",
             "this worker does not have the image %s yet; try again when it has fetched it", digest);
    return stored ? &stored->image : NULL;
}

void image_hold(const struct image *image)
{
    ((struct stored *)image)->holds++;
}

void image_release(const struct image *image)
{
    if (image)
        ((struct stored *)image)->holds--;
}
