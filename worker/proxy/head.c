#include "worker/proxy/head.h"

#include "paddock/base/memory.h"
#include "paddock/http/message.h"

#include <event2/http.h>
#include <stdlib.h>
#include <string.h>

static int bad(struct error *err, const char *detail)
{
    return fail(err, "bad_request", "%s", detail);
}

/* Cuts the port off HOST[:PORT]. Gives 0 if there is none, and -1 if it is not a port. */
static int split_port(char *authority)
{
    char *colon = strrchr(authority, ':');
    if (!colon || strchr(colon, ']'))
        return 0;
    *colon = '\0';
    return colon[1] ? host_parse_port(colon + 1) : 0;
}

static int default_port(const struct head *head)
{
    return head->is_https ? 443 : 80;
}

/* If the name is not ASCII, the reader has percent-encoded it. */
static int read_authority(const char *text, size_t size, struct head *head, struct error *err)
{
    AUTO_FREE char *escaped = must(strndup(text, size));
    int port = split_port(escaped);
    AUTO_FREE char *authority = must(evhttp_uridecode(escaped, 0, &size));
    if (strlen(authority) != size)
        return bad(err, "the host's name holds a control character");
    if (port < 0 || (port == 0 && head->tunnel))
        return bad(err, "the target must be HOST:PORT, with a port from 1 to 65535");
    head->port = port ? port : default_port(head);
    if (host_normalize(authority, head->host, err) == 0)
        return 0;
    if (!host_is_address(authority))
        return fail(err, "bad_request", "%s", err->detail);
    for (size_t i = 0; authority[i] && i < 64; i++)
        head->host[i] = (char)(authority[i] < ' ' || authority[i] > '~' ? '?' : authority[i]);
    return fail(err, "ip_literal",
                "sandboxes reach hosts by name only; use a name in place of the IP address");
}

/* Gives the rest of the URL, exactly as it came. */
static const char *read_url(const char *url, struct head *head, struct error *err)
{
    head->is_https = !strncasecmp(url, "https://", 8);
    if (!head->is_https && strncasecmp(url, "http://", 7) != 0) {
        bad(err, "this is a proxy: ask for a whole http:// or https:// URL, or use CONNECT");
        return NULL;
    }
    url += head->is_https ? 8 : 7;
    size_t size = strcspn(url, "/?#");
    if (memchr(url, '@', size) || url[size] == '#') {
        bad(err, "the URL may not hold a user name or a fragment; send credentials in Authorization");
        return NULL;
    }
    return read_authority(url, size, head, err) < 0 ? NULL : url + size;
}

static int check_host(const struct message_head *request, const struct head *head, struct error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < request->field_count; i++)
        count += !strcasecmp(request->fields[i].name, "Host");
    if (count > 1 || (!count && request->is_1_1))
        return bad(err, "a request needs one Host header");
    if (!count)
        return 0;
    AUTO_FREE char *name = xstrdup(message_field(request, "Host"));
    int port = split_port(name);
    char host[HOST_SIZE];
    if (host_normalize(name, host, err) < 0 || strcmp(host, head->host) != 0 || (port && port != head->port))
        return fail(err, "host_mismatch", "the Host header must name the same host and port as the URL");
    return 0;
}

static void write_request(const struct message_head *request, const struct head *head, const char *path,
                          struct evbuffer *out)
{
    evbuffer_add_printf(out, "%s %s%s HTTP/1.%d\r\nHost: %s", request->method, *path == '/' ? "" : "/", path,
                        request->is_1_1, head->host);
    if (head->port != default_port(head))
        evbuffer_add_printf(out, ":%d", head->port);
    evbuffer_add_printf(out, "\r\nConnection: close\r\n");
    message_write_framing(out, request->framing, request->length);
    for (size_t i = 0; i < request->field_count; i++) {
        const struct field *field = &request->fields[i];
        if (!message_is_hop_field(field->name) && strcasecmp(field->name, "Host") != 0)
            message_write_field(out, field->name, field->value);
    }
    evbuffer_add(out, "\r\n", 2);
}

static int read_request(const struct message_head *request, struct head *head, struct evbuffer *out,
                        struct error *err)
{
    const char *target = request->target ? request->target : "";
    head->tunnel = !strcmp(request->method, "CONNECT");
    if (head->tunnel && (request->framing == FRAMING_CHUNKED || request->length))
        return bad(err, "CONNECT has no body");
    if (head->tunnel)
        return read_authority(target, strlen(target), head, err);
    const char *path = read_url(target, head, err);
    if (!path || check_host(request, head, err))
        return -1;
    write_request(request, head, path, out);
    return 0;
}

int head_take(struct evbuffer *in, struct head *head, struct evbuffer *out, struct error *err)
{
    struct reader *reader = reader_new(true);
    struct message_head request;
    *head = (struct head){0};
    int taken = reader_take_head(reader, in, &request, err);
    int result = taken > 0 ? read_request(&request, head, out, err)
                 : taken   ? -1
                           : bad(err, "the request is not whole");
    reader_free(reader);
    return result;
}
