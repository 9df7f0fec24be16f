/* The verbs that wait for something: an image, events, approvals. They outlast a restart of the server. */
#include "cli/commands/verbs.h"
#include "cli/terminal/ask.h"
#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <poll.h>
#include <string.h>

#define RETRY_SECONDS 60
#define RETRY_PAUSE_MS 300
#define IMAGE_PAUSE_MS 100
#define LONG_POLL "&wait=50"

static json_t *get(struct client *client, const char *path, struct error *err)
{
    json_t *answer = client_call(client, "GET", path, NULL, err);
    for (double until = loop_now() + RETRY_SECONDS; !answer && client_transient(err) && loop_now() < until;) {
        poll(NULL, 0, RETRY_PAUSE_MS);
        answer = client_call(client, "GET", path, NULL, err);
    }
    return answer;
}

static void warn_without_worker(struct client *client)
{
    struct error ignored; /* this is only a hint */
    json_auto_t *workers = client_list(client, "/v1/workers", 0, &ignored);
    for (size_t i = 0; i < json_array_size(workers); i++)
        if (json_is(json_array_get(workers, i), "state", "up"))
            return;
    output_line(stderr,
                "paddock: no worker is up to fetch the image; waiting for one (Ctrl-C leaves it queued)");
}

int watch_image(struct resource_call *call, struct error *err)
{
    struct client *client = &call->session.client;
    if (!strcasestr(json_str(call->form.body, "source"), "@sha256:"))
        json_object_set_new(call->form.body, "resolve", json_true());
    json_auto_t *image = client_call(client, "POST", call->path, json_incref(call->form.body), err);
    if (json_is(image, "state", "pulling"))
        warn_without_worker(client);
    while (json_is(image, "state", "pulling")) {
        json_int_t done = json_int(image, "done_bytes"), total = json_int(image, "total_bytes");
        output_progress(total && done == total ? "unpacking" : "fetching", done, total);
        poll(NULL, 0, IMAGE_PAUSE_MS);
        json_auto_t *before = image;
        image = get(client, PATH("/v1/images/%s", json_str(before, "id")), err);
    }
    if (json_is(image, "state", "ready"))
        output_progress("ready", json_int(image, "total_bytes"), json_int(image, "total_bytes"));
    output_status_end();
    if (!image)
        return -1;
    bool ready = json_is(image, "state", "ready");
    const json_t *warnings = json_get(image, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        output_line(stderr, "paddock: warning: %s", json_string_value(json_array_get(warnings, i)));
    if (!call->session.json)
        json_object_del(image, "warnings");
    if (ready || call->session.json)
        resource_print(call, image);
    return ready ? 0 : fail(err, "invalid_request", "%s", json_str(image, "error"));
}

static void print_event(const struct resource_call *call, const json_t *event)
{
    AUTO_FREE char *data = json_print(json_object_get(event, "data"));
    const char *scope = json_text(event, "scope_id");
    if (call->session.json)
        output_json(event, true);
    else
        output_line(stdout, "%.19sZ  %-18s  %-36s  %s", json_str(event, "created_at"),
                    json_str(event, "type"), scope ? scope : "-", data);
}

static char *events_path(const char *path, const char *after, bool wait)
{
    return xprintf("%s%climit=1000%s%s%s", path, strchr(path, '?') ? '&' : '?', after ? "&after=" : "",
                   ESCAPED(after ? after : ""), wait ? LONG_POLL : "");
}

int watch_events(struct resource_call *call, struct error *err)
{
    struct client *client = &call->session.client;
    AUTO_FREE char *first = events_path(call->path, json_text(call->form.body, "after"), false);
    json_auto_t *page = client_call(client, "GET", first, NULL, err);
    bool follow = json_flag(call->form.body, "follow");
    while (page) {
        size_t i;
        const json_t *event;
        json_array_foreach (json_get(page, "items"), i, event)
            print_event(call, event);
        if (!i && !follow)
            return 0;
        AUTO_FREE char *next = events_path(call->path, json_text(page, "next"), follow);
        json_decref(page);
        page = get(client, next, err);
    }
    return -1;
}

static void print_approval(const struct resource_call *call, const json_t *approval)
{
    const char *subject = json_text(approval, "subject");
    AUTO_FREE char *wanted = ask_describe(approval);
    if (call->session.json)
        output_json(approval, true);
    else
        output_line(stdout, "%s  %s  %s%s%s  %s", json_str(approval, "id"), wanted, subject ? subject : "",
                    subject ? "/" : "", json_str(approval, "thread_id"), json_str(approval, "command"));
}

/* Prints the pending approvals that are not among `*shown`, and makes that the set of all pending ones. */
static int show_new(struct resource_call *call, json_t **shown, struct error *err)
{
    json_auto_t *pending = client_list(&call->session.client, call->path, 0, err);
    if (!pending)
        return -1;
    json_auto_t *before = *shown;
    *shown = json_object();
    for (size_t i = json_array_size(pending); i--;) {
        const json_t *approval = json_array_get(pending, i);
        json_object_set_new(*shown, json_str(approval, "id"), json_true());
        if (!json_get(before, json_str(approval, "id")))
            print_approval(call, approval);
    }
    return 0;
}

int watch_approvals(struct resource_call *call, struct error *err)
{
    struct client *client = &call->session.client;
    json_auto_t *shown = NULL;
    /* The list's own long poll covers one page; any change to it is the sign to read them all. */
    char etag[CLIENT_ETAG_SIZE] = "\"\"";
    for (double heard_at = 0;;) {
        struct client_transfer transfer = {.method = "GET",
                                           .path = PATH("%s%s", call->path, shown ? LONG_POLL : ""),
                                           .headers = {PATH("If-None-Match: %s", etag)}};
        int failed = client_transfer(client, &transfer, err) && transfer.status != 304;
        json_decref(transfer.answer);
        if (!failed && transfer.status != 304 && !(failed = show_new(call, &shown, err)))
            memcpy(etag, transfer.etag, sizeof etag);
        if (failed && (!shown || !client_transient(err) || loop_now() - heard_at > 2 * RETRY_SECONDS))
            return -1;
        if (failed)
            poll(NULL, 0, RETRY_PAUSE_MS);
        else
            heard_at = loop_now();
    }
}
