#include "worker/guest/sudo_socket.h"

#include "paddock/base/memory.h"
#include "worker/guest/sudo.h"

#include <errno.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#define NAME "\0paddock/sudo"
#define ADDRESS_SIZE (offsetof(struct sockaddr_un, sun_path) + sizeof NAME - 1)
#define CONTROL_SIZE(count) (CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE((count) * sizeof(int)))

static const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = NAME};

int sudo_socket_bind(void)
{
    /* A stream with SO_PEERCRED would be simpler, but gVisor answers that with the caller's own
     * credentials. */
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) ||
        bind(fd, (const struct sockaddr *)&address, ADDRESS_SIZE))
        return -1;
    return TAKE_FD(fd);
}

int sudo_socket_connect(void)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd < 0 || connect(fd, (const struct sockaddr *)&address, ADDRESS_SIZE) ? -1 : TAKE_FD(fd);
}

static void put(struct cmsghdr *part, int type, const void *data, size_t size)
{
    *part = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = type};
    memcpy(CMSG_DATA(part), data, size);
}

int sudo_socket_send(int socket, const int *fds, size_t count)
{
    _Alignas(struct cmsghdr) char control[CONTROL_SIZE(SUDO_DESCRIPTORS)] = {0};
    struct ucred own = {getpid(), getuid(), getgid()};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CONTROL_SIZE(count)};
    put((struct cmsghdr *)control, SCM_CREDENTIALS, &own, sizeof own);
    put((struct cmsghdr *)(control + CMSG_SPACE(sizeof own)), SCM_RIGHTS, fds, count * sizeof *fds);
    return sendmsg(socket, &message, MSG_NOSIGNAL) == 1 ? 0 : -1;
}

/* Keeps the descriptors if there are just `count`, and otherwise closes them. */
static bool take_descriptors(const struct cmsghdr *part, int *fds, size_t count)
{
    size_t came = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (size_t i = 0; i < came; i++) {
        int fd;
        memcpy(&fd, CMSG_DATA(part) + i * sizeof fd, sizeof fd);
        if (came == count)
            fds[i] = fd;
        else
            close(fd);
    }
    return came == count;
}

int sudo_socket_receive(int socket, int *fds, size_t count, struct ucred *sender)
{
    _Alignas(struct cmsghdr) char control[CONTROL_SIZE(SUDO_DESCRIPTORS)];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    bool taken = false;
    if (sender)
        *sender = (struct ucred){.uid = (uid_t)-1, .gid = (gid_t)-1};
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) < 0)
        return -1;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_type == SCM_RIGHTS)
            taken = take_descriptors(part, fds, count);
        else if (sender && part->cmsg_type == SCM_CREDENTIALS && part->cmsg_len == CMSG_LEN(sizeof *sender))
            memcpy(sender, CMSG_DATA(part), sizeof *sender);
    }
    errno = EPROTO;
    return taken ? 0 : -1;
}
