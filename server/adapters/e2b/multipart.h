/* Reads multipart/form-data as it arrives, holding back no more than a delimiter or one part's headers. */
#pragma once

#include "paddock/base/error.h"

#include <event2/buffer.h>
#include <stdbool.h>

#define MULTIPART_BOUNDARY_MAX 200
#define MULTIPART_HEAD_MAX 16384

enum multipart_step {
    MULTIPART_BAD = -1,
    MULTIPART_MORE,     /* all that can be has been taken from the input */
    MULTIPART_PART,     /* a part begins; see `is_file` and `filename` */
    MULTIPART_PART_END, /* its last bytes have been given */
    MULTIPART_END,
};

struct multipart {
    char delimiter[MULTIPART_BOUNDARY_MAX + 5];
    enum { MULTIPART_AT_START, MULTIPART_AT_DELIMITER, MULTIPART_IN_BODY, MULTIPART_PAST_END } place;
    bool is_file; /* the part's name is "file" */
    char filename[MULTIPART_HEAD_MAX];
};

MUST_CHECK int multipart_begin(struct multipart *parser, const char *content_type, struct error *err);
/* Drains `in` up to the next step. A part's bytes go to `out`. */
enum multipart_step multipart_next(struct multipart *parser, struct evbuffer *in, struct evbuffer *out,
                                   struct error *err);
