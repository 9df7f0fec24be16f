/* Parsing and printing JSON that may be large. Small JSON is done at once, before the function returns. The
 * rest is done on a thread, in its lane's turn. */
#pragma once

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <event2/buffer.h>

/* The most that is done on the loop: about a millisecond of work at worst. */
#define LARGE_JSON_PARSE (16 * KIB)
#define LARGE_JSON_PRINT (256 * KIB)

struct large_json_parsed {
    json_t *value;      /* borrowed; NULL if the text was refused */
    struct error error; /* why: `invalid_request`, or `too_large` for too many values */
    size_t size, values;
};

/* Drains `text`. `flags` are jansson's. A value takes up to 80 times the room of its text, so large text is
 * refused unparsed if it has more than `values_max`. */
void large_json_parse(const char *lane, struct evbuffer *text, size_t flags, size_t values_max,
                      void (*done)(void *arg, const struct large_json_parsed *parsed), void *arg);
/* `value` must not be changed until `done` has been called, which takes the text. */
void large_json_print(const char *lane, json_t *value, void (*done)(void *arg, char *text), void *arg);
/* How many values a well-formed text has, counting an empty array or object twice. */
size_t large_json_count(const char *text, size_t size);
