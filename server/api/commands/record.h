/* What the server needs to know of a command's record and its events, as the database gives them. */
#pragma once

#include "server/database/result.h"

/* Borrowed from what was parsed. */
struct record {
    const char *id;
    bool running;
};

/* An answer of op.command_events. The events' data follow one another in the result's. */
struct record_page {
    json_t *events;
    json_int_t reached; /* the last event that was looked at */
    bool done;          /* none comes after it so far */
};

struct record_event {
    json_int_t number;
    const char *kind; /* "capped" for the empty one that marks where the output passed its cap */
    const unsigned char *data;
    size_t size;
};

MUST_CHECK int record_parse(const json_t *value, struct record *record, struct error *err);
MUST_CHECK int record_parse_page(const struct result *result, struct record_page *page, struct error *err);
/* One of a page's events, whose data start at `*offset` in the result's. Moves the offset past them. */
MUST_CHECK int record_parse_event(const json_t *value, const struct result *result, size_t *offset,
                                  struct record_event *event, struct error *err);
