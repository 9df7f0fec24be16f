/* Reads what a guest says. A guest may have been taken over, so nothing gets past here unchecked. */
#pragma once

#include "paddock/base/id.h"
#include "paddock/protocol/frame.h"
#include "paddock/protocol/guest.h"

#include <stdbool.h>

#define MESSAGE_MAX (GUEST_PIECE_MAX + 4 * KIB)

enum message_type { MESSAGE_OUTPUT, MESSAGE_READY, MESSAGE_EXIT, MESSAGE_REPLY };

struct message {
    enum message_type type;
    /* output, a service's ready, and exit */
    char id[ID_SIZE];
    json_int_t seq;
    const char *stream, *state; /* static text */
    int exit_code;
    bool truncated, disk_full;
    struct message_cell {
        bool given, fresh, lost;
        json_int_t execution_count; /* 0 for none */
    } cell;
    /* reply */
    json_int_t call, pid;
    /* A command that never started, or a call that was refused. The detail has no NUL and no control
     * character, but may end inside a UTF-8 sequence. */
    bool failed;
    struct error error;
};

MUST_CHECK int message_parse(const struct frame *frame, struct message *message, struct error *err);
