#include "worker/proxy/process.h"

#include "paddock/base/error_json.h"
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/net/address_guard.h"
#include "paddock/net/lookup.h"
#include "worker/base/confine.h"
#include "worker/base/precedence.h"
#include "worker/inspect/tls.h"
#include "worker/proxy/ledger.h"
#include "worker/proxy/parent.h"
#include "worker/proxy/proxy.h"

#include <signal.h>
#include <sodium/core.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LAST_WORDS_SECONDS 2

#ifdef __x86_64__
#define OLD_CALLS SYS_epoll_wait, SYS_poll,
#else
#define OLD_CALLS
#endif

/* Nothing here opens a file, starts or signals a process, or makes a socket listen. */
static const unsigned allowed_calls[] = {OLD_CALLS SYS_epoll_pwait,
                                         SYS_epoll_pwait2,
                                         SYS_epoll_ctl,
                                         SYS_ppoll,
                                         SYS_read,
                                         SYS_readv,
                                         SYS_write,
                                         SYS_writev,
                                         SYS_recvfrom,
                                         SYS_recvmsg,
                                         SYS_sendto,
                                         SYS_sendmsg,
                                         SYS_ioctl,
                                         SYS_pread64,
                                         SYS_pwrite64,
                                         SYS_close,
                                         SYS_socket,
                                         SYS_socketpair,
                                         SYS_accept4,
                                         SYS_connect,
                                         SYS_bind,
                                         SYS_shutdown,
                                         SYS_getsockopt,
                                         SYS_setsockopt,
                                         SYS_getsockname,
                                         SYS_fcntl,
                                         SYS_brk,
                                         SYS_mmap,
                                         SYS_mremap,
                                         SYS_munmap,
                                         SYS_mprotect,
                                         SYS_madvise,
                                         SYS_futex,
                                         SYS_getpid,
                                         SYS_gettid,
                                         SYS_getrandom,
                                         SYS_clock_gettime,
                                         SYS_gettimeofday,
                                         SYS_sysinfo,
                                         SYS_restart_syscall,
                                         SYS_sigaltstack, /* AddressSanitizer calls it before _exit */
                                         SYS_exit_group};

static struct conduit *conduit;

/* Its root is an empty file system that is mounted nowhere. */
static int confine(struct error *err)
{
    AUTO_CLOSE int system = fsopen("tmpfs", FSOPEN_CLOEXEC);
    AUTO_CLOSE int root = system < 0 || fsconfig(system, FSCONFIG_CMD_CREATE, NULL, NULL, 0)
                              ? -1
                              : fsmount(system, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    if (root < 0 || fchdir(root) || chroot(".") || setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) ||
        confine_user(CONFINE_PROXY_ID, CONFINE_PROXY_ID, CONFINE_PROXY_ID) ||
        confine_calls(allowed_calls, COUNT(allowed_calls)))
        return fail_errno(err, "confine the proxy");
    return 0;
}

static int prepare(const json_t *terms, struct error *err)
{
    struct authority authority;
    proxy_open(json_flag(terms, "replaces"));
    return address_guard_open(json_get(terms, "pins"), json_get(terms, "blocks"), err) ||
                   lookup_open(json_get(terms, "nameservers"), json_text(terms, "resolv_conf"), err) ||
                   authority_parse(json_str(terms, "authority"), &authority, err) ||
                   tls_open(&authority, json_text(terms, "ca_file"), err) || confine(err)
               ? -1
               : 0;
}

static _Noreturn void leave(int status)
{
    conduit_drain(conduit, LAST_WORDS_SECONDS);
    _exit(status);
}

static void start(const json_t *terms)
{
    struct error err;
    bool failed = prepare(terms, &err);
    json_t *outcome = failed ? error_to_json(&err) : json_object();
    json_object_set_new(outcome, "op", json_string("started"));
    conduit_send(conduit, outcome, NULL, 0);
    if (failed)
        leave(1);
}

static int set_policy(const char *scope_id, const json_t *source, struct error *err)
{
    AUTO_POLICY struct policy *policy = source ? policy_parse(source, 0, err) : NULL;
    proxy_set_policy(scope_id, policy);
    return source && !policy ? -1 : 0;
}

static void take_connection(const char *scope_id, const struct frame *frame)
{
    struct bufferevent *guest =
        must(bufferevent_socket_new(loop, conduit_take_descriptor(conduit), BEV_OPT_CLOSE_ON_FREE));
    evbuffer_prepend(bufferevent_get_input(guest), frame->data, frame->size);
    proxy_accept(scope_id, guest, json_text(frame->head, "command_id"),
                 json_flag(frame->head, "interactive"));
}

static int obey(void *arg, const struct frame *frame, struct error *err)
{
    json_t *order = frame->head;
    const char *scope_id = json_str(order, "scope_id");
    if (json_is(order, "op", "reply"))
        return parent_take_reply(order, err);
    if (json_is(order, "op", "policy"))
        return set_policy(scope_id, json_get(order, "network"), err);
    if (json_is(order, "op", "connection")) {
        take_connection(scope_id, frame);
    } else if (json_is(order, "op", "listen")) {
        int link = conduit_take_descriptor(conduit);
        proxy_listen(scope_id, conduit_take_descriptor(conduit), link);
    } else if (json_is(order, "op", "echo")) {
        conduit_send(conduit, json_incref(order), NULL, 0);
    } else if (json_is(order, "op", "seen")) {
        proxy_server_seen(json_number_value(json_get(order, "at")));
    } else if (json_is(order, "op", "forget")) {
        proxy_forget(scope_id);
    } else if (json_is(order, "op", "journal")) {
        ledger_open(conduit_take_descriptor(conduit));
    } else if (json_is(order, "op", "start")) {
        start(order);
    } else if (json_is(order, "op", "stop")) {
        proxy_close();
        leave(0);
    } else {
        return fail(err, "internal", "the worker gave an unknown order");
    }
    return 0;
}

/* The worker has died. Open connections stay in the journal, and the next proxy reports them as lost. */
static void on_end(void *arg, const char *why)
{
    log_error("the proxy lost its worker: %s", why);
    _exit(1);
}

_Noreturn void proxy_process_main(void)
{
    static const struct conduit_events events = {
        .on_frame = obey, .on_end = on_end, .frame_max = CONDUIT_WORKER_FRAME_MAX, .takes_descriptors = true};
    /* A terminal or a service manager signals all of the worker's processes, but the worker ends this one. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    prctl(PR_SET_NAME, "paddock-proxy");
    log_open("paddock-worker");
    if (close_range(STDERR_FILENO + 1, ~0U, 0) || sodium_init() < 0)
        _exit(1);
    precedence_take();
    loop_open();
    conduit = conduit_new(STDIN_FILENO, &events, NULL);
    parent_open(conduit);
    event_base_dispatch(loop);
    _exit(1);
}
