#include "server/pages.h"

#include "paddock/base/embedded.h"
#include "paddock/base/file.h"

#include <string.h>

static const struct {
    const char *ending, *type;
} types[] = {
    {".html", "text/html; charset=utf-8"}, {".js", "text/javascript; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},   {".svg", "image/svg+xml"},
    {".yaml", "application/yaml"},
};

static void serve(struct call *call, const char *path)
{
    const struct embedded *file = embedded_find(path);
    for (size_t i = 0; file && i < COUNT(types); i++) {
        if (!strcmp(strrchr(path, '.'), types[i].ending)) {
            evbuffer_add_reference(call_stream(call, 200, types[i].type, file->size), file->data, file->size,
                                   NULL, NULL);
            call_end(call);
            return;
        }
    }
    call_refuse(call, "not_found", "The console has no such file.");
}

void pages_health(struct call *call)
{
    json_auto_t *body = json_pack("{s:s}", "status", "ok");
    call_reply(call, 200, body);
}

static void on_hello(void *arg, const struct error *err, const struct result *result)
{
    if (err)
        call_fail(arg, err);
    else
        pages_health(arg);
    call_release(arg);
}

void pages_ready(struct call *call)
{
    call_hold(call);
    database_call(DATABASE_LANE_STRANGERS, "hello", json_object(), NULL, 0, on_hello, call);
}

void pages_openapi(struct call *call)
{
    serve(call, "docs/openapi.yaml");
}

void pages_console(struct call *call)
{
    const char *name = json_text(call->params, "file"), *view = json_text(call->params, "view");
    call_header(
        call, "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'");
    call_header(call, "Referrer-Policy", "no-referrer");
    serve(call, view ? PATH("server/console/views/%s", view)
                     : PATH("server/console/%s", name ? name : "index.html"));
}
