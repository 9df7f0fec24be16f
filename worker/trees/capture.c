#include "worker/trees/capture.h"

#include "worker/trees/base.h"
#include "worker/trees/beneath.h"
#include "worker/trees/cache.h"
#include "worker/trees/content.h"
#include "worker/trees/git_state.h"
#include "worker/trees/survey.h"
#include "worker/trees/upload.h"

#include <string.h>
#include <unistd.h>

const char *capture_cache_path(const char *root)
{
    return !strcmp(root, WORKSPACE) ? VIEW_DISK "/workspace-cache" : VIEW_DISK "/folder-cache";
}

/* Gives the number of files that it had to hash, or -1. */
static ssize_t hash_files(struct tree_job *job, struct capture *capture, const struct manifest *known,
                          int64_t since, struct error *err)
{
    AUTO_SURVEY struct survey survey = {.job = job,
                                        .root = capture->root,
                                        .kind = SCAN_FOLDER,
                                        .manifest = &capture->manifest,
                                        .whole = "",
                                        .since = since,
                                        .allowed = INT64_MAX};
    survey_recall(&survey, known);
    return (survey.due_count && view_sync(err)) || survey_read(&survey, err) ? -1 : (ssize_t)survey.due_count;
}

static bool is_same_tree(const struct manifest *a, const struct manifest *b)
{
    for (size_t i = 0; i < a->count && a->count == b->count; i++) {
        const struct manifest_entry *x = &a->entries[i], *y = &b->entries[i];
        if (!content_same(x, y) || x->uid != y->uid || x->gid != y->gid || strcmp(x->path, y->path) != 0)
            return false;
    }
    return a->count == b->count;
}

int capture_take(struct view *view, bool with_git, struct capture *capture, struct error *err)
{
    struct tree_job *job = view->job;
    const char *root = view->order->root, *path = capture->cache_path = capture_cache_path(root);
    AUTO_CACHE struct cache cache = {0};
    int64_t scanned_at = survey_now();
    if ((capture->root = beneath_root(job, view->workspace, root, false, err)) < 0)
        return strcmp(err->code, "file_not_found") ? -1 : 0;
    if (scan_tree(job, capture->root, SCAN_FOLDER, &capture->manifest, err))
        return -1;
    if (!cache_load(&cache, path, root) && *view->base)
        cache_load(&cache, PATH("%s/" BASE_CACHE, view->base), root);
    ssize_t hashed = hash_files(job, capture, &cache.manifest, scanned_at, err);
    if (hashed < 0)
        return -1;

    /* The Git state of a folder depends on what is around it, too. A failure to read it may pass. */
    bool same = is_same_tree(&capture->manifest, &cache.manifest);
    bool git_holds =
        same && cache.extra.head && !json_get(cache.extra.head, "fault") && !strcmp(root, WORKSPACE);
    if (git_holds) {
        capture->git = cache.extra;
        cache.extra = (struct frame){0};
    } else if (with_git && git_state_read(job, root, &capture->manifest, &capture->git, err)) {
        return -1;
    }
    if (hashed || !same || (with_git && !git_holds))
        cache_save(path, root, &capture->manifest, &capture->git);
    return 0;
}

/* Without room for a copy, packs are sent from the frozen workspace until the rest fits. */
static int send_lacking(struct view *view, struct capture *capture, struct upload *upload,
                        struct blobs *blobs, struct error *err)
{
    size_t first = 0;
    int spooled;
    if (upload_claim(upload, blobs, err))
        return -1;
    for (size_t end; !(spooled = upload_spool(upload, blobs, first, err)) && first < blobs->count;
         first = end)
        if (upload_send(upload, blobs, first, end = upload_pack_end(blobs, first), err))
            return -1;
    if (spooled < 0)
        return -1;
    close(TAKE_FD(capture->root));
    view_release(view);
    return upload_send(upload, blobs, first, blobs->count, err);
}

json_t *capture_store(struct view *view, struct capture *capture, json_t *facts, struct error *err)
{
    AUTO_UPLOAD struct upload upload = UPLOAD_OF(view->job, capture->root);
    AUTO_BLOBS struct blobs blobs = {0};
    blobs_add_pages(&blobs, &capture->manifest, &upload.held);
    json_auto_t *answer = upload_reuse(&upload, &blobs, facts, err);
    if (!json_flag(answer, "unknown"))
        return TAKE(answer);
    blobs_add_chunks(&blobs, &capture->manifest, &upload.held);
    if (!send_lacking(view, capture, &upload, &blobs, err))
        return upload_commit(&upload, &blobs, facts, err);
    if (upload.mismatched)
        unlink(capture->cache_path);
    return NULL;
}

void capture_clear(struct capture *capture)
{
    if (capture->root >= 0)
        close(TAKE_FD(capture->root));
    manifest_clear(&capture->manifest);
    frame_clear(&capture->git);
}
