/* Reads a cell's `result` stream. It has a line of JSON for each result, {data, main}, and perhaps one last
 * {exception}. A sandbox wrote it, so a line of any other shape is left out. */
#pragma once

#include "paddock/protocol/guest.h"

#include <jansson.h>

/* More than this of the stream is never held. */
#define RESULTS_TEXT_MAX (GUEST_RESULT_BYTES_MAX + GUEST_TAIL_SIZE)

/* The whole lines of the text, as an array. */
json_t *results_parse(const char *text, size_t size);
/* What they add to a record: {results, main_result, exception}. */
json_t *results_for_record(const char *text, size_t size);
