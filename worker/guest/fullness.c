#include "worker/guest/fullness.h"

#include "paddock/base/memory.h"

#include <sys/vfs.h>

/* A write fails while less than it needs is left, and the kernel may take this much at once. */
#define SLACK_BYTES (2 * MIB)

bool fullness_any(void)
{
    /* The root is on the same disk as the first. */
    static const char *const folders[] = {"/workspace", "/tmp", "/memories"};
    for (size_t i = 0; i < COUNT(folders); i++) {
        struct statfs room;
        if (statfs(folders[i], &room) || !room.f_blocks)
            continue;
        if ((room.f_files && !room.f_ffree) ||
            (room.f_bavail * room.f_bsize < SLACK_BYTES && room.f_bavail < room.f_blocks / 8))
            return true;
    }
    return false;
}
