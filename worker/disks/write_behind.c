#include "worker/disks/write_behind.h"

#include "paddock/base/memory.h"

#include <fcntl.h>
#include <sys/vfs.h>
#include <unistd.h>

#define STEP_BYTES (16 * MIB) /* each sync also costs a commit, and a flush of the host's disk */
#define PAUSE_MICROSECONDS 2000

static void *write_out(void *arg)
{
    struct write_behind *behind = arg;
    struct statfs synced, now;
    if (fstatfs(behind->folder, &synced))
        return NULL;
    while (!behind->stopping && !fstatfs(behind->folder, &now)) {
        if (now.f_bfree + STEP_BYTES / now.f_bsize > synced.f_bfree) {
            usleep(PAUSE_MICROSECONDS);
            continue;
        }
        synced = now;
        if (syncfs(behind->folder))
            break;
    }
    return NULL;
}

/* The kernel reports a failed write once to each descriptor, so the thread has its own. */
void write_behind_start(struct write_behind *behind, const char *path)
{
    *behind = (struct write_behind){.folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (behind->folder >= 0 && pthread_create(&behind->thread, NULL, write_out, behind))
        close(TAKE_FD(behind->folder));
}

void write_behind_stop(struct write_behind *behind)
{
    if (behind->folder < 0)
        return;
    behind->stopping = true;
    pthread_join(behind->thread, NULL);
    close(TAKE_FD(behind->folder));
}
