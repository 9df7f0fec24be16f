#include "paddock/http/upgrade_client.h"

#include "paddock/protocol/version.h"

#include <stdlib.h>
#include <string.h>

#define HEAD_END "\r\n\r\n"
#define LENGTH_HEADER "\r\nContent-Length:"
#define VERSION_HEADER "\r\n" PROTOCOL_HEADER ":"

void upgrade_client_write(struct evbuffer *out, const struct upgrade_request *request)
{
    evbuffer_add_printf(out, "GET %s HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: %s\r\n",
                        request->path, request->host, request->protocol);
    for (const struct curl_slist *header = request->headers; header; header = header->next)
        evbuffer_add_printf(out, "%s\r\n", header->data);
    evbuffer_add_printf(out, "\r\n");
}

static int status_of(const char *head)
{
    if (strncmp(head, "HTTP/1.1 ", 9) != 0 && strncmp(head, "HTTP/1.0 ", 9) != 0)
        return 0;
    return strspn(head + 9, "0123456789") == 3 ? (int)strtol(head + 9, NULL, 10) : 0;
}

int upgrade_client_read(struct evbuffer *in, struct upgrade_answer *answer)
{
    char head[UPGRADE_CLIENT_HEAD_MAX + 1];
    ssize_t copied = evbuffer_copyout(in, head, UPGRADE_CLIENT_HEAD_MAX);
    char *end = copied > 0 ? memmem(head, copied, HEAD_END, strlen(HEAD_END)) : NULL;
    if (!end)
        return copied < UPGRADE_CLIENT_HEAD_MAX ? 0 : -1;
    *end = '\0';
    const char *length = strcasestr(head, LENGTH_HEADER);
    *answer =
        (struct upgrade_answer){.status = status_of(head),
                                .body_size = length ? strtoul(length + strlen(LENGTH_HEADER), NULL, 10) : 0};
    char *version = strcasestr(head, VERSION_HEADER);
    if (version) {
        version += strlen(VERSION_HEADER);
        version[strcspn(version, "\r")] = '\0';
    }
    answer->protocol = protocol_parse(version);
    evbuffer_drain(in, end - head + strlen(HEAD_END));
    return 1;
}
