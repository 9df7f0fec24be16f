#include "worker/guest/helper.h"

#include "paddock/base/error_json.h"
#include "paddock/base/json.h"
#include "paddock/protocol/frame.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/files/attempt.h"
#include "worker/guest/files/files.h"
#include "worker/guest/link.h"
#include "worker/guest/user.h"

#include <limits.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static int shared_file; /* the highest descriptor that a helper keeps */

int helper_open(struct error *err)
{
    shared_file = attempt_open(err);
    return shared_file < 0 ? -1 : 0;
}

static int refuse(int worker, struct error *err)
{
    /* The server passes on only the codes of file calls. */
    if (!strcmp(err->code, "forbidden"))
        fail(err, "permission_denied", "%s", err->detail);
    json_auto_t *answer = error_to_json(err);
    return frame_write(worker, answer, NULL, 0, err);
}

/* Whether this helper has the ids that the request needs. The user is looked up again, because /etc/passwd or
 * /etc/group may have changed since the last call. */
static bool is_for(const json_t *request, const struct user *user, bool elevated)
{
    struct error err;
    struct user wanted;
    return json_get(request, "op") && json_flag(request, "elevate") == elevated &&
           !user_find(json_text(request, "user"), &wanted, &err) && wanted.uid == user->uid &&
           wanted.gid == user->gid && !strcmp(wanted.home, user->home) &&
           wanted.group_count == user->group_count &&
           !memcmp(wanted.groups, user->groups, user->group_count * sizeof *user->groups);
}

/* One byte tells the worker that the call is taken. Without it, the worker gives the call to a new helper. */
static bool serve_another(int fd, const struct user *user, bool elevated)
{
    struct error err;
    AUTO_FRAME struct frame request = {0};
    return frame_read(fd, GUEST_FRAME_MAX, &request, &err) > 0 && is_for(request.head, user, elevated) &&
           write(fd, "", 1) == 1 && files_serve(fd, request.head);
}

static void serve(json_int_t call)
{
    struct error err;
    struct user user;
    AUTO_FRAME struct frame request = {0};
    if (close_range(shared_file + 1, INT_MAX, 0))
        return;
    int fd = link_dial_once(json_pack("{s:s,s:I}", "type", "stream", "call", call));
    if (fd < 0 || frame_read(fd, GUEST_FRAME_MAX, &request, &err) < 1)
        return;
    if (user_find(json_text(request.head, "user"), &user, &err)) {
        refuse(fd, &err);
        return;
    }
    bool elevated = json_flag(request.head, "elevate");
    /* A helper's memory is a copy of the guest's, so the user's other processes must not be able to read
     * it. */
    if ((elevated ? user_become_elevated : user_become)(&user) || prctl(PR_SET_DUMPABLE, 0) ||
        setenv("HOME", user.home, 1))
        return;
    for (bool fit = files_serve(fd, request.head); fit;)
        fit = serve_another(fd, &user, elevated);
}

int helper_start(json_int_t call, struct error *err)
{
    pid_t pid = fork();
    if (pid < 0)
        return fail(err, "no_capacity",
                    "The sandbox has no room for another process. Cancel some commands, or stop it.");
    if (pid)
        return 0;
    serve(call);
    _exit(0);
}
