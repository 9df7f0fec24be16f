/* Lists of `NAME=VALUE` or `NAME VALUE`, as cookies, queries and content policies have them. */
#pragma once

#include <stdbool.h>

/* A copy, to be freed, without the items of these names, which end with NULL. Case does not matter. */
char *header_list_without(const char *list, char separator, const char *const *names);
/* Whether any item of this name has this value. It is compared in constant time. */
bool header_list_has(const char *list, char separator, const char *name, const char *value);
/* A request's target, to be freed, without this query parameter. */
char *header_list_target_without(const char *target, const char *name);
