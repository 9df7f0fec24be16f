#include "server/api/commands/follow.h"

#include "server/api/commands/commands.h"
#include "server/api/commands/follower.h"
#include "server/api/commands/output.h"
#include "server/api/commands/record.h"
#include "server/api/commands/result_events.h"
#include "server/call/call_query.h"
#include "server/call/wait.h"

#include <math.h>
#include <string.h>

#define QUIET_SECONDS 15 /* then the call is authorized again, even if nothing has happened */
#define BACKLOG_MAX (256 * KIB)

static void on_record(struct call *call, const struct result *result)
{
    const struct follower *follower = CALL_CONTEXT(call, struct follower);
    double left = wait_left(call, follower->patience);
    struct record record;
    json_t *output = NULL; /* there is no `more` if the caller may not see the output, or is still waiting */
    struct error err;
    if (record_parse(result->body, &record, &err) ||
        (result->more && json_parse(result->more, "a command's output", &err, "{s:o}", "output", &output)))
        call_fail(call, &err);
    else if (record.running && left > 0)
        wait_for(call, fmin(left, QUIET_SECONDS), follow_record);
    else
        output_reply(call, result->body, output);
}

static void reply_news(struct call *call, const json_t *news)
{
    json_t *record, *output;
    struct error err;
    if (json_parse(news, "a finished command", &err, "{s:o,s:o}", "record", &record, "output", &output))
        call_fail(call, &err);
    else
        output_reply(call, record, output);
}

void follow_record(struct call *call, json_t *news)
{
    const struct follower *follower = CALL_CONTEXT(call, struct follower);
    /* Only the call that created the command waits without limit, and only it is known to be allowed the
     * output. Any other asks the database. */
    if (news && isinf(follower->patience))
        reply_news(call, news);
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

static json_t *event_data(const struct record_event *event)
{
    if (!strcmp(event->kind, "approval"))
        return json_loadb((const char *)event->data, event->size, 0, NULL);
    return event->size ? json_pack("{s:o}", "data", json_base64(event->data, event->size)) : json_object();
}

static void read_on(struct call *call)
{
    if (call_backlog(call) > BACKLOG_MAX)
        call->on_drain = on_drain;
    else
        follow_events(call, NULL);
}

/* Returns 1 if it stopped to parse a large result on a thread. read_on is then called afterwards. */
static int send_page(struct call *call, const struct record_page *page, const struct result *result,
                     struct error *err)
{
    size_t i, offset = 0;
    json_t *value;
    json_array_foreach (page->events, i, value) {
        struct record_event event;
        if (record_parse_event(value, result, &offset, &event, err))
            return -1;
        if (!strcmp(event.kind, "result")) {
            if (!result_events_add(call, &event, read_on))
                return 1;
        } else if (result_events_are_midway(call)) {
            call_event(call, NULL, event.kind, event_data(&event));
        } else {
            send_event(call, event.number, event.kind, event_data(&event));
        }
    }
    return 0;
}

static void on_events(struct call *call, const struct result *result)
{
    struct follower *follower = CALL_CONTEXT(call, struct follower);
    struct record record;
    struct record_page page;
    struct error err;
    if (record_parse(result->body, &record, &err) || record_parse_page(result, &page, &err)) {
        call_fail(call, &err);
        return;
    }
    call_events_begin(call);
    if (follower->after < 0)
        send_event(call, 0, "start", json_incref(result->body));
    int outcome = send_page(call, &page, result, &err);
    if (outcome < 0)
        call_fail(call, &err);
    if (outcome)
        return;
    if (page.done && !record.running) {
        if (follower->after <= page.reached)
            send_event(call, page.reached + 1, "exit", json_incref(result->body));
        call_end(call);
        return;
    }
    follower->after = page.reached;
    if (call_backlog(call) > BACKLOG_MAX)
        call->on_drain = on_drain;
    else
        wait_for(call, page.done ? QUIET_SECONDS : 0, follow_events);
}

void follow_events(struct call *call, json_t *news)
{
    const struct follower *follower = CALL_CONTEXT(call, struct follower);
    call_query_as(
        call, "command_events",
        json_pack("{s:s,s:I}", "id", follower->id, "after", follower->after < 0 ? 0 : follower->after),
        on_events);
}

void commands_get(struct call *call)
{
    follower_new(call, json_str(call->params, "id"), json_str(call->params, "encoding"), 0);
    follow_record(call, NULL);
}

void commands_events(struct call *call)
{
    struct follower *follower = follower_new(call, json_str(call->params, "id"), "", 0);
    const char *last = json_str(call->params, "last_event_id");
    if (last[strspn(last, "0123456789")] || strlen(last) > 9) {
        call_refuse(call, "invalid_request", "Last-Event-ID must be the id of an event of this command.");
        return;
    }
    if (*last)
        follower->after = strtol(last, NULL, 10);
    follow_events(call, NULL);
}
