#include "worker/guest/sudo_request.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "worker/guest/spawn.h"
#include "worker/guest/user.h"

#include <argz.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int find_target(const struct sudo_options *options, const struct user *caller, struct user *target,
                       struct error *err)
{
    const char *user = options->user, *group = options->group;
    if (!user && group)
        *target = *caller;
    else if (user_look_up(user ? user + (*user == '#') : "root", target, err))
        return fail(err, "invalid_request", "unknown user %.100s", user);
    return group && !user_group_id(group + (*group == '#'), &target->gid)
               ? fail(err, "invalid_request", "unknown group %.100s", group)
               : 0;
}

/* A user's PATH often lacks the sbin folders. */
static void extend_path(void)
{
    char standard[] = SPAWN_DEFAULT_PATH, *rest = NULL;
    for (const char *folder = strtok_r(standard, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest)) {
        const char *path = getenv("PATH") ? getenv("PATH") : "";
        AUTO_FREE char *fenced = xprintf(":%s:", path), *longer = xprintf("%s:%s", path, folder);
        if (!strstr(fenced, PATH(":%s:", folder)))
            setenv("PATH", *path ? longer : folder, 1);
    }
}

/* The usual sudo drops most variables. Here they hold the proxy and the image's settings, so they stay. */
static void set_variables(const struct sudo_options *options, const struct user *caller,
                          const struct user *target)
{
    extend_path();
    setenv("HOME", target->home, !options->keep_home);
    setenv("SHELL", target->shell, !options->shell || options->login);
    setenv("USER", target->name, 1);
    setenv("LOGNAME", target->name, 1);
    setenv("SUDO_USER", caller->name, 1);
    /* Git trusts the repositories of SUDO_UID, so root's own use of sudo leaves that alone. */
    setenv("SUDO_UID", PATH("%u", getuid()), getuid() != 0);
    setenv("SUDO_GID", PATH("%u", getgid()), getuid() != 0);
    for (char **assignment = options->assignments; *assignment; assignment++)
        putenv(*assignment);
}

static void add(struct frame *request, const char *string)
{
    char *strings = (char *)request->data;
    if (argz_add(&strings, &request->size, string))
        abort();
    request->data = (unsigned char *)strings;
}

static void add_arguments(const struct sudo_options *options, const struct user *target,
                          struct frame *request)
{
    if (!options->login && !options->shell) {
        for (char **word = options->command; *word; word++)
            add(request, *word);
        return;
    }
    if (options->login) {
        /* The folder is entered as the target, who may be the only one allowed in. */
        const char *words[] = {"/bin/sh", "-c", "cd -- \"$0\"; exec \"$@\"",
                               options->folder ? options->folder : target->home};
        for (size_t i = 0; i < COUNT(words); i++)
            add(request, words[i]);
    }
    add(request, must(getenv("SHELL")));
    if (options->login)
        add(request, "-l");
    if (*options->command) {
        AUTO_FREE char *text = sudo_options_quote(options->command);
        add(request, "-c");
        add(request, text);
    }
}

/* The signals that this process ignores, one bit each. The program must ignore them too, for `nohup sudo`. */
static json_int_t ignored_signals(void)
{
    json_int_t bits = 0;
    struct sigaction action;
    for (int number = 1; number < 32; number++)
        if (!sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN)
            bits |= (json_int_t)1 << number;
    return bits;
}

/* The caller may be in a folder that it cannot search, and then only the link in /proc leads there. */
static int open_folder(const char *named, struct error *err)
{
    int fd = open(named ? named : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && !named)
        fd = open("/proc/self/cwd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? fail_errno(err, "unable to change directory to %.300s", named ? named : ".") : fd;
}

int sudo_request_make(const struct sudo_options *options, struct frame *request, struct error *err)
{
    struct user caller, target;
    if (user_look_up(PATH("%u", getuid()), &caller, err) || find_target(options, &caller, &target, err))
        return -1;
    set_variables(options, &caller, &target);
    add_arguments(options, &target, request);
    json_t *groups = json_array();
    for (size_t i = 0; i < target.group_count; i++)
        json_array_append_new(groups, json_integer(target.groups[i]));
    request->head = json_pack("{s:i,s:i,s:o,s:i,s:I,s:I}", "uid", target.uid, "gid", target.gid, "groups",
                              groups, "umask", umask(022) | 022, "ignored", ignored_signals(), "argc",
                              (json_int_t)argz_count((char *)request->data, request->size));
    for (char **variable = environ; *variable; variable++)
        add(request, *variable);
    return open_folder(options->login ? NULL : options->folder, err);
}
