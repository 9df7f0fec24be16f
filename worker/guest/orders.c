#include "worker/guest/orders.h"

#include "paddock/base/error_json.h"
#include "paddock/base/json.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/command.h"
#include "worker/guest/context.h"
#include "worker/guest/helper.h"
#include "worker/guest/link.h"
#include "worker/guest/port.h"
#include "worker/guest/sudo.h"
#include "worker/guest/trust.h"

#include <errno.h>
#include <sys/wait.h>

static void reply(const json_t *request, json_t *answer, const struct error *err)
{
    json_auto_t *head = answer ? answer : error_to_json(err);
    json_object_update_new(head, json_pack("{s:s,s:I}", "type", "reply", "call", json_int(request, "call")));
    link_send(head, NULL, 0);
}

/* Succeeds if the guest has no children, and so is the sandbox's only process. Every reply needs a `pid`. */
static json_t *check_alone(struct error *err)
{
    siginfo_t child;
    if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) && errno == ECHILD)
        return json_pack("{s:i}", "pid", 1);
    fail(err, "conflict", "the sandbox has other processes");
    return NULL;
}

static void obey(const struct frame *frame)
{
    struct error err;
    const json_t *head = frame->head;
    if (json_is(head, "op", "run")) {
        sudo_listener_allow(json_flag(head, "sudo"));
        trust_refresh();
        command_run(frame);
    } else if (json_is(head, "op", "trust")) {
        trust_set(frame);
    } else if (json_is(head, "op", "ack")) {
        command_acknowledge(json_str(head, "id"), json_int(head, "seq"));
    } else if (json_is(head, "op", "cancel")) {
        command_cancel(json_str(head, "id"));
    } else if (json_is(head, "op", "truncate")) {
        command_truncate(json_str(head, "id"));
    } else if (json_is(head, "op", "end_context")) {
        context_end(json_str(head, "context"), json_int(head, "epoch"));
        reply(head, json_pack("{s:i}", "pid", 1), NULL);
    } else if (json_is(head, "op", "alone")) {
        reply(head, check_alone(&err), &err);
    } else if (!json_is(head, "op", "stream")) {
        reply(head, command_control(frame, &err), &err);
    } else if ((json_flag(head, "to_port") ? port_serve : helper_start)(json_int(head, "call"), &err)) {
        reply(head, NULL, &err);
    }
}

static json_t *make_hello(void)
{
    return json_pack("{s:s,s:i,s:o}", "type", "control", "version", GUEST_VERSION, "commands",
                     command_list());
}

void orders_open(const char *token)
{
    link_open(token, (struct link_handlers){
                         .make_hello = make_hello, .on_connected = command_resend, .on_frame = obey});
}
