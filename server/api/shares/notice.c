#include "server/api/shares/notice.h"

#include "paddock/base/memory.h"

#include <event2/http.h>
#include <string.h>

bool notice_is_for_person(const struct http_request *http)
{
    const char *accept = http_header(http, "Accept");
    return accept && strcasestr(accept, "text/html");
}

static const char *title_of(int status)
{
    switch (status) {
    case 401:
        return "This preview is private";
    case 404:
    case 410:
        return "This is no longer here";
    case 502:
        return "The app is not answering";
    default:
        return "This cannot be shown now";
    }
}

void notice_respond(struct http_request *http, const struct error *err)
{
    int status = error_status(err->code);
    http_add_header(http, "Cache-Control", "no-store");
    http_add_header(http, "X-Content-Type-Options", "nosniff");
    if (!notice_is_for_person(http)) {
        http_respond_problem(http, err, NULL);
        return;
    }
    AUTO_FREE char *detail = must(evhttp_htmlescape(err->detail));
    AUTO_FREE char *page = xprintf(
        "<!doctype html><html lang=\"en\"><meta name=\"viewport\" content=\"width=device-width\">"
        "<title>%s</title><style>:root{color-scheme:light dark}body{font:1rem/1.5 system-ui,sans-serif;"
        "max-width:32rem;margin:15vh auto;padding:0 1rem}</style><h1>%s</h1><p>%s</p></html>\n",
        title_of(status), title_of(status), detail);
    http_add_header(http, "Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'");
    http_respond(http, status, "text/html; charset=utf-8", page, strlen(page));
}
