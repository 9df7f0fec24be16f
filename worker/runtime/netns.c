#include "worker/runtime/netns.h"

#include "paddock/base/memory.h"
#include "worker/runtime/container.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>

static int open_own(void)
{
    return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
}

bool netns_can_enter(const struct record *record)
{
    static bool can_return;
    if (!can_return) {
        AUTO_CLOSE int own = open_own();
        can_return = own >= 0 && !setns(own, CLONE_NEWNET);
    }
    return can_return && !container_hides_processes(record);
}

/* A socket stays in the namespace in which it was made. */
int netns_socket(int pidfd, int family)
{
    AUTO_CLOSE int own = open_own();
    if (own < 0 || setns(pidfd, CLONE_NEWNET))
        return -1;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (setns(own, CLONE_NEWNET))
        abort(); /* the worker must not go on in a tenant's network */
    return fd;
}
