#include "paddock/base/log.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <stdarg.h>
#include <string.h>
#include <time.h>

static const char *name = "paddock";

void log_open(const char *program)
{
    name = program;
}

void log_fields(const char *level, json_t *fields, const char *format, ...)
{
    char message[1024], second[32];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(second, sizeof second, "%FT%T", gmtime_r(&now.tv_sec, &(struct tm){0}));
    json_auto_t *line =
        json_pack("{s:o,s:s,s:s,s:o}", "time", json_sprintf("%s.%03ldZ", second, now.tv_nsec / 1000000),
                  "level", level, "program", name, "message", json_from_bytes(message, strlen(message)));
    if (fields)
        json_object_update_new(line, fields);
    AUTO_FREE char *text = must(json_dumps(line, JSON_COMPACT | JSON_ENSURE_ASCII));
    fprintf(stderr, "%s\n", text);
}
