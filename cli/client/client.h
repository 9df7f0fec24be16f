/* The CLI's calls to the public API. They block. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define CLIENT_ETAG_SIZE 129
#define AUTO_CLIENT __attribute__((cleanup(client_close)))

/* Set `url` and `key`, and zero the rest. The strings are borrowed. */
struct client {
    const char *url, *key;
    const char *ca_file;        /* NULL for the system's authorities */
    const char *owner, *thread; /* Paddock-Owner and Paddock-Thread, or NULL */
    const char *lock_operation; /* Paddock-Lock-Operation, or NULL */
    void *connections;          /* kept between calls */
};

void client_close(struct client *client);

/* Sends `body`, which it takes and which may be NULL, and gives the answer: {} if that is empty. On failure
 * `err` holds the server's problem, or the code "unreachable". */
json_t *client_call(struct client *client, const char *method, const char *path, json_t *body,
                    struct error *err);
/* Visits the items of every page of a list; at most `limit` of them, unless that is 0. */
MUST_CHECK int client_each(struct client *client, const char *path, size_t limit,
                           int (*visit)(void *arg, json_t *item, struct error *err), void *arg,
                           struct error *err);
/* The same items as an array. */
json_t *client_list(struct client *client, const char *path, size_t limit, struct error *err);

/* A call with raw bodies. Only `method` and `path` are needed. */
struct client_transfer {
    const char *method, *path;
    const char *headers[3]; /* more of them, as "Name: value" */
    const void *body;       /* sent if not NULL; else what `source` gives, if that is set */
    size_t size;
    /* The count of bytes put in `data`, 0 at the end, or -1. */
    ssize_t (*source)(void *arg, void *data, size_t size, struct error *err);
    /* Gets the body of a 2xx answer. Without it, that is parsed into `answer`, for the caller to free. */
    int (*sink)(void *arg, const void *data, size_t size, struct error *err);
    /* Called ten times a second, and as soon as `*wake`, if set, is a readable descriptor. -1 ends the call.
     */
    int (*tick)(void *arg, struct error *err);
    const int *wake;
    void *arg;
    long quiet_seconds; /* how long nothing may move; 0 means 120 */

    json_t *answer;
    int64_t answer_size; /* known by the first call of `sink`, or -1 */
    long status;
    char etag[CLIENT_ETAG_SIZE];
};
MUST_CHECK int client_transfer(struct client *client, struct client_transfer *transfer, struct error *err);

/* Whether the same call may well succeed in a moment. */
bool client_transient(const struct error *err);

/* For a caller that speaks HTTP itself: a libcurl easy handle for the path, the headers that say who calls,
 * and the error that an answer stands for. A `quiet_seconds` of 0 sets no limit. */
void *client_handle(const struct client *client, const char *path, long quiet_seconds);
struct curl_slist *client_headers(const struct client *client);
int client_problem(long status, const char *body, size_t size, struct error *err);

/* Percent-encoded text that lives until the end of the enclosing block. */
#define CLIENT_ESCAPED_SIZE 12300 /* a path of PATH_MAX bytes fits */
#define ESCAPED(text) client_escape((char[CLIENT_ESCAPED_SIZE]){0}, text)
char *client_escape(char *buffer, const char *text);
