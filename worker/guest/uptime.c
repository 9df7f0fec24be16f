#include "worker/guest/uptime.h"

#include "paddock/base/loop.h"
#include "paddock/protocol/guest.h"

#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

static int64_t frozen_microseconds(void)
{
    int64_t total;
    AUTO_CLOSE int fd = open(GUEST_FROZEN, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, &total, sizeof total) == sizeof total ? total : 0;
}

double uptime_now(void)
{
    /* A freeze may fall between any two of these steps. */
    for (;;) {
        int64_t frozen = frozen_microseconds();
        double now = loop_now();
        if (frozen == frozen_microseconds())
            return now - (double)frozen / 1e6;
    }
}
