/* A scope as an E2B sandbox: its id and its record. */
#include "server/adapters/e2b/adapter.h"

#include "server/api/shares/share_url.h"

#include <math.h>
#include <string.h>

/* The SDKs choose their features by this. This version has metadata on files and entries in watch events. */
#define ENVD_VERSION "0.6.4"
#define NEVER "9999-01-01T00:00:00.000Z"
#define ID_DIGITS 32
/* `getHost` makes no request that could be refused, so the error message has to be in the name itself. */
#define NO_DOMAIN "paddock-server-needs-a-preview-domain.invalid"

json_t *e2b_sandbox_id(const char *scope_id)
{
    char digits[ID_SIZE];
    size_t size = 0;
    for (; *scope_id && size < sizeof digits; scope_id++)
        if (*scope_id != '-')
            digits[size++] = *scope_id;
    return json_stringn(digits, size);
}

json_t *e2b_scope_id(const char *id)
{
    if (strlen(id) != ID_DIGITS)
        return json_string_nocheck(strcasestr(id, "shared") ? "" : id);
    AUTO_FREE char *text = xprintf("%.8s-%.4s-%.4s-%.4s-%s", id, id + 8, id + 12, id + 16, id + 20);
    return json_string_nocheck(text);
}

static json_t *domain_of(const struct call *call)
{
    AUTO_FREE char *domain = share_url_domain(call->http);
    return json_string(domain ? domain : NO_DOMAIN);
}

static json_t *only_strings(json_t *object)
{
    json_t *strings = json_object(), *value;
    const char *name;
    json_object_foreach (object, name, value)
        if (json_is_string(value))
            json_object_set(strings, name, value);
    return strings;
}

json_t *e2b_describe(const struct call *call, const json_t *scope)
{
    const json_t *limits = json_get(scope, "limits");
    const json_t *origin = json_get(scope, json_get(scope, "template") ? "template" : "image");
    const char *name = json_str(origin, "name"), *end = json_text(scope, "expires_at");
    return json_pack("{s:o,s:s,s:s,s:s,s:s,s:o,s:s,s:s,s:s,s:i,s:I,s:I,s:o,s:b,s:{s:s,s:b},s:n,s:n}",
                     "sandboxID", e2b_sandbox_id(json_str(scope, "id")), "templateID", name, "alias", name,
                     "clientID", "paddock", "envdVersion", ENVD_VERSION, "domain", domain_of(call), "state",
                     json_flag(scope, "paused") ? "paused" : "running", "startedAt",
                     json_str(scope, "created_at"), "endAt", end ? end : NEVER, "cpuCount",
                     (int)ceil(json_number_value(json_get(limits, "cpus"))), "memoryMB",
                     json_int(limits, "memory_mb"), "diskSizeMB", json_int(limits, "disk_mb"), "metadata",
                     only_strings(json_get(scope, "metadata")), "allowInternetAccess",
                     !json_is(json_get(scope, "network"), "mode", "none"), "lifecycle", "onTimeout",
                     json_is(scope, "on_expiry", "delete") ? "kill" : "pause", "autoResume",
                     json_flag(scope, "auto_resume"), "pausedRetentionSeconds", "expiresAt");
}
