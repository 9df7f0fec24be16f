/* A save reads and uploads while the sandbox runs. If nothing was written to the disk meanwhile, what it read
 * is consistent. Otherwise it goes round again for what changed, and in the end holds the sandbox still while
 * it copies the last changes aside. */
#include "worker/trees/checkpoint.h"

#include "paddock/base/loop.h"
#include "worker/disks/disk.h"
#include "worker/disks/write_behind.h"
#include "worker/trees/cache.h"
#include "worker/trees/checkout.h"
#include "worker/trees/download.h"
#include "worker/trees/layout.h"
#include "worker/trees/survey.h"
#include "worker/trees/upload.h"
#include "worker/trees/view.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <unistd.h>

/* Its extra part is {tree}, with the digests of that tree's blobs: the last that was stored of this disk. */
#define CACHE VIEW_DISK "/checkpoint-cache"
#define LIVE_ROUNDS 3
/* A shorter round leaves so few changes that the next one can hold the sandbox still at little cost. */
#define SHORT_ROUND_SECONDS 0.25
#define REREAD_FILES 500
#define REREAD_BYTES (8 * MIB)
#define HASHED_MIN ((int64_t)(64 * KIB * MIB))
#define HASHED_FACTOR 4 /* times the disk's size; only sparse files can need more */
#define ERASE_SECONDS 30
#define NAME_OVERHEAD 12 /* in a folder, whose blocks may be half empty */

struct save {
    struct tree_job *job;
    const struct checkpoint_disk *disk;
    const struct checkpoint_guard *guard;
    int device;

    struct cache known; /* its manifest is what the last round found */
    bool learned;       /* it has trusted stamps that the cache's file lacks */
    struct upload upload;
    struct blobs blobs; /* of the last round */
    bool has_draft;
    double held_seconds;
    json_t *answer;
};

/* Syncs the disk, and gives the kilobytes written to it since it was mounted, or -1. */
static long long sync_and_count(const struct save *save, struct error *err)
{
    AUTO_FREE char *text =
        view_sync(err) ? NULL
                       : file_load(PATH("/sys/fs/ext4/loop%d/session_write_kbytes", save->device), err);
    return text ? strtoll(text, NULL, 10) : -1;
}

static int hold(struct save *save, struct error *err)
{
    save->held_seconds -= loop_now();
    return save->guard->hold(save->guard->arg, err);
}

static void release(struct save *save)
{
    save->guard->release(save->guard->arg);
    save->held_seconds += loop_now();
}

/* Stamps can be trusted only after a hold, which waits for the writes that are under way; see survey.h. But
 * even a short hold makes some system calls fail with EINTR, so a few changes are just read again next time.
 */
static int settle_stamps(struct save *save, struct survey *survey, struct error *err)
{
    bool are_few = survey->due_count <= REREAD_FILES && survey->due_bytes <= REREAD_BYTES;
    if (!survey->due_count || (are_few && !save->guard->is_idle))
        return 0;
    if (hold(save, err))
        return -1;
    survey->since = survey_now();
    release(save);
    save->learned = true;
    return view_sync(err);
}

/* Replaces the known manifest, and lists the chunks that are new. Gives 1 if that is incomplete. */
static int look(struct save *save, enum scan_kind kind, struct error *err)
{
    AUTO_MANIFEST struct manifest found = {0};
    AUTO_SURVEY struct survey survey = {
        .job = save->job,
        .root = save->upload.root,
        .kind = kind,
        .manifest = &found,
        .allowed = MAX(HASHED_MIN, HASHED_FACTOR * save->disk->size_mb * (int64_t)MIB)};
    int partial = scan_tree(save->job, survey.root, kind, &found, err);
    if (partial < 0)
        return -1;
    survey_recall(&survey, &save->known.manifest);
    if ((kind == SCAN_LIVE_DISK && settle_stamps(save, &survey, err)) || survey_read(&survey, err))
        return -1;
    struct manifest before = save->known.manifest;
    save->known.manifest = found;
    found = before;
    blobs_clear(&save->blobs);
    blobs_add_chunks(&save->blobs, &save->known.manifest, &save->upload.held);
    return partial || survey.incomplete;
}

/* If the last tree has been collected, everything is new. */
static int begin_draft(struct save *save, struct error *err)
{
    const char *last = json_text(save->known.extra.head, "tree");
    save->has_draft = true;
    if (!last)
        return 0;
    if (upload_inherit(&save->upload, last, err))
        return -1;
    if (!save->upload.held.count) {
        blobs_clear(&save->blobs);
        blobs_add_chunks(&save->blobs, &save->known.manifest, &save->upload.held);
    }
    return 0;
}

static int send_blobs(struct save *save, struct error *err)
{
    return upload_claim(&save->upload, &save->blobs, err) ||
                   upload_send(&save->upload, &save->blobs, 0, save->blobs.count, err)
               ? -1
               : 0;
}

static void add_pages(struct save *save)
{
    if (!save->blobs.page_count)
        blobs_add_pages(&save->blobs, &save->known.manifest, &save->upload.held);
}

/* Sets the answer if the disk is just as it was last stored. */
static int try_unchanged(struct save *save, long long written, struct error *err)
{
    if (save->blobs.count)
        return 0;
    add_pages(save);
    long long now = save->blobs.count ? 0 : sync_and_count(save, err);
    if (save->blobs.count || now != written)
        return now < 0 ? -1 : 0;
    json_auto_t *facts = upload_disk_facts(&save->known.manifest);
    json_auto_t *answer = upload_reuse(&save->upload, &save->blobs, facts, err);
    if (answer && !json_flag(answer, "unknown"))
        save->answer = json_incref(answer);
    return answer ? 0 : -1;
}

/* Gives 1 if nothing was written while it read, and it has stored what it read. */
static int live_round(struct save *save, struct error *err)
{
    long long written = sync_and_count(save, err);
    int incomplete = written < 0 ? -1 : look(save, SCAN_LIVE_DISK, err);
    if (incomplete < 0 || (!save->has_draft && !incomplete && try_unchanged(save, written, err)))
        return -1;
    if (save->answer)
        return 1;
    if (!save->has_draft && begin_draft(save, err))
        return -1;
    /* It is checked before the upload, so that a write during that does not spoil the moment. Each chunk is
     * checked against its digest as it goes. */
    long long now = sync_and_count(save, err);
    bool still = !incomplete && now == written;
    if (still)
        add_pages(save);
    save->upload.live = true;
    save->upload.mismatched = false;
    if (now < 0 || send_blobs(save, err))
        return -1;
    return still && !save->upload.mismatched;
}

static int held_round(struct save *save, struct error *err)
{
    save->upload.live = false;
    save->upload.mismatched = false;
    if (hold(save, err))
        return -1;
    /* The disk is not synced, to keep this short. So what is read now must be read again next time. */
    int spooled = look(save, SCAN_DISK, err) ? -1 : upload_spool(&save->upload, &save->blobs, 0, err);
    release(save);
    if (!spooled)
        return fail(err, "disk_full",
                    "The worker has no room for a copy of the latest changes. Tell the operator.");
    if (spooled < 0)
        return -1;
    add_pages(save);
    return send_blobs(save, err);
}

static int store_moment(struct save *save, struct error *err)
{
    for (int round = 0; round < LIVE_ROUNDS; round++) {
        double start = loop_now();
        int done = live_round(save, err);
        if (done)
            return done < 0 ? -1 : 0;
        if (loop_now() - start < SHORT_ROUND_SECONDS)
            break;
    }
    return held_round(save, err);
}

/* The frame borrows the digests. */
static struct frame last_stored(json_t *head, const struct digest_set *blobs)
{
    return (struct frame){
        .head = head, .data = (void *)blobs->items, .size = blobs->count * sizeof *blobs->items};
}

static int store(struct save *save, json_t *result, struct error *err)
{
    const struct manifest *manifest = &save->known.manifest;
    if (store_moment(save, err))
        return -1;
    json_auto_t *facts = upload_disk_facts(manifest);
    if (!save->answer && (upload_trim(&save->upload, &save->blobs, manifest, err) ||
                          !(save->answer = upload_commit(&save->upload, &save->blobs, facts, err))))
        return -1;
    json_object_update(result, save->answer);
    json_object_update_new(result, json_pack("{s:O,s:I,s:I}", "size_bytes", json_get(facts, "size_bytes"),
                                             "uploaded_bytes", (json_int_t)save->upload.sent_bytes, "held_ms",
                                             (json_int_t)(save->held_seconds * 1000)));
    return 0;
}

static void recall(struct save *save)
{
    cache_load(&save->known, CACHE, LAYOUT_TREE_ROOT);
    const struct frame *last = &save->known.extra;
    struct digest_set *held = &save->upload.held;
    for (size_t i = 0; json_text(last->head, "tree") && i < last->size / sizeof(struct digest); i++)
        digest_set_add(held, (const struct digest *)last->data + i);
    held->sorted = held->count;
}

/* Also after a failure, so that the next try need not read everything again. */
static void remember(const struct save *save)
{
    json_auto_t *head = json_pack("{s:s}", "tree", json_str(save->answer, "tree"));
    struct frame stored = last_stored(head, &save->upload.held);
    bool is_new = save->answer && save->has_draft;
    if (save->upload.mismatched && !save->upload.live)
        unlink(CACHE);
    else if (is_new || save->learned)
        cache_save(CACHE, LAYOUT_TREE_ROOT, &save->known.manifest, is_new ? &stored : &save->known.extra);
}

int checkpoint_save(struct tree_job *job, const struct checkpoint_disk *disk,
                    const struct checkpoint_guard *guard, json_t *result, struct error *err)
{
    /* If the disk is lost, a blank one must not be made and saved in its place. */
    int device = view_mount_disk(disk->path, DISK_AS_IT_IS, true, err);
    if (device < 0 && access(disk->path, F_OK))
        return fail(err, "worker_unavailable", "The worker has lost the disk.");
    AUTO_CLOSE int top = device < 0 ? -1 : open(VIEW_DISK, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return device < 0 ? -1 : fail_errno(err, "open the disk");
    struct save save = {job, disk, guard, device, .upload = UPLOAD_OF(job, top)};
    recall(&save);
    int failed = store(&save, result, err);
    remember(&save);
    json_decref(save.answer);
    blobs_clear(&save.blobs);
    upload_close(&save.upload);
    cache_clear(&save.known);
    return failed;
}

static void seed_cache(struct tree_job *job, const char *id, const struct stored_tree *tree, int top)
{
    AUTO_DIGEST_SET struct digest_set blobs = {0};
    blobs_of_tree(&(struct blobs){.page_digests = tree->pages, .page_count = tree->page_count},
                  &tree->manifest, &blobs);
    json_auto_t *head = json_pack("{s:s}", "tree", id);
    struct frame stored = last_stored(head, &blobs);
    cache_seed(job, CACHE, LAYOUT_TREE_ROOT, top, &tree->manifest, &stored);
}

/* About what the tree takes of a disk, and rather more than less. */
static struct disk_load load_of(const struct manifest *manifest)
{
    struct disk_load load = {.inodes = (off_t)manifest->count};
    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];
        size_t blocks =
            (entry->target || entry->kind == ENTRY_DIRECTORY) + (entry->attributes_size > 0) + entry->chunked;
        for (size_t chunk = 0; chunk < manifest_chunk_count(entry); chunk++)
            blocks += howmany(manifest_chunk(entry, chunk).size, DISK_BLOCK);
        load.bytes += (off_t)((entry->first ? 0 : blocks * DISK_BLOCK) +
                              2 * (strlen(basename(entry->path)) + NAME_OVERHEAD));
        load.inodes -= entry->first != NULL;
    }
    return load;
}

static int fill(struct tree_job *job, const char *id, const struct stored_tree *tree, struct error *err)
{
    AUTO_CLOSE int top = open(VIEW_DISK, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return fail_errno(err, "open the disk");
    struct write_behind behind;
    write_behind_start(&behind, VIEW_DISK);
    int failed = checkout_apply(
        &(struct checkout){job, top, &(struct manifest){0}, &tree->manifest, id, NULL, true}, err);
    if (!failed)
        seed_cache(job, id, tree, top);
    write_behind_stop(&behind);
    return !failed && syncfs(top) ? fail_errno(err, "write the disk out") : failed;
}

int checkpoint_lay_out(struct tree_job *job, const char *tree, const struct checkpoint_disk *disk,
                       void (*on_mounted)(int device), struct error *err)
{
    AUTO_STORED_TREE struct stored_tree stored = {0};
    if (disk_erase(disk->path, ERASE_SECONDS, err) || download_tree(job, tree, &stored, err))
        return -1;
    if (strcmp(stored.root, LAYOUT_TREE_ROOT) != 0)
        return fail(err, "internal", "the tree %s is not of a disk", tree);
    int device = disk_make_for(disk->path, disk->size_mb, load_of(&stored.manifest), err)
                     ? -1
                     : view_mount_disk(disk->path, disk->size_mb, false, err);
    if (device >= 0 && on_mounted)
        on_mounted(device);
    bool failed = device < 0 || fill(job, tree, &stored, err);
    umount2(VIEW_DISK, MNT_DETACH);
    if (failed)
        unlink(disk->path);
    return failed ? -1 : 0;
}
