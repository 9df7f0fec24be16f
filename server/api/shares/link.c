/* A request for a file link becomes a download or an upload by the link's maker. */
#include "server/api/shares/shares.h"

#include "server/api/files/files.h"
#include "server/api/shares/acting.h"
#include "server/api/shares/notice.h"
#include "server/api/shares/share_url.h"
#include "server/call/access_watch.h"

#include <string.h>

#define FLAGS (ROUTE_AUDIT | ROUTE_GATED | ROUTE_OWNED | ROUTE_PRIVATE_BODY | ROUTE_VARIANT)

/* With these the database finds the scope through the link, each time that it checks the transfer. */
static const struct route download = {"GET", "/v1/links/{id}", "file_download", "sandbox:execute",
                                      FLAGS, files_download,   "sandbox_use"};
static const struct route upload = {
    "PUT",        "/v1/links/{id}", "file_upload", "sandbox:execute", FLAGS | ROUTE_UPLOAD,
    files_upload, "sandbox_use"};

static void word_error(struct call *call, const struct error *err)
{
    if (call->http && call->state == CALL_OPEN && notice_is_for_person(call->http))
        notice_respond(call->http, err);
    call->word_error = NULL;
    call_fail(call, err);
}

static void transfer(struct call *call, const json_t *link)
{
    const char *method = http_method(call->http), *range = http_header(call->http, "Range");
    bool uploads = json_is(link, "method", "PUT");
    if (uploads ? strcmp(method, "PUT") != 0 : strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        call_header(call, "Allow", uploads ? "PUT" : "GET, HEAD");
        call_refuse(call, "method_not_allowed", "This link takes %s.", uploads ? "PUT" : "GET");
        return;
    }
    json_object_update_new(call->params, json_pack("{s:O,s:O*,s:o*,s:b}", "path", json_get(link, "path"),
                                                   "max_bytes", json_get(link, "max_bytes"), "range",
                                                   range ? json_string(range) : NULL, "as_attachment", true));
    call->route = uploads ? &upload : &download;
    access_watch_expect_end(call, json_number_value(json_get(link, "seconds_left")));
    call->route->handle(call);
}

static void on_found(void *arg, const struct error *failure, const struct result *result)
{
    struct call *call = arg;
    struct error err;
    if (failure || acting_adopt(call, result->more, &err))
        call_fail(call, failure ? failure : &err);
    else if (call->http)
        transfer(call, result->more);
    call_release(call);
}

/* The URL is the only credential, so a page of any origin may use it. */
static bool answer_preflight(struct call *call)
{
    call_header(call, "Access-Control-Allow-Origin", "*");
    call_header(call, "Access-Control-Expose-Headers", "Accept-Ranges, Content-Disposition, Content-Range");
    if (strcmp(http_method(call->http), "OPTIONS") != 0)
        return false;
    call_header(call, "Access-Control-Allow-Methods", "GET, HEAD, PUT");
    call_header(call, "Access-Control-Allow-Headers", "*");
    call_reply(call, 204, NULL);
    return true;
}

bool link_receive(struct call *call)
{
    char id[ID_SIZE];
    const char *path = http_path(call->http);
    if (strncmp(path, SHARE_URL_LINKS, strlen(SHARE_URL_LINKS)) != 0)
        return false;
    const char *name = path + strlen(SHARE_URL_LINKS);
    call->word_error = word_error;
    call_header(call, "Referrer-Policy", "no-referrer");
    if (answer_preflight(call))
        return true;
    if (!share_url_read_name(name, strcspn(name, "/"), SHARE_LINK, id)) {
        call_refuse(call, "not_found", "There is no such link. Check that all of it was copied.");
        return true;
    }
    json_object_set_new(call->params, "id", json_string(id));
    AUTO_FREE char *lane = acting_lane(id);
    call_hold(call);
    database_call(lane, "share_find", json_pack("{s:s,s:s}", "id", id, "kind", "link"), NULL, 0, on_found,
                  call);
    return true;
}
