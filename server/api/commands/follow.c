#include "server/api/commands/follow.h"

#include "server/api/commands/commands.h"
#include "server/api/commands/output.h"
#include "server/call/wait.h"

#include <math.h>
#include <string.h>

#define QUIET_SECONDS 15 /* then the call is authorized again, even if nothing has happened */
#define BACKLOG_MAX (256 * KIB)

static void clear(struct call *call)
{
    struct follower *follower = call->state;
    json_decref(follower->record);
    if (follower->carry)
        evbuffer_free(follower->carry);
    if (follower->whole)
        evbuffer_free(follower->whole);
}

struct follower *follow_begin(struct call *call, const char *id, const char *encoding, double patience)
{
    struct follower *follower = call_state(call, sizeof *follower, clear);
    *follower = (struct follower){.base64 = !strcmp(encoding, "base64"), .patience = patience, .after = -1};
    snprintf(follower->id, sizeof follower->id, "%s", id);
    wait_listen(call, "command", id);
    return follower;
}

static void on_record(struct call *call, const struct result *result)
{
    const struct follower *follower = call->state;
    double left = wait_left(call, follower->patience);
    if (json_is(result->body, "state", "running") && left > 0)
        wait_for(call, fmin(left, QUIET_SECONDS), follow_record);
    else
        output_reply(call, result->body, json_get(result->more, "output"));
}

void follow_record(struct call *call, json_t *news)
{
    const struct follower *follower = call->state;
    /* Only the command's own caller is known to be allowed its output. */
    if (news && isinf(follower->patience))
        output_reply(call, json_get(news, "record"), json_get(news, "output"));
    else
        call_query_as(
            call, "command_get",
            json_pack("{s:s,s:b}", "id", follower->id, "waiting", wait_left(call, follower->patience) > 0),
            on_record);
}

static void send_event(struct call *call, json_int_t number, const char *name, json_t *data)
{
    char id[24];
    snprintf(id, sizeof id, "%lld", number);
    call_event(call, id, name, data);
}

static void on_drain(struct call *call)
{
    call->on_drain = NULL;
    follow_events(call, NULL);
}

static void on_events(struct call *call, const struct result *result)
{
    struct follower *follower = call->state;
    const unsigned char *data = result->data;
    size_t i;
    json_t *event;
    call_events_begin(call);
    if (follower->after < 0)
        send_event(call, 0, "start", json_incref(result->body));
    json_array_foreach (json_get(result->more, "events"), i, event) {
        size_t size = json_int(event, "size");
        send_event(call, json_int(event, "seq"), json_str(event, "kind"),
                   json_is(event, "kind", "approval") ? json_loadb((const char *)data, size, 0, NULL)
                                                      : json_pack("{s:o}", "data", json_base64(data, size)));
        data += size;
    }
    json_int_t reached = json_int(result->more, "reached");
    bool done = json_flag(result->more, "done");
    if (done && !json_is(result->body, "state", "running")) {
        if (follower->after <= reached)
            send_event(call, reached + 1, "exit", json_incref(result->body));
        call_end(call);
        return;
    }
    follower->after = reached;
    if (call_backlog(call) > BACKLOG_MAX)
        call->on_drain = on_drain;
    else
        wait_for(call, done ? QUIET_SECONDS : 0, follow_events);
}

void follow_events(struct call *call, json_t *news)
{
    const struct follower *follower = call->state;
    call_query_as(
        call, "command_events",
        json_pack("{s:s,s:I}", "id", follower->id, "after", follower->after < 0 ? 0 : follower->after),
        on_events);
}

void commands_get(struct call *call)
{
    follow_begin(call, json_str(call->params, "id"), json_str(call->params, "encoding"), 0);
    follow_record(call, NULL);
}

void commands_events(struct call *call)
{
    struct follower *follower = follow_begin(call, json_str(call->params, "id"), "", 0);
    const char *last = json_str(call->params, "last_event_id");
    if (last[strspn(last, "0123456789")] || strlen(last) > 9) {
        call_refuse(call, "invalid_request", "Last-Event-ID must be the id of an event of this command.");
        return;
    }
    if (*last)
        follower->after = strtol(last, NULL, 10);
    follow_events(call, NULL);
}
