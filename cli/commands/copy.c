/* `paddock cp`, and the upload of a skill. */
#include "cli/commands/browse.h"
#include "cli/commands/commands.h"
#include "cli/commands/tar.h"
#include "cli/commands/verbs.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The local end of a transfer. */
struct flow {
    const char *name;
    int fd;
    struct tar_packer *packer; /* in place of `fd`, for a folder that is sent */
    int64_t done, total;
};

static ssize_t flow_read(void *arg, void *data, size_t size, struct error *err)
{
    struct flow *flow = arg;
    ssize_t got =
        flow->packer ? tar_read(flow->packer, data, size, err) : file_read_all(flow->fd, data, size);
    if (got < 0)
        return flow->packer ? -1 : fail_errno(err, "read %s", flow->name);
    output_progress(flow->name, flow->done += got, flow->total);
    return got;
}

static int flow_write(void *arg, const void *data, size_t size, struct error *err)
{
    struct flow *flow = arg;
    if (file_write_all(flow->fd, data, size))
        return fail_errno(err, "write %s", flow->name);
    output_progress(flow->name, flow->done += (int64_t)size, flow->total);
    return 0;
}

static int flow_check(void *arg, struct error *err)
{
    return interrupt_count() ? fail(err, "interrupted", "interrupted; nothing was copied") : 0;
}

/* Sends a file as it is, or a folder as tar. */
static json_t *send_path(struct client *client, const char *url, const char *local, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd = open(local, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status)) {
        fail_errno(err, "read %s", local);
        return NULL;
    }
    bool folder = S_ISDIR(status.st_mode);
    struct flow flow = {.name = local, .fd = fd, .total = folder ? tar_estimate(local) : status.st_size};
    if (folder && !(flow.packer = tar_pack(local, err)))
        return NULL;
    struct client_transfer transfer = {
        .method = "PUT",
        .path = url,
        .source = flow_read,
        .arg = &flow,
        .headers = {folder ? "Content-Type: application/x-tar" : "Content-Type: application/octet-stream"}};
    if (!client_transfer(client, &transfer, err))
        output_progress(local, flow.done, flow.done);
    output_status_end();
    tar_free(flow.packer);
    return transfer.answer;
}

int copy_skill(struct resource_call *call, struct error *err)
{
    json_auto_t *skill =
        send_path(&call->session.client, call->path, json_str(call->form.body, "source"), err);
    if (skill)
        resource_print(call, skill);
    return skill ? 0 : -1;
}

/* As cp does: into a folder, a copy keeps its name; but "x/." means what is in x. To be freed. */
static char *destination(const char *source, const char *target, bool is_folder)
{
    size_t length = strlen(source), target_length = strlen(target);
    while (length && source[length - 1] == '/')
        length--;
    const char *path = PATH("%.*s", (int)length, source), *name = basename(path);
    bool slashed = target_length && target[target_length - 1] == '/';
    if (!(is_folder || slashed) || !*name || !strcmp(name, ".") || !strcmp(name, ".."))
        return xstrdup(target);
    return xprintf("%s%s%s", target, slashed ? "" : "/", name);
}

static bool is_folder(const json_t *entry)
{
    return json_is(entry, "kind", "directory") || json_is(entry, "target_kind", "directory");
}

static int upload(struct session *session, const char *local, const char *typed, struct error *err)
{
    struct stat status;
    if (stat(local, &status))
        return fail_errno(err, "read %s", local);
    AUTO_FREE char *target = browse_path(typed);
    json_auto_t *there = browse_call(session, "stat", target, NULL, err);
    if (!there && strcmp(err->code, "file_not_found") != 0)
        return -1;
    AUTO_FREE char *path = destination(local, target, is_folder(there));
    AUTO_FREE char *plain = browse_url(session, S_ISDIR(status.st_mode) ? "archive" : "files", path);
    AUTO_FREE char *url =
        S_ISREG(status.st_mode) ? xprintf("%s&mode=%03o", plain, status.st_mode & 0777) : xstrdup(plain);
    json_auto_t *answer = send_path(&session->client, url, local, err);
    return answer ? 0 : -1;
}

static int receive(struct session *session, const char *route, const char *remote, struct flow *flow,
                   struct error *err)
{
    AUTO_FREE char *url = browse_url(session, route, remote);
    struct client_transfer transfer = {
        .method = "GET", .path = url, .sink = flow_write, .tick = flow_check, .arg = flow};
    int result = client_transfer(&session->client, &transfer, err);
    output_status_end();
    return result;
}

static int download_file(struct session *session, const char *remote, const json_t *entry, const char *local,
                         struct error *err)
{
    struct stat status;
    if (!lstat(local, &status) && !S_ISREG(status.st_mode))
        return fail(err, "conflict", "%s is not a plain file; remove it, or use `paddock cat`", local);
    char *draft = PATH("%.*s.paddock-XXXXXX", (int)(basename(local) - local), local);
    interrupt_catch();
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "write %s", local);
    bool plain = json_is(entry, "kind", "regular");
    mode_t mask = umask(0), mode = (plain ? json_int(entry, "mode") & 0777 : 0666) & ~mask;
    umask(mask);
    struct flow flow = {.name = local, .fd = fd, .total = plain ? json_int(entry, "size") : 0};
    if (!receive(session, "files", remote, &flow, err) &&
        !((fchmod(fd, mode) || rename(draft, local)) && fail_errno(err, "write %s", local)))
        return 0;
    unlink(draft);
    return -1;
}

/* The whole archive comes first, so that a broken transfer unpacks nothing. */
static int download_folder(struct session *session, const char *remote, const char *local, bool typed_by_user,
                           struct error *err)
{
    bool made = !mkdir(local, 0777);
    /* A link that an earlier download left must not lead this one elsewhere. */
    AUTO_CLOSE int folder =
        made || errno == EEXIST
            ? open(local, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (typed_by_user ? 0 : O_NOFOLLOW))
            : -1;
    if (folder < 0)
        return fail_errno(err, "use %s as a folder", local);
    char *draft = PATH("/proc/self/fd/%d/.paddock-XXXXXX", folder);
    AUTO_CLOSE int tar = mkostemp(draft, O_CLOEXEC);
    if (tar < 0 || unlink(draft))
        return fail_errno(err, "write in %s", local);
    if (receive(session, "archive", remote, &(struct flow){.name = local, .fd = tar}, err)) {
        if (made)
            rmdir(local);
        return -1;
    }
    return lseek(tar, 0, SEEK_SET) ? fail_errno(err, "read the archive") : tar_unpack(tar, folder, err);
}

static int download(struct session *session, const char *typed, const char *target, struct error *err)
{
    AUTO_FREE char *remote = browse_path(typed);
    json_auto_t *entry = browse_call(session, "stat", remote, NULL, err);
    if (!entry)
        return -1;
    struct stat status;
    bool nameless = !*typed || !strcmp(typed, "~") || !strcmp(typed, "~/");
    AUTO_FREE char *local = destination(nameless ? json_str(entry, "path") : typed, target,
                                        !stat(target, &status) && S_ISDIR(status.st_mode));
    return is_folder(entry) ? download_folder(session, remote, local, !strcmp(local, target), err)
                            : download_file(session, remote, entry, local, err);
}

/* The colon that makes an argument a sandbox's path, or NULL. */
static char *find_colon(char *argument)
{
    char *mark = argument + strcspn(argument, ":/");
    return *mark == ':' ? mark : NULL;
}

int copy_main(int argc, char **argv, struct error *err)
{
    AUTO_SESSION struct session session = {0};
    const struct option_spec options[] = {SESSION_SCOPE_OPTIONS(&session), {0}};
    int count = options_parse(
        "usage: paddock cp [OPTIONS] LOCAL [SCOPE]:PATH\n       paddock cp [OPTIONS] [SCOPE]:PATH LOCAL\n\n"
        "Copy a file or a folder to or from a sandbox. SCOPE is a scope's id or a thread's name (`default`\n"
        "unless given), and PATH starts at /workspace unless absolute. FOLDER/. copies what is in it.",
        options, argc, argv, err);
    if (count < 0)
        return -1;
    if (count != 2 || !find_colon(argv[0]) == !find_colon(argv[1]))
        return fail(err, "invalid_request",
                    "give two paths, the sandbox's with a colon before it: paddock cp notes.txt :/workspace "
                    "(write a local name that has a colon as ./NAME)");
    bool up = find_colon(argv[1]);
    char *colon = find_colon(argv[up]);
    *colon = '\0';
    if (*argv[up] && (session.thread || session.scope_id))
        return fail(err, "invalid_request", "name the scope once: before the colon, or with a flag");
    if (*argv[up])
        session_name_scope(&session, argv[up]);
    if (up && access(argv[0], R_OK))
        return fail_errno(err, "read %s", argv[0]);
    if (session_open(&session, SESSION_TENANT, err) ||
        session_enter(&session, up ? SESSION_CREATE : SESSION_FIND, NULL, err))
        return -1;
    return up ? upload(&session, argv[0], colon + 1, err) : download(&session, colon + 1, argv[1], err);
}
