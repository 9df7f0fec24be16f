#include "paddock/base/error.h"

#include "paddock/base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

static const struct {
    const char *code;
    int status;
} statuses[] = {
    {"invalid_request", 400},
    {"invalid_path", 400},
    {"invalid_pattern", 400},
    {"image_not_pinned", 400},
    {"unauthenticated", 401},
    {"forbidden", 403},
    {"stale_owner", 403},
    {"scope_required", 403},
    {"permission_denied", 403},
    {"not_found", 404},
    {"file_not_found", 404},
    {"method_not_allowed", 405},
    {"conflict", 409},
    {"lock_held", 409},
    {"scope_paused", 409},
    {"already_decided", 409},
    {"approval_stale", 409},
    {"merge_conflict", 409},
    {"snapshot_refused", 409},
    {"is_directory", 409},
    {"not_a_directory", 409},
    {"string_not_found", 409},
    {"multiple_occurrences", 409},
    {"binary_file", 409},
    {"outcome_unknown", 409},
    {"scope_deleted", 410},
    {"revision_mismatch", 412},
    {"too_large", 413},
    {"range_not_satisfiable", 416},
    {"cutover_in_progress", 423},
    {"quota_exceeded", 429},
    {"rate_limited", 429},
    {"port_closed", 502},
    {"bad_gateway", 502},
    {"database_unavailable", 503},
    {"database_timeout", 503},
    {"worker_unavailable", 503},
    {"no_capacity", 503},
    {"store_unavailable", 503},
    {"disk_full", 507},
};

int fail(struct error *err, const char *code, const char *format, ...)
{
    struct error made;
    va_list args;
    va_start(args, format);
    vsnprintf(made.detail, sizeof made.detail, format, args);
    va_end(args);
    snprintf(made.code, sizeof made.code, "%s", code);
    *err = made;
    return -1;
}

int fail_errno(struct error *err, const char *format, ...)
{
    int number = errno;
    char what[sizeof err->detail - 100];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    fail(err, number == ENOSPC ? "disk_full" : "internal", "%s: %s", what, strerror(number));
    errno = number;
    return -1;
}

int error_status(const char *code)
{
    for (size_t i = 0; i < COUNT(statuses); i++)
        if (!strcmp(statuses[i].code, code))
            return statuses[i].status;
    return 500;
}
