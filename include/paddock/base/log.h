/* Structured logs: one JSON object a line, on standard error. */
#pragma once

#include <jansson.h>

void log_open(const char *program);
/* Takes `fields`, which may be NULL. */
void log_fields(const char *level, json_t *fields, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define log_info(...) log_fields("info", NULL, __VA_ARGS__)
#define log_error(...) log_fields("error", NULL, __VA_ARGS__)
