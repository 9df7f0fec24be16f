#include "worker/guest/files/overwrite.h"

#include "worker/guest/files/attempt.h"
#include "worker/guest/files/readers.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SMALL_SIZE ((off_t)MIB)        /* one write of this much takes less than a millisecond */
#define LARGE_SIZE ((off_t)(64 * MIB)) /* past this, only hard links are worth writing it twice */

struct overwrite {
    struct draft *draft;
    int folder, file;
    const char *name;
    struct stat old, new;
};

/* A write clears the set-id bits, so the mode comes after it. */
static int write_contents(int file, const void *bytes, off_t size, mode_t mode)
{
    struct stat status;
    if (lseek(file, 0, SEEK_SET) || file_write_all(file, bytes, size) || fstat(file, &status) ||
        ((status.st_size > size || !size) && ftruncate(file, size)))
        return -1;
    if ((status.st_mode ^ mode) & ALLPERMS)
        fchmod(file, mode & ALLPERMS);
    return fsync(file);
}

static int write_draft(const struct overwrite *job)
{
    off_t size = job->new.st_size;
    void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, job->draft->fd, 0) : NULL;
    if (bytes == MAP_FAILED)
        return -1;
    int result = write_contents(job->file, bytes, size, job->new.st_mode), number = errno;
    if (size)
        munmap(bytes, size);
    errno = number;
    return result;
}

/* Writing the old contents back must need no room, as it would if the file had holes. */
static int fill_holes(const struct overwrite *job)
{
    return job->old.st_blocks * S_BLKSIZE < job->old.st_size ? fallocate(job->file, 0, 0, job->old.st_size)
                                                             : 0;
}

/* Writes in place, so the name always leads to the same inode and watchers keep it. If the helper or the host
 * dies in mid-write, the old contents are in a backup beside the file. An earlier backup is never
 * overwritten. */
static enum overwrite_result with_backup(const struct overwrite *job)
{
    const char *backup_name = PATH(".%s" DRAFT_BACKUP_SUFFIX, job->name);
    AUTO_FREE char *old = must(malloc(SMALL_SIZE + 1));
    ssize_t size = file_read_all(job->file, old, SMALL_SIZE + 1);
    if (size < 0 || size > SMALL_SIZE || fill_holes(job))
        return OVERWRITE_DECLINED;
    AUTO_CLOSE int backup = openat(job->folder, backup_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (backup < 0)
        return OVERWRITE_DECLINED;
    /* On ext4, syncing a new file saves its name too. */
    bool failed = file_write_all(backup, old, size) || fsync(backup);
    if (!failed && (failed = write_draft(job)) && write_contents(job->file, old, size, job->old.st_mode))
        return OVERWRITE_FAILED;
    unlinkat(job->folder, backup_name, 0);
    return failed ? OVERWRITE_DECLINED : OVERWRITE_DONE;
}

/* Other hard links keep the old contents if there is no room for the new. */
static int reserve(const struct overwrite *job)
{
    if (!job->new.st_size || !fallocate(job->file, 0, 0, job->new.st_size))
        return 0;
    (void)!ftruncate(job->file, job->old.st_size);
    return -1;
}

/* A long write is likelier to be cut short, so the draft stands in at the name meanwhile. Whatever happens,
 * the name has all of the old contents or all of the new. */
static enum overwrite_result with_stand_in(const struct overwrite *job)
{
    char aside[DRAFT_NAME_SIZE];
    draft_new_name(aside);
    if (fsync(job->draft->fd) || linkat(job->folder, job->name, job->folder, aside, 0))
        return OVERWRITE_DECLINED;
    bool published = !draft_publish(job->draft, job->folder, job->name);
    if (published)
        attempt_note_change();
    if (!published || fsync(job->folder) || reserve(job) || write_draft(job) ||
        renameat(job->folder, aside, job->folder, job->name))
        unlinkat(job->folder, aside, 0);
    return published ? OVERWRITE_DONE : OVERWRITE_DECLINED;
}

/* Only its owner can change a file's mode. */
static bool can_take_mode(const struct overwrite *job)
{
    return !((job->old.st_mode ^ job->new.st_mode) & ALLPERMS) || !geteuid() || geteuid() == job->old.st_uid;
}

enum overwrite_result overwrite_file(struct draft *draft, int folder, const char *name)
{
    struct overwrite job = {.draft = draft, .folder = folder, .name = name};
    if (fstat(draft->fd, &job.new) || fstatat(folder, name, &job.old, AT_SYMLINK_NOFOLLOW) ||
        !S_ISREG(job.old.st_mode) || !can_take_mode(&job))
        return OVERWRITE_DECLINED;
    off_t size = job.new.st_size > job.old.st_size ? job.new.st_size : job.old.st_size;
    if (size > LARGE_SIZE && job.old.st_nlink == 1)
        return OVERWRITE_DECLINED;
    /* A program that is running keeps its contents, and cannot be opened. So does a slow download. */
    AUTO_CLOSE int file = job.file =
        openat(folder, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &job.old) || !S_ISREG(job.old.st_mode) || !readers_exclude(file))
        return OVERWRITE_DECLINED;
    enum overwrite_result result = size <= SMALL_SIZE ? with_backup(&job) : OVERWRITE_DECLINED;
    if (result == OVERWRITE_DECLINED)
        result = with_stand_in(&job);
    readers_leave();
    return result;
}
