#include "worker/trees/checkout.h"

#include "paddock/base/file.h"
#include "worker/trees/attributes.h"
#include "worker/trees/beneath.h"
#include "worker/trees/content.h"
#include "worker/trees/download.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NANOSECONDS 1000000000

static bool is_same_text(const char *a, const char *b)
{
    return !strcmp(a ? a : "", b ? b : "");
}

static bool is_identical(const struct manifest_entry *a, const struct manifest_entry *b)
{
    return content_same(a, b) && a->uid == b->uid && a->gid == b->gid && a->modified == b->modified &&
           is_same_text(a->first, b->first);
}

bool checkout_is_needed(const struct checkout *checkout)
{
    const struct manifest *a = checkout->current, *b = checkout->wanted;
    for (size_t i = 0; i < a->count && a->count == b->count; i++)
        if (!is_identical(&a->entries[i], &b->entries[i]) ||
            strcmp(a->entries[i].path, b->entries[i].path) != 0)
            return true;
    return a->count != b->count;
}

/* The file that this entry is a hard link to, or NULL. After a merge the two may differ, and are then
 * separate files. */
static const struct manifest_entry *twin_of(const struct manifest *wanted, const struct manifest_entry *entry)
{
    const struct manifest_entry *twin = entry->first ? manifest_find(wanted, entry->first) : NULL;
    return twin && !twin->first && content_same(twin, entry) && twin->modified == entry->modified ? twin
                                                                                                  : NULL;
}

/* Which of the wanted entries must be made. All hard links to one file are made again together, because in an
 * overlay a new link copies the file up and so separates it from its old links. */
static bool *find_fresh(const struct checkout *checkout)
{
    const struct manifest *wanted = checkout->wanted;
    bool *fresh = xcalloc(wanted->count + 1);
    for (size_t i = 0; i < wanted->count; i++) {
        const struct manifest_entry *entry = &wanted->entries[i], *twin = twin_of(wanted, entry);
        fresh[i] = !is_identical(entry, manifest_find(checkout->current, entry->path));
        if (twin)
            fresh[twin - wanted->entries] |= fresh[i];
    }
    for (size_t i = 0; i < wanted->count; i++) {
        const struct manifest_entry *twin = twin_of(wanted, &wanted->entries[i]);
        fresh[i] |= twin && fresh[twin - wanted->entries];
    }
    return fresh;
}

/* Backwards, so that a folder comes after all that is in it. */
static int remove_stale(const struct checkout *checkout, const bool *fresh, struct error *err)
{
    for (size_t i = checkout->current->count; i-- > 1;) {
        const struct manifest_entry *old = &checkout->current->entries[i],
                                    *new = manifest_find(checkout->wanted, old->path);
        bool folder = old->kind == ENTRY_DIRECTORY;
        if (new && (folder ? new->kind == ENTRY_DIRECTORY : !fresh[new - checkout->wanted->entries]))
            continue;
        AUTO_CLOSE int parent = beneath_parent(checkout->root, old->path);
        if (parent < 0 || unlinkat(parent, basename(old->path), folder ? AT_REMOVEDIR : 0))
            return fail_errno(err, "remove %.300s", old->path);
    }
    return 0;
}

static int set_owner(const struct tree_job *job, int folder, const char *name,
                     const struct manifest_entry *entry)
{
    return fchownat(folder, name, entry->uid == MANIFEST_USER ? job->uid : entry->uid,
                    entry->gid == MANIFEST_USER ? job->gid : entry->gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
}

/* The access time, which is not kept, and the time of modification. */
static struct timespec *times_of(const struct manifest_entry *entry, struct timespec times[2])
{
    int64_t rest = entry->modified % NANOSECONDS;
    times[0] = times[1] =
        (struct timespec){entry->modified / NANOSECONDS - (rest < 0), rest < 0 ? rest + NANOSECONDS : rest};
    return times;
}

/* For a file or a folder that has all its contents. A write or a new owner clears set-id bits and
 * capabilities, and a folder passes its default ACL on to what is made in it. */
static int finish(const struct checkout *checkout, int fd, const struct manifest_entry *entry)
{
    return set_owner(checkout->job, fd, "", entry) || attributes_write(fd, entry) ||
           fchmod(fd, entry->mode) ||
           ((entry->kind == ENTRY_REGULAR || checkout->is_disk) &&
            futimens(fd, times_of(entry, (struct timespec[2]){0})));
}

static int failed_at(const struct manifest_entry *entry, struct error *err)
{
    return fail_errno(err, "write %.300s", entry->path);
}

/* `data` is all of it, or NULL if chunks are to follow. */
static int make_file(const struct checkout *checkout, const struct manifest_entry *entry, const void *data)
{
    AUTO_CLOSE int fd = beneath_open(checkout->root, entry->path, O_WRONLY | O_CREAT | O_EXCL);
    bool may_end_short = entry->size && (!data || !((const char *)data)[entry->size - 1]);
    return fd < 0 || (may_end_short && ftruncate(fd, (off_t)entry->size)) ||
           (data && (file_write_sparse(fd, data, entry->size, 0) || finish(checkout, fd, entry)));
}

static int make_node(const struct checkout *checkout, int parent, const struct manifest_entry *entry)
{
    const char *name = basename(entry->path);
    bool link = entry->kind == ENTRY_SYMLINK;
    if ((link ? symlinkat(entry->target, parent, name)
              : mknodat(parent, name, DTTOIF(entry->type), entry->size)) ||
        set_owner(checkout->job, parent, name, entry))
        return -1;
    AUTO_CLOSE int fd = link ? -1 : beneath_open(parent, name, O_PATH);
    return (!link && (fd < 0 || attributes_write(fd, entry) || fchmodat(parent, name, entry->mode, 0))) ||
           (checkout->is_disk &&
            utimensat(parent, name, times_of(entry, (struct timespec[2]){0}), AT_SYMLINK_NOFOLLOW));
}

static const void *made_for(const struct checkout *checkout, const struct manifest_entry *entry)
{
    return !entry->size ? "" : checkout->made ? map_get(checkout->made, entry->path) : NULL;
}

/* Gives 1 for a file whose contents are still to be fetched. A file of one blob is made when that arrives. */
static int begin_entry(const struct checkout *checkout, const struct manifest_entry *entry, struct error *err)
{
    if (entry->kind == ENTRY_REGULAR) {
        const void *data = made_for(checkout, entry);
        return (data || entry->chunked) && make_file(checkout, entry, data) ? failed_at(entry, err) : !data;
    }
    const struct manifest_entry *old = manifest_find(checkout->current, entry->path);
    bool folder = entry->kind == ENTRY_DIRECTORY;
    if (folder && (!*entry->path || (old && old->kind == ENTRY_DIRECTORY)))
        return 0;
    AUTO_CLOSE int parent = beneath_parent(checkout->root, entry->path);
    return parent < 0 || (folder ? mkdirat(parent, basename(entry->path), 0700)
                                 : make_node(checkout, parent, entry))
               ? failed_at(entry, err)
               : 0;
}

static int write_piece(void *arg, const struct piece *piece, const void *data, size_t size, struct error *err)
{
    const struct checkout *checkout = arg;
    const struct manifest_entry *entry = piece->entry;
    if (!entry->chunked)
        return make_file(checkout, entry, data) ? failed_at(entry, err) : 0;
    AUTO_CLOSE int fd = beneath_open(checkout->root, entry->path, O_WRONLY);
    return fd < 0 || file_write_sparse(fd, data, size, (off_t)piece->chunk.offset) ? failed_at(entry, err)
                                                                                   : 0;
}

static int end_entry(const struct checkout *checkout, const struct manifest_entry *entry)
{
    const struct manifest_entry *twin = twin_of(checkout->wanted, entry);
    if (twin) {
        AUTO_CLOSE int from = beneath_parent(checkout->root, twin->path);
        AUTO_CLOSE int to = from < 0 ? -1 : beneath_parent(checkout->root, entry->path);
        return to < 0 || linkat(from, basename(twin->path), to, basename(entry->path), 0);
    }
    if (entry->kind != ENTRY_DIRECTORY && (!entry->chunked || made_for(checkout, entry)))
        return 0;
    AUTO_CLOSE int fd = beneath_open(checkout->root, entry->path, O_RDONLY);
    return fd < 0 || finish(checkout, fd, entry);
}

int checkout_apply(const struct checkout *checkout, struct error *err)
{
    const struct manifest *wanted = checkout->wanted;
    AUTO_FREE bool *fresh = find_fresh(checkout);
    AUTO_FREE const struct manifest_entry **files = xcalloc((wanted->count + 1) * sizeof(void *));
    size_t count = 0;
    if (remove_stale(checkout, fresh, err))
        return -1;
    for (size_t i = 0; i < wanted->count; i++) {
        const struct manifest_entry *entry = &wanted->entries[i];
        int begun = fresh[i] && !twin_of(wanted, entry) ? begin_entry(checkout, entry, err) : 0;
        if (begun < 0)
            return -1;
        if (begun)
            files[count++] = entry;
        tree_job_progress(checkout->job, "writing", i, wanted->count);
    }
    if (download_files(&(struct download){checkout->job, checkout->tree, write_piece, (void *)checkout},
                       files, count, err))
        return -1;
    /* Backwards, so that a folder comes after all that is in it. */
    for (size_t i = wanted->count; i--;)
        if (fresh[i] && end_entry(checkout, &wanted->entries[i]))
            return failed_at(&wanted->entries[i], err);
    return 0;
}
