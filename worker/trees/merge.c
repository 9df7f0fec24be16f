#include "worker/trees/merge.h"

#include "worker/trees/changes.h"
#include "worker/trees/content.h"
#include "worker/trees/download.h"
#include "worker/trees/jail.h"
#include "worker/trees/survey.h"

#include <string.h>
#include <sys/mman.h>

#define MADE_BYTES_MAX (512 * MIB)
#define PATHS_MAX 1000

enum side { BASE, OURS, THEIRS };

struct merging {
    struct tree_job *job;
    struct merge *merge;
    struct lockstep step;
    const char *names[3];
    int root;
    struct jail *jail;
    int64_t now; /* the time that merged files get, so that builds notice them */
    size_t made_bytes;
};

static int conflict(struct merge *merge, const char *path)
{
    return json_object_set_new_nocheck(merge->conflicts, path, json_true());
}

static int take(struct merging *merging, struct manifest_entry entry, struct error *err)
{
    if (entry.kind == ENTRY_REGULAR)
        entry.modified = merging->now;
    return manifest_add(&merging->merge->result, &entry, err);
}

/* Takes the contents. */
static int take_made(struct merging *merging, struct manifest_entry entry, struct frame *made,
                     struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("merged", MFD_CLOEXEC);
    AUTO_FREE void *buffer = must(malloc(MANIFEST_BLOB_MAX));
    struct hashing hashing = {.buffer = buffer, .whole = true};
    struct manifest *result = &merging->merge->result;
    if ((merging->made_bytes += made->size) > MADE_BYTES_MAX)
        return fail(err, "too_large", "One merge may join %zu MiB of files line by line.",
                    MADE_BYTES_MAX / MIB);
    if (fd < 0 || file_write_all(fd, made->data, made->size))
        return fail_errno(err, "hold a merged file");
    entry.size = made->size;
    entry.first = NULL;
    if (take(merging, entry, err) || content_hash(fd, &result->entries[result->count - 1], &hashing, err))
        return -1;
    if (made->size)
        map_put(&merging->merge->made, result->entries[result->count - 1].path, TAKE(made->data));
    return 0;
}

/* Leaves `made` without `merged` if a side is binary or too large, or the same lines changed. */
static int merge_lines(struct merging *merging, const struct manifest_entry *const sides[3],
                       struct frame *made, struct error *err)
{
    json_int_t sizes[3];
    size_t total = 0;
    for (size_t i = 0; i < 3; i++) {
        if (sides[i] && sides[i]->size > CHANGES_FILE_MAX)
            return 0;
        total += sizes[i] = sides[i] ? (json_int_t)sides[i]->size : 0;
    }
    AUTO_FREE char *all = xcalloc(total + 1);
    if ((sides[BASE] && download_file(merging->job, merging->names[BASE], sides[BASE], all, err)) ||
        content_read(merging->root, sides[OURS]->path, 0, all + sizes[BASE], sizes[OURS], err) ||
        download_file(merging->job, merging->names[THEIRS], sides[THEIRS], all + sizes[BASE] + sizes[OURS],
                      err))
        return -1;
    return memchr(all, 0, total)
               ? 0
               : jail_ask(merging->jail,
                          json_pack("{s:s,s:[III]}", "op", "merge", "sizes", sizes[0], sizes[1], sizes[2]),
                          all, total, made, err);
}

/* Both sides changed it, and it is of one kind on both. Its mode and its contents merge apart. */
static int merge_alike(struct merging *merging, const struct manifest_entry *sides[3], struct error *err)
{
    const struct manifest_entry *ours = sides[OURS], *theirs = sides[THEIRS];
    const struct manifest_entry *base = sides[BASE] =
        sides[BASE] && sides[BASE]->kind == ours->kind ? sides[BASE] : NULL;
    bool keep_mode =
        ours->mode == theirs->mode || (base ? base->mode == theirs->mode : ours->kind == ENTRY_DIRECTORY);
    if (!keep_mode && !(base && base->mode == ours->mode))
        return conflict(merging->merge, ours->path);
    struct manifest_entry entry = *ours;
    entry.mode = keep_mode ? ours->mode : theirs->mode;
    if (keep_mode && (digest_equal(&ours->digest, &theirs->digest) ||
                      (base && digest_equal(&base->digest, &theirs->digest))))
        return manifest_add(&merging->merge->result, ours, err);
    if (digest_equal(&ours->digest, &theirs->digest) ||
        (base && digest_equal(&base->digest, &ours->digest))) {
        struct manifest_entry taken = *theirs;
        taken.mode = entry.mode;
        return take(merging, taken, err);
    }
    AUTO_FRAME struct frame made = {0};
    /* Only the mode changes, but a checkout still writes the file again. The store lacks our contents, so
     * they are kept in memory. */
    if (base && digest_equal(&base->digest, &theirs->digest) && ours->size <= MADE_BYTES_MAX) {
        made.data = xcalloc((made.size = ours->size) + 1);
        return content_read(merging->root, ours->path, 0, made.data, made.size, err)
                   ? -1
                   : take_made(merging, entry, &made, err);
    }
    if (ours->kind == ENTRY_REGULAR && merge_lines(merging, sides, &made, err))
        return -1;
    return json_flag(made.head, "merged") ? take_made(merging, entry, &made, err)
                                          : conflict(merging->merge, ours->path);
}

static int merge_path(struct merging *merging, struct error *err)
{
    const struct manifest_entry **sides = merging->step.entries;
    const char *path = merging->step.path;
    if (!*path || manifest_is_git_path(path) || content_same(sides[BASE], sides[THEIRS]) ||
        content_same(sides[OURS], sides[THEIRS])) {
        const struct manifest_entry *kept = *path || sides[OURS] ? sides[OURS] : sides[THEIRS];
        return kept ? manifest_add(&merging->merge->result, kept, err) : 0;
    }
    if (content_same(sides[BASE], sides[OURS]))
        return sides[THEIRS] ? take(merging, *sides[THEIRS], err) : 0;
    if (!sides[OURS] || !sides[THEIRS] || sides[OURS]->kind != sides[THEIRS]->kind)
        return conflict(merging->merge, path);
    return merge_alike(merging, sides, err);
}

/* A folder that one side removed stays if the other put something in it. One that became a file conflicts. */
static int keep_parents(const struct merging *merging, const char *path, json_t *revived)
{
    char *parent = PATH("%s", path);
    for (char *slash; (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        const struct manifest_entry *found = manifest_find(&merging->merge->result, parent);
        if (found)
            return found->kind == ENTRY_DIRECTORY ? 0 : conflict(merging->merge, parent);
        json_object_set_new_nocheck(revived, parent, json_true());
    }
    return 0;
}

static int mend_folders(struct merging *merging, struct error *err)
{
    struct manifest *result = &merging->merge->result;
    json_auto_t *revived = json_object();
    const char *path;
    const json_t *unused;
    for (size_t i = 0; i < result->count; i++)
        keep_parents(merging, result->entries[i].path, revived);
    json_object_foreach (revived, path, unused) {
        const struct manifest_entry *folder = manifest_find(merging->step.trees[OURS], path);
        if (!folder || folder->kind != ENTRY_DIRECTORY)
            folder = manifest_find(merging->step.trees[THEIRS], path);
        if (!folder || folder->kind != ENTRY_DIRECTORY)
            conflict(merging->merge, path);
        else if (manifest_add(result, folder, err))
            return -1;
    }
    manifest_sort(result);
    return 0;
}

int merge_trees(struct tree_job *job, const char *base, const struct capture *ours, const char *theirs,
                struct merge *merge, struct error *err)
{
    AUTO_MANIFEST struct manifest old = {0}, new = {0};
    AUTO_JAIL struct jail jail = {.job = job, .folder = VIEW_EMPTY};
    struct merging merging = {.job = job,
                              .merge = merge,
                              .step = {.trees = {&old, &ours->manifest, &new}, .count = 3},
                              .names = {base, NULL, theirs},
                              .root = ours->root,
                              .jail = &jail,
                              .now = survey_now()};
    merge->conflicts = json_object();
    if (download_manifest(job, base, &old, err) || download_manifest(job, theirs, &new, err))
        return -1;
    while (changes_step(&merging.step)) {
        tree_job_progress(job, "merging", merging.step.at[THEIRS], new.count);
        if (merge_path(&merging, err))
            return -1;
    }
    return mend_folders(&merging, err);
}

void merge_tell_conflicts(const struct merge *merge, json_t *result)
{
    json_t *paths = json_array();
    const char *path;
    const json_t *unused;
    json_object_foreach (merge->conflicts, path, unused)
        if (json_array_size(paths) < PATHS_MAX)
            json_array_append_new(paths, json_from_bytes(path, strnlen(path, 2 * KIB)));
    json_object_update_new(result, json_pack("{s:I,s:o}", "conflicts",
                                             (json_int_t)json_object_size(merge->conflicts), "paths", paths));
}

void merge_clear(struct merge *merge)
{
    for (size_t i = 0; i < merge->result.count && merge->made.count; i++) {
        const char *path = merge->result.entries[i].path;
        AUTO_FREE void *contents = map_get(&merge->made, path);
        if (contents)
            map_remove(&merge->made, path);
    }
    manifest_clear(&merge->result);
    json_decref(TAKE(merge->conflicts));
}
