/* Finds where a request's body ends, so that nothing after it reaches the origin. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum body_state {
    BODY_WHOLE,
    BODY_SIZED,
    BODY_CHUNK_SIZE,
    BODY_CHUNK_EXTENSION,
    BODY_CHUNK_DATA,
    BODY_CHUNK_END,
    BODY_TRAILER,
};

struct body {
    enum body_state state;
    uint64_t left; /* of the body, or of the chunk */
    size_t line;   /* bytes so far in this line of framing */
    bool after_cr;
};

struct body body_sized(uint64_t size);
struct body body_chunked(void);
bool body_is_whole(const struct body *body);
/* How many of these next bytes belong to the body, or -1 if its framing is malformed. */
MUST_CHECK ssize_t body_scan(struct body *body, const unsigned char *data, size_t size);
