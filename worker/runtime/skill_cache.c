#include "worker/runtime/skill_cache.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "paddock/http/fetch.h"
#include "paddock/protocol/frame.h"
#include "paddock/skill/skill_tar.h"
#include "worker/base/boot.h"
#include "worker/base/job.h"
#include "worker/base/settings.h"
#include "worker/disks/holdings.h"
#include "worker/disks/loan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define COPIES PATH("%s/skills", settings.state_dir)
#define FILES_OF(folder) PATH("%s/files", folder)
#define MARK_OF(folder) PATH("%s/whole.%s", folder, boot_id())
#define READ_SECONDS 60
#define TIDY_SECONDS 1
#define RETRY_SECONDS 30
#define OVERDRAFT ((off_t)(16 * MIB))
#define NOBODY 65534

struct unpacking {
    char *tar;
    size_t size;
    const char *files;
};

static struct timer *timer; /* NULL once closed */
static bool tidying, tidy_again;

static int remove_if_unused(const char *folder, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* A job that has the lock asks for another tidying when it ends. */
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) || fstat(lock, &status) || !status.st_nlink)
        return 0;
    if (stat(MARK_OF(folder), &status) ? errno != ENOENT : status.st_nlink > 1)
        return 0;
    /* The mark goes first, so that a copy that is half removed is never taken for whole. */
    if (unlink(MARK_OF(folder)) && errno != ENOENT)
        return fail_errno(err, "remove %s", folder);
    return process_remove_tree(folder, err);
}

/* One tenant's copies, or with "" all. */
static int remove_unused(const char *tenant_id, struct error *err)
{
    DIR *copies = opendir(COPIES);
    int failed = 0;
    if (!copies)
        return fail_errno(err, "list %s", COPIES);
    for (const struct dirent *entry; (entry = readdir(copies));)
        if (entry->d_name[0] != '.' && !strncmp(entry->d_name, tenant_id, strlen(tenant_id)) &&
            remove_if_unused(PATH("%s/%s", COPIES, entry->d_name), err))
            failed = -1;
    closedir(copies);
    return failed;
}

static int fetch_from(const char *server, struct evbuffer *body, struct unpacking *unpacking,
                      struct error *err)
{
    AUTO_HTTP_SESSION struct http_session session = {0};
    struct http_fetch request = {.method = "POST",
                                 .url = PATH("%s/internal/skill", server),
                                 .token = settings.key,
                                 .ca_file = settings.ca_file,
                                 .body = evbuffer_pullup(body, -1),
                                 .size = evbuffer_get_length(body)};
    int failed = http_fetch(&session, &request, err);
    AUTO_FREE char *reply = request.reply;
    if (failed)
        return fail(err, "worker_unavailable", "%s", err->detail);
    if (request.status != 200)
        return fail(err, "worker_unavailable",
                    "the server answered %ld without it; it may have changed just now, so try again",
                    request.status);
    unpacking->tar = TAKE(reply);
    unpacking->size = request.reply_size;
    return 0;
}

static int fetch(const struct skill_request *request, struct unpacking *unpacking, struct error *err)
{
    json_auto_t *head = json_pack("{s:s,s:s}", "scope_id", request->scope_id, "digest", request->digest);
    struct evbuffer *body = must(evbuffer_new());
    int result = -1;
    frame_add(body, head, NULL, 0);
    for (size_t i = 0; result && i < json_array_size(settings.servers); i++)
        result = fetch_from(json_string_value(json_array_get(settings.servers, i)), body, unpacking, err);
    evbuffer_free(body);
    return result;
}

/* The tar is a tenant's, so it is read by a process that has no privileges and no network, and sees only
 * the new folder. */
static int confine(const struct unpacking *unpacking, struct error *err)
{
    alarm(READ_SECONDS);
    if (unshare(CLONE_NEWNET))
        return fail_errno(err, "leave the host's network");
    if (chroot(unpacking->files) || chdir("/") || setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY) ||
        prctl(PR_SET_PDEATHSIG, SIGKILL)) /* a change of user clears it */
        return fail_errno(err, "enter its folder");
    return 0;
}

static int run_measure(void *arg, json_t *result, struct error *err)
{
    const struct unpacking *unpacking = arg;
    off_t room;
    if (confine(unpacking, err) || skill_tar_measure(unpacking->tar, unpacking->size, &room, err))
        return -1;
    return json_object_set_new(result, "room", json_integer(room));
}

static int run_unpack(void *arg, json_t *result, struct error *err)
{
    const struct unpacking *unpacking = arg;
    if (confine(unpacking, err))
        return -1;
    AUTO_CLOSE int top = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return top < 0 ? fail_errno(err, "open its folder")
                   : skill_tar_unpack(unpacking->tar, unpacking->size, top, err);
}

/* Claims disk room for a copy. If there is none, the tenant's unused copies are removed first. A tenant that
 * has filled its share must still get into its sandboxes, to delete files. So its first few MiB of skills
 * need only the host to have room. */
static int claim(const char *folder, const char *tenant_id, off_t room, struct error *err)
{
    if (!loan_claim(folder, tenant_id, room, err))
        return 0;
    if (remove_unused(tenant_id, err))
        return -1;
    if (!loan_claim(folder, tenant_id, room, err))
        return 0;
    if (holdings_under(COPIES, tenant_id) + room > OVERDRAFT || loan_check("", room, err))
        return -1;
    return holdings_label(folder, tenant_id, room, false, err);
}

static int unpack(const char *folder, const char *tenant_id, struct unpacking *unpacking, struct error *err)
{
    json_int_t room;
    if (mkdir(unpacking->files, 0755))
        return fail_errno(err, "make its folder");
    json_auto_t *measured = job_wait(run_measure, unpacking, err);
    if (!measured || json_parse(measured, "a skill's size", err, "{s:I}", "room", &room) ||
        claim(folder, tenant_id, room, err))
        return -1;
    if (chown(unpacking->files, NOBODY, NOBODY))
        return fail_errno(err, "make its folder");
    json_auto_t *unpacked = job_wait(run_unpack, unpacking, err);
    if (!unpacked || holdings_label(folder, tenant_id, room, true, err))
        return -1;
    return file_save(MARK_OF(folder), "", 0600, err);
}

/* The caller has locked the folder. It may hold the remains of an attempt, or a copy from before a reboot. */
static int fill(const struct skill_request *request, const char *folder, struct error *err)
{
    struct error ignored;
    struct unpacking unpacking = {.files = FILES_OF(folder)};
    bool failed = (!access(unpacking.files, F_OK) && process_remove_tree(unpacking.files, err)) ||
                  fetch(request, &unpacking, err) || unpack(folder, request->tenant_id, &unpacking, err);
    free(unpacking.tar);
    if (failed)
        (void)!process_remove_tree(folder, &ignored);
    return failed ? -1 : 0;
}

/* Makes the folder if need be. Whoever had the lock before may have removed it. */
static int lock_copy(const char *folder, struct error *err)
{
    for (;;) {
        struct stat status;
        if (file_make_folder(COPIES, 0700, err))
            return -1;
        if (mkdir(folder, 0700) && errno != EEXIST)
            return fail_errno(err, "make its folder");
        AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (lock < 0 && errno == ENOENT)
            continue;
        if (lock < 0 || flock(lock, LOCK_EX) || fstat(lock, &status))
            return fail_errno(err, "lock its folder");
        if (status.st_nlink)
            return TAKE_FD(lock);
    }
}

int skill_cache_hold(const struct skill_request *request, char files[PATH_MAX], struct error *err)
{
    const char *folder = PATH("%s/%s.%s", COPIES, request->tenant_id, request->digest);
    AUTO_CLOSE int lock = lock_copy(folder, err);
    if (lock < 0 || (access(MARK_OF(folder), F_OK) && fill(request, folder, err)))
        return -1;
    file_path(files, "%s", FILES_OF(folder));
    return link(MARK_OF(folder), request->hold) ? fail_errno(err, "hold its copy") : 0;
}

static int run_tidy(void *arg, json_t *result, struct error *err)
{
    return remove_unused("", err);
}

static void on_tidied(void *arg, const json_t *result, const struct error *err)
{
    tidying = false;
    if (err)
        log_error("remove unused skills: %s", err->detail);
    if (err || tidy_again)
        timer_within(timer, tidy_again ? TIDY_SECONDS : RETRY_SECONDS);
}

static void start_tidy(void *arg)
{
    static struct job_queue queue = {.width = 1};
    tidy_again = tidying;
    if (tidying || access(COPIES, F_OK))
        return;
    tidying = true;
    job_start(&(struct job_spec){.queue = &queue, .run = run_tidy, .on_done = on_tidied});
}

void skill_cache_tidy(void)
{
    if (timer)
        timer_within(timer, TIDY_SECONDS);
}

void skill_cache_open(void)
{
    timer = timer_new(start_tidy, NULL);
    skill_cache_tidy();
}

void skill_cache_close(void)
{
    timer_free(TAKE(timer));
}
