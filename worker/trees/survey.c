#include "worker/trees/survey.h"

#include "worker/trees/attributes.h"
#include "worker/trees/beneath.h"
#include "worker/trees/content.h"
#include "worker/trees/parallel.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define FILES_GRAIN 16

int64_t survey_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool needs_whole(const struct survey *survey, const struct manifest_entry *entry)
{
    return survey->whole && !strncmp(entry->path, survey->whole, strlen(survey->whole));
}

static bool is_unchanged(const struct survey *survey, const struct manifest_entry *entry,
                         const struct manifest_entry *known)
{
    return known->kind == entry->kind && known->changed == entry->changed && known->inode == entry->inode &&
           known->size == entry->size && known->modified == entry->modified &&
           !(known->chunked && digest_is_zero(&known->digest) && needs_whole(survey, entry));
}

void survey_recall(struct survey *survey, const struct manifest *known)
{
    struct manifest *manifest = survey->manifest;
    survey->due = xcalloc((manifest->count + 1) * sizeof *survey->due);
    for (size_t i = 0, k = 0; i < manifest->count; i++) {
        struct manifest_entry *entry = &manifest->entries[i];
        int order = 1;
        if (!entry->changed || entry->first || entry->kind == ENTRY_SYMLINK)
            continue;
        while (k < known->count && (order = strcmp(known->entries[k].path, entry->path)) < 0)
            k++;
        if (!order && is_unchanged(survey, entry, &known->entries[k])) {
            content_adopt(entry, &known->entries[k]);
        } else {
            survey->due[survey->due_count++] = i;
            survey->due_bytes += entry->kind == ENTRY_REGULAR ? entry->size : 0;
        }
    }
}

static int read_entry(struct survey *survey, const struct thread *thread, struct manifest_entry *entry,
                      struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd = beneath_open(survey->root, entry->path,
                                     entry->kind == ENTRY_SPECIAL ? O_PATH | O_NOFOLLOW : O_RDONLY);
    if (fd < 0 || fstat(fd, &status))
        return content_fail("read", entry->path, err);
    /* Renaming a folder above it can put another file at this path for a moment, and changes no stamp of this
     * file. So the inode is checked. */
    errno = ENOENT;
    if ((uint32_t)status.st_ino != entry->inode ||
        (survey->kind != SCAN_FOLDER && attributes_read(fd, entry)))
        return content_fail("read", entry->path, err);
    /* Files can share one block of attributes, so a small disk can have gigabytes of them. */
    uint64_t before = atomic_fetch_add(&survey->attribute_bytes, entry->attributes_size);
    if (manifest_check_room(survey->manifest, before + entry->attributes_size, err))
        return -1;
    if (entry->kind != ENTRY_REGULAR)
        return 0;
    tree_job_progress(thread->job, "hashing", atomic_fetch_add(&survey->done_bytes, entry->size),
                      survey->due_bytes);
    return content_hash(fd, entry,
                        &(struct hashing){thread->buffer, needs_whole(survey, entry), &survey->allowed}, err);
}

static void give_up(struct survey *survey, struct manifest_entry *entry)
{
    survey->incomplete = true;
    if (entry->kind != ENTRY_SYMLINK)
        content_adopt(entry, &(struct manifest_entry){0});
    entry->size = 0;
    entry->changed = 0;
}

static int read_due(void *arg, const struct thread *thread, size_t index, struct error *err)
{
    struct survey *survey = arg;
    struct manifest_entry *entry = &survey->manifest->entries[survey->due[index]];
    if (read_entry(survey, thread, entry, err)) {
        if (survey->kind != SCAN_LIVE_DISK || strcmp(err->code, "conflict") != 0)
            return -1;
        give_up(survey, entry);
    }
    if (entry->changed >= survey->since)
        entry->changed = 0;
    return 0;
}

/* Each name of a hard-linked file carries all that its first does. */
static int complete_names(struct survey *survey, struct error *err)
{
    struct manifest *manifest = survey->manifest;
    for (size_t i = 0; i < manifest->count; i++) {
        struct manifest_entry *entry = &manifest->entries[i];
        const struct manifest_entry *first = entry->first ? manifest_find(manifest, entry->first) : NULL;
        if (first && (first->kind != entry->kind || first->size != entry->size)) {
            give_up(survey, entry);
        } else if (first) {
            content_adopt(entry, first);
            entry->changed = first->changed;
        }
        if (manifest_charge(manifest, entry->chunk_count * sizeof *entry->chunks + entry->attributes_size,
                            err))
            return -1;
    }
    return 0;
}

int survey_read(struct survey *survey, struct error *err)
{
    struct parallel reading = {survey->job,       survey->due_count, FILES_GRAIN,
                               MANIFEST_BLOB_MAX, read_due,          survey};
    if (parallel_run(&reading, err) || complete_names(survey, err))
        return -1;
    return survey->incomplete && survey->kind != SCAN_LIVE_DISK
               ? fail(err, "conflict", "A file changed while it was read. Try again.")
               : 0;
}

void survey_clear(struct survey *survey)
{
    free(TAKE(survey->due));
}
