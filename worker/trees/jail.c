#include "worker/trees/jail.h"

#include "paddock/base/error_json.h"
#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "worker/base/confine.h"
#include "worker/trees/git_helper.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ANSWER_SECONDS 120
#define CPU_SECONDS 600
#define MEMORY_MAX (2048 * MIB)
#define FILES_MAX 1024
#define FRAME_MAX (512 * MIB)

#ifdef __x86_64__
#define OLD_CALLS SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink,
#else
#define OLD_CALLS
#endif

static const unsigned allowed_calls[] = {OLD_CALLS SYS_openat,
                                         SYS_close,
                                         SYS_read,
                                         SYS_readv,
                                         SYS_pread64,
                                         SYS_lseek,
                                         SYS_write,
                                         SYS_writev,
                                         SYS_fstat,
                                         SYS_newfstatat,
                                         SYS_statx,
                                         SYS_faccessat,
                                         SYS_faccessat2,
                                         SYS_readlinkat,
                                         SYS_getdents64,
                                         SYS_getcwd,
                                         SYS_brk,
                                         SYS_mmap,
                                         SYS_mremap,
                                         SYS_munmap,
                                         SYS_mprotect,
                                         SYS_madvise,
                                         SYS_futex,
                                         SYS_getpid,
                                         SYS_gettid,
                                         SYS_getuid,
                                         SYS_geteuid,
                                         SYS_getrandom,
                                         SYS_clock_gettime,
                                         SYS_gettimeofday,
                                         SYS_sysinfo,
                                         SYS_exit_group};

static int start(struct jail *jail, struct error *err)
{
    int ends[2];
    struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail_errno(err, "start the Git helper");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    pid_t pid = confine_start(JAIL_ARGUMENT, theirs, false);
    if (pid < 0)
        return fail_errno(err, "start the Git helper");
    jail->pid = pid;
    jail->socket = TAKE_FD(ours);
    json_auto_t *terms = json_pack("{s:s,s:I,s:I}", "folder", jail->folder, "uid", (json_int_t)jail->job->uid,
                                   "gid", (json_int_t)jail->job->gid);
    AUTO_FRAME struct frame ready = {0};
    if (frame_write(jail->socket, terms, NULL, 0, err) || frame_read(jail->socket, MIB, &ready, err) != 1)
        return fail(err, "internal", "the Git helper did not start");
    return error_from_json(ready.head, err);
}

int jail_ask(struct jail *jail, json_t *head, const void *data, size_t size, struct frame *answer,
             struct error *err)
{
    json_auto_t *request = head;
    if (!jail->pid && start(jail, err))
        return -1;
    if (frame_write(jail->socket, request, data, size, err) ||
        frame_read(jail->socket, FRAME_MAX, answer, err) != 1)
        return fail(err, "too_large", "Git needed more than %d s or %zu MiB for this.", ANSWER_SECONDS,
                    MEMORY_MAX / MIB);
    return 0;
}

void jail_close(struct jail *jail)
{
    if (!jail->pid)
        return;
    kill(jail->pid, SIGKILL);
    waitpid(jail->pid, NULL, 0);
    close(jail->socket);
    jail->pid = 0;
}

static int limit(int resource, rlim_t value)
{
    return setrlimit(resource, &(struct rlimit){value, value});
}

/* The limit on memory is added to what is mapped already, which is terabytes under a sanitizer. */
static int limit_resources(struct error *err)
{
    AUTO_FREE char *status = file_load("/proc/self/status", err);
    const char *data = status ? strstr(status, "VmData:") : NULL;
    if (!data || limit(RLIMIT_DATA, strtoull(data + strlen("VmData:"), NULL, 10) * KIB + MEMORY_MAX) ||
        limit(RLIMIT_CPU, CPU_SECONDS) || limit(RLIMIT_NOFILE, FILES_MAX) || limit(RLIMIT_FSIZE, 0) ||
        limit(RLIMIT_CORE, 0))
        return fail_errno(err, "limit the Git helper");
    return 0;
}

/* The helper opens files as the image's user. */
static int confine(const json_t *terms, struct error *err)
{
    if (git_helper_open(err) || limit_resources(err))
        return -1;
    if (close_range(STDERR_FILENO + 1, ~0U, 0) || chroot(json_str(terms, "folder")) || chdir("/") ||
        confine_user(CONFINE_GIT_ID, json_int(terms, "uid"), json_int(terms, "gid")) ||
        confine_calls(allowed_calls, COUNT(allowed_calls)))
        return fail_errno(err, "confine the Git helper");
    return 0;
}

_Noreturn void jail_main(void)
{
    struct frame request = {0};
    struct error err;
    if (frame_read(STDIN_FILENO, MIB, &request, &err) != 1)
        _exit(1);
    bool failed = confine(request.head, &err);
    json_t *head = failed ? error_to_json(&err) : json_object();
    struct evbuffer *data = must(evbuffer_new());
    while (!frame_write(STDIN_FILENO, head, evbuffer_pullup(data, -1), evbuffer_get_length(data), &err) &&
           !failed) {
        frame_clear(&request);
        json_object_clear(head);
        evbuffer_drain(data, SIZE_MAX);
        if (frame_read(STDIN_FILENO, FRAME_MAX, &request, &err) != 1)
            break;
        git_helper_answer(&request, head, data);
    }
    _exit(0);
}
