/* The guest's part of sudo. It reads nothing that the asker wrote, only what the kernel says of it. */
#include "worker/guest/sudo.h"

#include "paddock/base/error_json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/frame.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/lineage.h"
#include "worker/guest/spawn.h"
#include "worker/guest/sudo_socket.h"
#include "worker/guest/user.h"

static bool allowed;

void sudo_listener_allow(bool is_allowed)
{
    allowed = is_allowed;
}

/* Root may always use sudo, since it gains nothing. Other accounts than the image's user may not, or a server
 * that has dropped its privileges could get them back. */
static int check(uid_t asker, struct error *err)
{
    if (!asker)
        return 0;
    if (!allowed)
        return fail(err, "forbidden",
                    "it is turned off for this scope. Its owner can set the scope's \"sudo\" to true, or "
                    "run the command with \"user\": \"root\"");
    return asker == user_own()->uid
               ? 0
               : fail(err, "forbidden", "only %s and root may use it in this sandbox", user_own()->name);
}

/* The asker chose the descriptor, so nothing here may wait on it. */
static void refuse(int client, const struct error *err)
{
    json_auto_t *head = error_to_json(err);
    struct evbuffer *out = must(evbuffer_new());
    frame_add(out, head, NULL, 0);
    send(client, evbuffer_pullup(out, -1), evbuffer_get_length(out), MSG_DONTWAIT | MSG_NOSIGNAL);
    evbuffer_free(out);
}

/* The asker's pid could be reused before its tag is read. That does no harm: a client sends its program only
 * after the monitor has answered, so a client that has died runs nothing. */
static void on_request(int listener, short what, void *arg)
{
    struct error err;
    struct ucred asker;
    AUTO_CLOSE int client = -1;
    if (sudo_socket_receive(listener, &client, 1, &asker))
        return;
    json_auto_t *monitor =
        json_pack("{s:[s,s],s:s}", "argv", GUEST_PROGRAM, SUDO_MONITOR_FLAG, "user", "root");
    if (check(asker.uid, &err) || spawn_detached(monitor, lineage_tag_of(asker.pid), client, &err))
        refuse(client, &err);
}

int sudo_listener_open(struct error *err)
{
    int fd = sudo_socket_bind();
    if (fd < 0)
        return fail_errno(err, "listen for sudo");
    return event_add(must(event_new(loop, fd, EV_READ | EV_PERSIST, on_request, NULL)), NULL);
}
