/* Reads a file in blocks. One with a byte-order mark comes as UTF-8, without the mark; any other comes as it
 * is. */
#pragma once

#include "paddock/base/error.h"
#include "worker/guest/files/encoding.h"

#include <sys/types.h>

#define AUTO_READER __attribute__((cleanup(reader_clear)))

/* Set `file`, which is borrowed, and zero the rest. */
struct reader {
    int file;
    const struct encoding *encoding; /* known after the first block; NULL for a binary file */
    bool ended;                      /* the last block has been given */
    bool malformed;                  /* U+FFFD was given in place of some bytes */

    bool started, drained;
    char *raw; /* what was read and is not yet decoded lies from `at` to `size` */
    size_t at, size;
};

/* `room` is the same in each call, and at least ENCODING_SNIFF_SIZE. Returns -1 with errno set. */
MUST_CHECK ssize_t reader_next(struct reader *reader, char *block, size_t room);
void reader_clear(struct reader *reader);
