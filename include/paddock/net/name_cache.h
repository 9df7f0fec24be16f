/* The addresses that names had a moment ago. Times are monotonic seconds. */
#pragma once

#include "paddock/net/address.h"

#define NAME_CACHE_NAMES 1024
#define NAME_CACHE_ADDRESSES 64
#define NAME_CACHE_SECONDS 60

/* Keeps all of a name's addresses for `seconds`, or NAME_CACHE_SECONDS if that is less. A name with no
 * address, or too many, is not kept. A full cache drops the name that was used longest ago. */
void name_cache_put(const char *name, const struct address *addresses, size_t count, int seconds, double now);
/* A copy, to be freed; or NULL. */
struct address *name_cache_get(const char *name, size_t *count, double now);
void name_cache_clear(void);
