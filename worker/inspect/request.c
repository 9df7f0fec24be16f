#include "worker/inspect/request.h"

#include "paddock/base/memory.h"
#include "paddock/net/host.h"

#include <event2/http.h>
#include <string.h>

static const char *const method_overrides[] = {"X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override",
                                               NULL};

static bool names_host(const char *value, const char *host, int port)
{
    char name[HOST_SIZE];
    struct error ignored;
    AUTO_FREE char *copy = xstrdup(value);
    char *colon = strrchr(copy, ':');
    if (colon)
        *colon++ = '\0';
    return (!colon || !*colon || host_parse_port(colon) == port) && !host_normalize(copy, name, &ignored) &&
           !strcmp(name, host);
}

int request_check(const struct message_head *head, const char *host, int port, struct error *err)
{
    size_t hosts = 0;
    if (!strcmp(head->method, "CONNECT") || !head->target ||
        (*head->target != '/' && (strcmp(head->target, "*") != 0 || strcmp(head->method, "OPTIONS") != 0)))
        return fail(err, "bad_request",
                    "inside a tunnel, a request's target must be a path that starts with /");
    for (size_t i = 0; i < head->field_count; i++) {
        if (strcasecmp(head->fields[i].name, "Host") != 0)
            continue;
        if (hosts++ || !names_host(head->fields[i].value, host, port))
            return fail(err, "host_mismatch",
                        "a request must have one Host header, which names the host that was dialled");
    }
    return hosts || !head->is_1_1 ? 0 : fail(err, "bad_request", "an HTTP/1.1 request needs a Host header");
}

bool request_is_trace(const struct message_head *head)
{
    for (size_t i = 0; i < head->field_count; i++)
        if (message_names(head->fields[i].name, method_overrides) &&
            strcasestr(head->fields[i].value, "TRAC"))
            return true; /* some servers have TRACK too */
    return !strcmp(head->method, "TRACE");
}

/* PHP drops the spaces before a parameter's name, and takes a dot for an underscore. */
static bool is_method_parameter(const char *name)
{
    static const char *const names[] = {"method", "HttpMethod", NULL};
    size_t marks = strspn(name, "_. [$");
    return (marks && message_names(name + marks, names)) || message_names(name, method_overrides);
}

static bool has_method_parameter(const char *target)
{
    for (const char *at = strchr(target, '?'); at; at = strpbrk(at, "&;")) {
        at++;
        AUTO_FREE char *encoded = must(strndup(at, strcspn(at, "=&;")));
        AUTO_FREE char *name = must(evhttp_uridecode(encoded, 1, NULL));
        if (is_method_parameter(name))
            return true;
    }
    return false;
}

const char *request_find_override(const struct message_head *head)
{
    static const char *const path_overrides[] = {"X-Original-URL", "X-Rewrite-URL", "X-Override-URL", NULL};
    for (size_t i = 0; i < head->field_count; i++)
        if (message_names(head->fields[i].name, method_overrides) ||
            message_names(head->fields[i].name, path_overrides))
            return head->fields[i].name;
    return has_method_parameter(head->target) ? "a parameter such as _method" : NULL;
}

static bool has_body(const struct message_head *head)
{
    return head->framing == FRAMING_CHUNKED || (head->framing == FRAMING_SIZED && head->length);
}

bool request_body_may_be_unread(const struct message_head *head, int status)
{
    static const char *const with_bodies[] = {"POST", "PUT", "PATCH", NULL};
    return has_body(head) && (status >= 300 || !message_names(head->method, with_bodies));
}

bool request_is_git_probe(const struct message_head *head)
{
    static const char *const types[] = {"application/x-git-receive-pack-request",
                                        "application/x-git-upload-pack-request", NULL};
    const char *type = message_field(head, "Content-Type");
    return !strcmp(head->method, "POST") && head->framing == FRAMING_SIZED &&
           head->length == strlen("0000") && type && message_names(type, types);
}

bool request_wants_websocket(const struct message_head *head)
{
    const char *upgrade = message_field(head, "Upgrade");
    return upgrade && !strcasecmp(upgrade, "websocket") && head->is_1_1 && !strcmp(head->method, "GET") &&
           !has_body(head);
}

static bool is_replaced(const char *name, const struct treatment *treatment)
{
    static const char *const host[] = {"Host", NULL};
    static const char *const routing[] = {"Forwarded", "X-Forwarded-Host", "X-Forwarded-Server", "X-Host",
                                          NULL};
    static const char *const compression[] = {"Accept-Encoding", "Sec-WebSocket-Extensions", NULL};
    for (size_t i = 0; i < treatment->credential_count; i++)
        if (message_names(name, (const char *[]){treatment->credentials[i].header, NULL}))
            return true;
    return message_is_hop_field(name) || message_names(name, host) ||
           (treatment->guarded && message_names(name, routing)) ||
           (treatment->masks && message_names(name, compression));
}

void request_write_head(const struct message_head *head, const char *authority,
                        const struct treatment *treatment, struct evbuffer *out)
{
    bool keep_alive = head->keep_alive && !(treatment->guarded && request_body_may_be_unread(head, 200));
    evbuffer_add_printf(out, "%s %s HTTP/1.%d\r\n", head->method, head->target, head->is_1_1);
    message_write_field(out, "Host", authority);
    for (size_t i = 0; i < head->field_count; i++)
        if (!is_replaced(head->fields[i].name, treatment))
            message_write_field(out, head->fields[i].name, head->fields[i].value);
    for (size_t i = 0; i < treatment->credential_count; i++)
        message_write_field(out, treatment->credentials[i].header, treatment->credentials[i].value);
    if (treatment->masks)
        message_write_field(out, "Accept-Encoding", "identity");
    if (request_wants_websocket(head))
        evbuffer_add_printf(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else if (keep_alive != head->is_1_1)
        message_write_field(out, "Connection", keep_alive ? "keep-alive" : "close");
    message_write_framing(out, head->framing, head->length);
    evbuffer_add(out, "\r\n", 2);
}
