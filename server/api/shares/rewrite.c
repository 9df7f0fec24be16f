#include "server/api/shares/rewrite.h"

#include "paddock/base/memory.h"
#include "server/api/shares/header_list.h"
#include "server/api/shares/share_url.h"

#include <string.h>

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define OUR_COOKIES NAMES(REWRITE_COOKIE, REWRITE_FRAME_COOKIE)
#define PORT_MARK "${PORT}"

struct request_walk {
    const struct rewrite *how;
    const char *host; /* the visitor's */
    int port;
    struct evbuffer *out;
    bool moved_origin;
};

/* What follows the scheme and this host in a URL, or NULL if it has another. */
static const char *after_origin(const char *url, const char *host)
{
    url = !strncasecmp(url, "http://", 7) ? url + 7 : !strncasecmp(url, "https://", 8) ? url + 8 : NULL;
    if (!url || strncasecmp(url, host, strlen(host)) != 0)
        return NULL;
    url += strlen(host);
    return !*url || strchr("/?#", *url) ? url : NULL;
}

/* An API key, as it is or as E2B's clients spell it. */
static bool holds_key(const char *value)
{
    for (const char *mark = value; (mark = strchr(mark, '_')); mark++)
        if (((mark - value >= 2 && !strncmp(mark - 2, "pk", 2)) ||
             (mark - value >= 3 && !strncmp(mark - 3, "e2b", 3))) &&
            strspn(mark + 1, "0123456789abcdef") == SECRET_HEX_SIZE - 1)
            return true;
    return false;
}

static void pass_field(struct request_walk *walk, const char *name, const char *value)
{
    const struct rewrite *how = walk->how;
    if (holds_key(value) || (*how->token && strstr(value, how->token)) ||
        (how->is_credential && how->is_credential(name, value)))
        return;
    bool is_origin = !strcasecmp(name, "Origin");
    const char *rest = how->as_localhost && (is_origin || !strcasecmp(name, "Referer"))
                           ? after_origin(value, walk->host)
                           : NULL;
    if (rest)
        evbuffer_add_printf(walk->out, "%s: http://localhost:%d%s\r\n", name, walk->port, rest);
    else
        message_write_field(walk->out, name, value);
    walk->moved_origin |= rest && is_origin;
}

static void visit_field(void *arg, const char *name, const char *value)
{
    if (message_is_hop_field(name) ||
        message_names(name, NAMES("Host", "Expect", "Forwarded", "X-Forwarded-Host", "X-Forwarded-Port",
                                  "X-Forwarded-Proto", REWRITE_TOKEN_HEADER)))
        return;
    AUTO_FREE char *cookies =
        strcasecmp(name, "Cookie") ? NULL : header_list_without(value, ';', OUR_COOKIES);
    if (!cookies || *cookies)
        pass_field(arg, name, cookies ? cookies : value);
}

static void write_masked_host(struct evbuffer *out, const char *mask, int port)
{
    evbuffer_add_printf(out, "Host: ");
    for (const char *mark; (mark = strstr(mask, PORT_MARK)); mask = mark + strlen(PORT_MARK))
        evbuffer_add_printf(out, "%.*s%d", (int)(mark - mask), mask, port);
    evbuffer_add_printf(out, "%s\r\n", mask);
}

static const char *host_of(const struct http_request *http)
{
    const char *host = http_header(http, "Host");
    return host ? host : "";
}

void rewrite_request(const struct rewrite *how, const struct http_request *http, int port,
                     const char *host_mask, struct evbuffer *out)
{
    struct request_walk walk = {how, host_of(http), port, out, false};
    AUTO_FREE char *target = header_list_target_without(http_target(http), SHARE_URL_TOKEN);
    evbuffer_add_printf(out, "%s %s HTTP/1.1\r\n", http_method(http), target);
    if (how->as_localhost || host_mask)
        write_masked_host(out, host_mask ? host_mask : "localhost:" PORT_MARK, port);
    else
        message_write_field(out, "Host", walk.host);
    http_each_header(http, visit_field, &walk);
    /* Frameworks refuse a request whose Origin differs from these. */
    if (!walk.moved_origin) {
        message_write_field(out, "X-Forwarded-Host", walk.host);
        message_write_field(out, "X-Forwarded-Proto", how->is_secure ? "https" : "http");
    }
}

/* A browser sends a cookie with no name as its value alone, which could then pass for one of ours. */
static char *confined_cookie(const char *cookie)
{
    const char *attributes = strchrnul(cookie, ';');
    if (memmem(cookie, attributes - cookie, REWRITE_COOKIE, strlen(REWRITE_COOKIE)))
        return xstrdup("");
    AUTO_FREE char *kept = header_list_without(attributes + (*attributes != '\0'), ';', NAMES("Domain"));
    return xprintf("%.*s%s%s", (int)(attributes - cookie), cookie, *kept ? "; " : "", kept);
}

static char *visitors_url(const struct rewrite *how, const char *url, int port, const char *host)
{
    static const char *const loopbacks[] = {"localhost", "127.0.0.1", "0.0.0.0", "[::1]"};
    for (size_t i = 0; i < COUNT(loopbacks); i++) {
        char own[32];
        snprintf(own, sizeof own, "%s:%d", loopbacks[i], port);
        const char *rest = after_origin(url, own);
        if (rest)
            return xprintf("%s://%s%s", how->is_secure ? "https" : "http", host, rest);
    }
    return NULL;
}

/* The value to send in place of the app's, to be freed. NULL leaves it, and an empty one drops the field. */
static char *changed_value(const struct rewrite *how, const struct field *field, int port, const char *host)
{
    const char *name = field->name;
    /* These reach beyond the app's own host or answer. */
    if (message_is_hop_field(name) || message_names(name, NAMES("Clear-Site-Data", "Alt-Svc")) ||
        !strncasecmp(name, "X-Accel-", 8))
        return xstrdup("");
    if (how->on_api_origin &&
        message_names(name, NAMES("Cache-Control", "CDN-Cache-Control", "Surrogate-Control", "Expires")))
        return xstrdup("");
    if (!strcasecmp(name, "Set-Cookie"))
        return confined_cookie(field->value);
    if (!how->as_localhost)
        return NULL;
    if (!strcasecmp(name, "X-Frame-Options"))
        return xstrdup("");
    if (!strcasecmp(name, "Content-Security-Policy"))
        return header_list_without(field->value, ';', NAMES("frame-ancestors"));
    return message_names(name, NAMES("Location", "Access-Control-Allow-Origin"))
               ? visitors_url(how, field->value, port, host)
               : NULL;
}

void rewrite_response(const struct rewrite *how, const struct message_head *head, int port,
                      struct http_request *http)
{
    const char *host = host_of(http);
    for (const struct field *field = head->fields; field < head->fields + head->field_count; field++) {
        AUTO_FREE char *changed = changed_value(how, field, port, host);
        if (!changed || *changed)
            http_append_header(http, field->name, changed ? changed : field->value);
    }
    if (how->on_api_origin) {
        http_append_header(http, "Cache-Control", "no-store");
        http_append_header(http, "Content-Security-Policy", "sandbox");
    }
    if (how->gives_cookie)
        rewrite_give_cookie(how, http);
}

/* A frame on another site sends only partitioned cookies, and those must be Secure. Without TLS, most
 * browsers refuse a Secure cookie, so a plain one is set as well. */
void rewrite_give_cookie(const struct rewrite *how, struct http_request *http)
{
    AUTO_FREE char *framed =
        xprintf(REWRITE_FRAME_COOKIE "=%s; Path=/; HttpOnly; Secure; SameSite=None; Partitioned", how->token);
    AUTO_FREE char *plain = xprintf(REWRITE_COOKIE "=%s; Path=/; HttpOnly; SameSite=Lax", how->token);
    http_append_header(http, "Set-Cookie", framed);
    if (!how->is_secure)
        http_append_header(http, "Set-Cookie", plain);
}
