#include "worker/guest/proxy_link.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/conduit.h"
#include "worker/guest/link.h"

#define ASK_AGAIN_SECONDS 1

static const struct proxy_link_handlers *handlers;
static struct conduit *proxy;
static bool said_sole;

/* Takes `head`. */
static void send_now(json_t *head)
{
    conduit_send(proxy, head, NULL, 0);
    conduit_flush(proxy);
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    int port = (int)json_int(frame->head, "port");
    if (json_is(frame->head, "op", "local")) {
        handlers->take_local(conduit_take_descriptor(proxy), port);
        return 0;
    }
    json_t *answer = handlers->find_owner(port);
    said_sole = json_flag(answer, "sole");
    json_object_set_new(answer, "type", json_string("owner"));
    send_now(answer);
    return 0;
}

static void on_end(void *arg, const char *why)
{
    conduit_free(TAKE(proxy));
    said_sole = false;
}

void proxy_link_open(const struct proxy_link_handlers *given)
{
    static const struct conduit_events events = {
        .on_frame = on_frame, .on_end = on_end, .frame_max = MIB, .takes_descriptors = true};
    static double quiet_until;
    if (proxy || loop_now() < quiet_until)
        return;
    quiet_until = loop_now() + ASK_AGAIN_SECONDS;
    handlers = given;
    int fd = link_dial_socket(json_pack("{s:s}", "type", "listen"));
    if (fd >= 0)
        proxy = conduit_new(fd, &events, NULL);
}

void proxy_link_owners_change(void)
{
    if (said_sole)
        send_now(json_pack("{s:s}", "type", "shared"));
    said_sole = false;
}
