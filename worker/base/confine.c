#include "worker/base/confine.h"

#include "paddock/base/memory.h"
#include "paddock/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define IF_IS(value, skip, skip_if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, skip, skip_if_not)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

pid_t confine_start(const char *argument, int socket, bool may_log)
{
    pid_t pid;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    if (!may_log)
        posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    int failure = posix_spawn(&pid, "/proc/self/exe", &actions, NULL,
                              (char *const *)ARGV("paddock-worker", argument), (char *const[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    errno = failure;
    return failure ? -1 : pid;
}

int confine_user(uid_t id, uid_t uid, gid_t gid)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[2] = {0}, switching[2] = {0};
    switching[0].effective = switching[0].permitted = 1 << CAP_SETUID | 1 << CAP_SETGID;
    if (prctl(PR_SET_KEEPCAPS, 1) || setgroups(0, NULL) || setresgid(id, id, id) || setresuid(id, id, id) ||
        syscall(SYS_capset, &header, switching))
        return -1;
    setfsgid(gid);
    setfsuid(uid);
    return syscall(SYS_capset, &header, none) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
                   prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_PDEATHSIG, SIGKILL)
               ? -1
               : 0;
}

int confine_calls(const unsigned *allowed, size_t count)
{
    static const struct sock_filter first[] = {LOAD(arch), IF_IS(ARCHITECTURE, 1, 0),
                                               RETURN(SECCOMP_RET_KILL_PROCESS), LOAD(nr)};
    static const struct sock_filter last[] = {
        RETURN(SECCOMP_RET_ERRNO | ENOSYS), /* a listed call skips this */
        IF_IS(SYS_socket, 0, 7),
        LOAD(args[0]),
        IF_IS(AF_INET, 5, 0),
        IF_IS(AF_INET6, 4, 0),
        IF_IS(AF_NETLINK, 0, 2),
        LOAD(args[2]),
        IF_IS(NETLINK_ROUTE, 1, 0),
        RETURN(SECCOMP_RET_ERRNO | EAFNOSUPPORT),
        RETURN(SECCOMP_RET_ALLOW)};
    size_t size = COUNT(first) + count + COUNT(last);
    AUTO_FREE struct sock_filter *filter = xcalloc(size * sizeof *filter);
    struct sock_filter *next = mempcpy(filter, first, sizeof first);
    for (size_t i = 0; i < count; i++)
        *next++ = (struct sock_filter)IF_IS(allowed[i], count - i, 0);
    memcpy(next, last, sizeof last);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){size, filter});
}
