#include "worker/trees/checkout.h"

#include "paddock/base/file.h"
#include "worker/trees/beneath.h"
#include "worker/trees/content.h"
#include "worker/trees/download.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NANOSECONDS 1000000000

static bool is_identical(const struct manifest_entry *a, const struct manifest_entry *b)
{
    return content_same(a, b) && a->uid == b->uid && a->gid == b->gid && a->modified == b->modified &&
           !strcmp(a->target ? a->target : "", b->target ? b->target : "");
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
    const struct manifest_entry *twin =
        entry->kind == ENTRY_REGULAR && entry->target ? manifest_find(wanted, entry->target) : NULL;
    return twin && !twin->target && content_same(twin, entry) && twin->modified == entry->modified ? twin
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

static int open_parent(int root, const char *path)
{
    return beneath_open(root, PATH("%.*s", (int)(basename(path) - path), path), O_PATH | O_DIRECTORY);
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
        AUTO_CLOSE int parent = open_parent(checkout->root, old->path);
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

static int set_time(int fd, const struct manifest_entry *entry)
{
    int64_t rest = entry->modified % NANOSECONDS;
    struct timespec moment = {entry->modified / NANOSECONDS - (rest < 0),
                              rest < 0 ? rest + NANOSECONDS : rest};
    return futimens(fd, (struct timespec[]){moment, moment});
}

static int make_folder(const struct checkout *checkout, int parent, const struct manifest_entry *entry)
{
    const struct manifest_entry *old = manifest_find(checkout->current, entry->path);
    if (*entry->path && !(old && old->kind == ENTRY_DIRECTORY) &&
        mkdirat(parent, basename(entry->path), 0700))
        return -1;
    AUTO_CLOSE int fd = beneath_open(parent, basename(entry->path), O_RDONLY | O_DIRECTORY);
    return fd < 0 || set_owner(checkout->job, fd, "", entry) || fchmod(fd, entry->mode);
}

/* The owner comes before the mode, since a new owner clears the set-id bits. */
static int make_file(const struct checkout *checkout, int parent, const struct manifest_entry *entry,
                     const void *data)
{
    AUTO_CLOSE int fd = beneath_open(parent, basename(entry->path), O_WRONLY | O_CREAT | O_EXCL);
    return fd < 0 || ftruncate(fd, (off_t)entry->size) || (data && file_write_all(fd, data, entry->size)) ||
           set_owner(checkout->job, fd, "", entry) || fchmod(fd, entry->mode) || set_time(fd, entry);
}

/* Gives 1 for a file whose contents are still to be fetched. */
static int make_entry(const struct checkout *checkout, const struct manifest_entry *entry, struct error *err)
{
    const struct manifest_entry *twin = twin_of(checkout->wanted, entry);
    const void *data = checkout->made ? map_get(checkout->made, entry->path) : NULL;
    const char *name = basename(entry->path);
    AUTO_CLOSE int parent = open_parent(checkout->root, entry->path);
    AUTO_CLOSE int twin_parent = twin ? open_parent(checkout->root, twin->path) : -1;
    bool failed;
    if (parent < 0)
        failed = true;
    else if (entry->kind == ENTRY_DIRECTORY)
        failed = make_folder(checkout, parent, entry);
    else if (entry->kind == ENTRY_SYMLINK)
        failed = symlinkat(entry->target, parent, name) || set_owner(checkout->job, parent, name, entry);
    else if (twin)
        failed = linkat(twin_parent, basename(twin->path), parent, name, 0);
    else
        failed = make_file(checkout, parent, entry, data);
    if (failed)
        return fail_errno(err, "write %.300s", entry->path);
    return entry->kind == ENTRY_REGULAR && !twin && !data;
}

static int write_chunk(void *arg, const struct piece *piece, const void *data, size_t size, struct error *err)
{
    const struct checkout *checkout = arg;
    AUTO_CLOSE int fd = beneath_open(checkout->root, piece->entry->path, O_WRONLY);
    if (fd < 0 || file_write_sparse(fd, data, size, (off_t)piece->offset) || set_time(fd, piece->entry))
        return fail_errno(err, "write %.300s", piece->entry->path);
    return 0;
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
        int made = fresh[i] ? make_entry(checkout, &wanted->entries[i], err) : 0;
        if (made < 0)
            return -1;
        if (made)
            files[count++] = &wanted->entries[i];
        tree_job_progress(checkout->job, "writing", i, wanted->count);
    }
    return download_files(&(struct download){checkout->job, checkout->tree, write_chunk, (void *)checkout},
                          files, count, err);
}
