/* How shell text is started. */
#pragma once

#include <jansson.h>

#define SHELL_TEXT_MAX 131071 /* Linux's limit on one argument */

/* For a request's `command`, `shell` and `login`: the members `argv` and `prefer_bash` of a guest's order. */
json_t *shell_describe(const json_t *request);
