#include "worker/proxy/head.h"

#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define TOKEN "!#$%&'*+-.^_`|~abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS

struct request {
    char *method, *target, *version;
    char *host, *length, *coding; /* the fields of which there may be only one */
};

static int bad(struct error *err, const char *detail)
{
    return fail(err, "bad_request", "%s", detail);
}

/* Lines end all in CRLF or all in LF, and hold no other control character but the tab. */
static bool is_clean(const char *data, size_t size)
{
    bool crlf = memchr(data, '\r', size) != NULL;
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)data[i];
        if (c == '\r' && (i + 1 == size || data[i + 1] != '\n'))
            return false;
        if (c == '\n' && crlf && (i == 0 || data[i - 1] != '\r'))
            return false;
        if ((c < ' ' && c != '\r' && c != '\n' && c != '\t') || c == 0x7f)
            return false;
    }
    return true;
}

static bool is_hop_field(const char *line)
{
    static const char *const names[] = {"connection:",          "proxy-connection:", "keep-alive:",
                                        "proxy-authorization:", "upgrade:",          "http2-settings:"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strncasecmp(line, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

static int read_request_line(char *line, struct request *request, struct error *err)
{
    request->method = strsep(&line, " ");
    request->target = strsep(&line, " ");
    request->version = line;
    if (!line || !*request->method || request->method[strspn(request->method, TOKEN)] ||
        strchr(request->target, '\t') || (strcmp(line, "HTTP/1.1") != 0 && strcmp(line, "HTTP/1.0") != 0))
        return bad(err, "the request line must be METHOD TARGET HTTP/1.1, with single spaces");
    return 0;
}

/* Notes the fields that decide where a request goes and ends, and copies the others. */
static int read_field(char *line, struct request *request, struct evbuffer *others, struct error *err)
{
    size_t size = strspn(line, TOKEN);
    if (size == 0 || line[size] != ':')
        return bad(err, "each header must be NAME: VALUE on one line, with no space before the colon");
    if (is_hop_field(line))
        return 0;
    line[size] = '\0';
    char *value = options_trim(line + size + 1);
    char **single = strcasecmp(line, "host") == 0                ? &request->host
                    : strcasecmp(line, "content-length") == 0    ? &request->length
                    : strcasecmp(line, "transfer-encoding") == 0 ? &request->coding
                                                                 : NULL;
    if (single && *single)
        return fail(err, "bad_request", "the header %s may be sent only once", line);
    if (single)
        *single = value;
    else
        evbuffer_add_printf(others, "%s: %s\r\n", line, value);
    return 0;
}

static int check_framing(const struct request *request, struct error *err)
{
    if (request->length && request->coding)
        return bad(err, "send Content-Length or Transfer-Encoding, not both");
    if (request->coding) {
        if (strcasecmp(request->coding, "chunked") != 0 || strcmp(request->version, "HTTP/1.1") != 0)
            return bad(err, "Transfer-Encoding must be \"chunked\", in HTTP/1.1");
        return 0;
    }
    const char *length = request->length ? request->length : "0";
    size_t digits = strspn(length, DIGITS);
    if (digits == 0 || digits > 18 || length[digits])
        return bad(err, "Content-Length must be one decimal number");
    return 0;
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

static int read_authority(char *authority, struct head *head, struct error *err)
{
    int port = split_port(authority);
    if (port < 0 || (port == 0 && head->tunnel))
        return bad(err, "the target must be HOST:PORT, with a port from 1 to 65535");
    head->port = port ? port : 80;
    if (host_normalize(authority, head->host, err) == 0)
        return 0;
    if (!host_is_address(authority))
        return fail(err, "bad_request", "%s", err->detail);
    for (size_t i = 0; authority[i] && i < 64; i++)
        head->host[i] = (char)((unsigned char)authority[i] > '~' ? '?' : authority[i]);
    return fail(err, "ip_literal",
                "sandboxes reach hosts by name only; use a name in place of the IP address");
}

/* Gives the rest of the URL, exactly as it came. */
static const char *read_url(const char *url, struct head *head, struct error *err)
{
    if (strncasecmp(url, "http://", 7) != 0) {
        bad(err, "this is a proxy: ask for a whole http:// URL, or use CONNECT for HTTPS and anything else");
        return NULL;
    }
    url += 7;
    size_t size = strcspn(url, "/?#");
    AUTO_FREE char *authority = must(strndup(url, size));
    if (strchr(authority, '@') || url[size] == '#') {
        bad(err, "the URL may not hold a user name or a fragment; send credentials in Authorization");
        return NULL;
    }
    return read_authority(authority, head, err) < 0 ? NULL : url + size;
}

static int write_request(const struct request *request, struct head *head, struct evbuffer *out,
                         struct error *err)
{
    const char *path = read_url(request->target, head, err);
    if (!path)
        return -1;
    if (!request->host && strcmp(request->version, "HTTP/1.1") == 0)
        return bad(err, "an HTTP/1.1 request needs a Host header");
    int port = request->host ? split_port(request->host) : 0;
    char host[HOST_SIZE];
    if (request->host && (host_normalize(request->host, host, err) < 0 || strcmp(host, head->host) != 0 ||
                          (port && port != head->port)))
        return fail(err, "host_mismatch", "the Host header must name the same host and port as the URL");
    evbuffer_add_printf(out, "%s %s%s %s\r\nHost: %s", request->method, *path == '/' ? "" : "/", path,
                        request->version, head->host);
    if (port || head->port != 80)
        evbuffer_add_printf(out, ":%d", head->port);
    evbuffer_add_printf(out, "\r\nConnection: close\r\n");
    if (request->coding)
        evbuffer_add_printf(out, "Transfer-Encoding: chunked\r\n");
    if (request->length)
        evbuffer_add_printf(out, "Content-Length: %s\r\n", request->length);
    return 0;
}

static int read_request(char *text, struct head *head, struct evbuffer *fields, struct evbuffer *out,
                        struct error *err)
{
    struct request request = {0};
    char *rest = NULL;
    char *line = strtok_r(text, "\r\n", &rest);
    if (!line)
        return bad(err, "the request is empty");
    if (read_request_line(line, &request, err) < 0)
        return -1;
    while ((line = strtok_r(NULL, "\r\n", &rest)))
        if (read_field(line, &request, fields, err) < 0)
            return -1;
    if (check_framing(&request, err) < 0)
        return -1;
    head->tunnel = strcmp(request.method, "CONNECT") == 0;
    if (head->tunnel && (request.coding || (request.length && request.length[strspn(request.length, "0")])))
        return bad(err, "CONNECT has no body");
    if (head->tunnel)
        return read_authority(request.target, head, err);
    if (write_request(&request, head, out, err) < 0)
        return -1;
    evbuffer_add_buffer(out, fields);
    return evbuffer_add(out, "\r\n", 2);
}

int head_parse_request(const char *data, size_t size, struct head *head, struct evbuffer *out,
                       struct error *err)
{
    *head = (struct head){0};
    if (!is_clean(data, size))
        return bad(err, "the request's head holds a control character, or mixes line ends; use CRLF");
    AUTO_FREE char *text = must(strndup(data, size));
    struct evbuffer *fields = must(evbuffer_new());
    int result = read_request(text, head, fields, out, err);
    evbuffer_free(fields);
    return result;
}
