#include "worker/disks/host_room.h"

#include "paddock/base/memory.h"
#include "worker/base/settings.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The margin is a twentieth of the file system, within these. */
#define MARGIN_MIN ((off_t)(16 * MIB))
#define MARGIN_MAX ((off_t)(256 * MIB))
#define AMPLE ((off_t)(8192 * MIB))

static off_t margin = MARGIN_MIN;
static off_t size;
static int spare = -1; /* it has no name, so the next worker starts with its room free */

off_t host_room(void)
{
    struct statvfs host;
    if (statvfs(settings.state_dir, &host))
        return -margin;
    size = (off_t)(host.f_blocks * host.f_frsize);
    margin = MAX(MARGIN_MIN, MIN(MARGIN_MAX, size / 20));
    return (off_t)(host.f_bavail * host.f_frsize) - margin;
}

bool host_room_is_ample(off_t room)
{
    return room >= MIN(size / 4, AMPLE);
}

bool host_room_is_short(off_t room)
{
    return room < -margin / 2;
}

void host_room_keep_spare(off_t room)
{
    if (host_room_is_short(room)) {
        host_room_close();
    } else if (spare < 0 && room > 4 * margin) {
        spare = open(settings.state_dir, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
        if (spare >= 0 && fallocate(spare, 0, 0, margin))
            host_room_close();
    }
}

void host_room_close(void)
{
    if (spare < 0)
        return;
    /* A job that was just forked may have it open too. */
    (void)!ftruncate(spare, 0);
    close(TAKE_FD(spare));
}
