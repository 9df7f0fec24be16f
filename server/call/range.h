/* The Range header. */
#pragma once

#include <jansson.h>

/* {first, last?} or {suffix}. NULL for anything but one range of bytes, which HTTP says to ignore. */
json_t *range_parse(const char *header);
