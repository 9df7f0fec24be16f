/* Short forms for reading and building jansson values. */
#pragma once

#include "paddock/base/error.h"

#include <jansson.h>
#include <stdbool.h>

/* For what crosses a boundary: json_unpack, so a missing or mistyped member is an error. `what` names the
 * value in its message, as in "the sandbox's description". The results are borrowed. */
MUST_CHECK int json_parse(const json_t *value, const char *what, struct error *err, const char *format, ...);

/* Members of an object. A missing or mistyped one gives NULL, "", 0 or false; so does a NULL object. */
json_t *json_get(const json_t *object, const char *key); /* JSON null counts as missing */
const char *json_text(const json_t *object, const char *key);
const char *json_str(const json_t *object, const char *key) __attribute__((returns_nonnull));
json_int_t json_int(const json_t *object, const char *key);
bool json_flag(const json_t *object, const char *key);
bool json_is(const json_t *object, const char *key, const char *text);

/* Removes a member and gives the caller its reference, or NULL. */
json_t *json_take(json_t *object, const char *key);
/* Whether an array holds this string. */
bool json_lists(const json_t *array, const char *text);

/* A string from any bytes: what is not UTF-8 becomes U+FFFD. */
json_t *json_from_bytes(const void *bytes, size_t size);
json_t *json_base64(const void *bytes, size_t size);
/* The bytes of a base64 string, to be freed, with a NUL after them; NULL if it is not base64. */
void *json_unbase64(const json_t *string, size_t *size);

/* A quick measure of a value's size: the bytes of its strings and keys, and 32 for each value in it. */
size_t json_weight(const json_t *value);
/* How many lists and objects lie around its innermost value, or are that value. */
size_t json_depth(const json_t *value);
/* Compact text, to be freed. */
char *json_print(const json_t *value) __attribute__((returns_nonnull));
