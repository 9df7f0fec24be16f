/* TAP for unit tests. Each check takes a printf-style name and returns whether it held; main ends with
 * `return tap_done();`. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define ok(condition, ...) tap_report(__FILE__, __LINE__, (condition), __VA_ARGS__)
#define is_int(got, expected, ...) ok(tap_same_int((long long)(got), (long long)(expected)), __VA_ARGS__)
/* Either string may be NULL. */
#define is_str(got, expected, ...) ok(tap_same_str((got), (expected)), __VA_ARGS__)

static int tap_count, tap_failures;

__attribute__((format(printf, 4, 5))) static inline bool tap_report(const char *file, int line, bool held,
                                                                    const char *format, ...)
{
    char name[200];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    /* A name often quotes the input, where a newline or a '#' would mean something to TAP. */
    for (char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '#')
            *at = '?';
    printf("%sok %d - %s\n", held ? "" : "not ", ++tap_count, name);
    fflush(stdout);
    if (!held)
        fprintf(stderr, "# failed at %s:%d: %s\n", file, line, name);
    tap_failures += !held;
    return held;
}

static inline bool tap_same_int(long long got, long long expected)
{
    if (got != expected)
        fprintf(stderr, "# got %lld, expected %lld\n", got, expected);
    return got == expected;
}

static inline bool tap_same_str(const char *got, const char *expected)
{
    bool same = got && expected ? !strcmp(got, expected) : got == expected;
    if (!same)
        fprintf(stderr, "# got \"%s\", expected \"%s\"\n", got ? got : "NULL", expected ? expected : "NULL");
    return same;
}

/* A number below `bound`, from the same sequence in every run: for property tests. */
static inline uint32_t tap_random(uint32_t bound)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32) % bound;
}

static inline int tap_done(void)
{
    printf("1..%d\n", tap_count);
    return tap_failures || !tap_count;
}
