/* Reads server-sent events whose data is JSON. */
#pragma once

#include "paddock/base/error.h"

#include <event2/buffer.h>

/* Set `on_event` and `arg`, and zero the rest. */
struct sse {
    int (*on_event)(void *arg, const char *name, json_t *data, struct error *err);
    void *arg;
    char last_id[65]; /* of the last whole event: where to resume */
    char id[65], name[32];
    struct evbuffer *in, *data;
};

MUST_CHECK int sse_feed(struct sse *sse, const void *bytes, size_t size, struct error *err);
/* Drops any half-read event, and frees the buffers. `last_id` stays. */
void sse_reset(struct sse *sse);
