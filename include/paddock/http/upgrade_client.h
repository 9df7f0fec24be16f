/* The client's half of an HTTP/1.1 upgrade, which libcurl does not offer. It works on buffers, so the caller
 * chooses how to connect: the CLI through libcurl and any proxy, a link on the event loop. */
#pragma once

#include <curl/curl.h>
#include <event2/buffer.h>

#define UPGRADE_CLIENT_HEAD_MAX 16384
#define UPGRADE_CLIENT_ACCEPTED 101

struct upgrade_request {
    const char *host, *path, *protocol;
    const struct curl_slist *headers; /* from http_easy_add_header */
};

struct upgrade_answer {
    int status;       /* 0 if the answer is not HTTP */
    size_t body_size; /* its Content-Length, or 0 */
    int protocol;     /* the version that its header names */
};

void upgrade_client_write(struct evbuffer *out, const struct upgrade_request *request);
/* Takes the answer's head out of `in`, and leaves what follows it. Gives 1, or 0 if the head is not whole
 * yet, or -1 if it is longer than the limit. */
int upgrade_client_read(struct evbuffer *in, struct upgrade_answer *answer);
