#include "server/call/route.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <event2/http.h>
#include <string.h>

static const struct route *routes;

void route_use_table(const struct route *table)
{
    routes = table;
}

const struct route *route_table(void)
{
    return routes;
}

size_t route_index(const struct route *route)
{
    return (route->flags & ROUTE_VARIANT ? route_named(route->operation) : route) - routes;
}

json_t *route_decode(const char *text, size_t size)
{
    AUTO_FREE char *encoded = must(strndup(text, size));
    AUTO_FREE char *bytes = must(evhttp_uridecode(encoded, 0, &size));
    return json_stringn_nocheck(bytes, size);
}

/* `params` is NULL to only test. Trailing slashes make no difference. */
static bool matches(const char *pattern, const char *path, json_t *params)
{
    while (*pattern && *path) {
        if (*pattern == '{') {
            size_t name = strcspn(pattern, "}"), value = strcspn(path, "/");
            if (!value)
                return false;
            if (params)
                json_object_setn_new(params, pattern + 1, name - 1, route_decode(path, value));
            pattern += name + 1;
            path += value;
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return !*pattern && !path[strspn(path, "/")];
}

const struct route *route_match(const char *method, const char *path, json_t *params,
                                char allowed[ROUTE_ALLOWED_SIZE])
{
    size_t used = 0;
    allowed[0] = '\0';
    for (const struct route *route = routes; route->path; route++) {
        if (!matches(route->path, path, NULL))
            continue;
        if (!strcmp(route->method, method))
            return matches(route->path, path, params) ? route : NULL;
        used += snprintf(allowed + used, ROUTE_ALLOWED_SIZE - used, "%s%s%s", used ? ", " : "", route->method,
                         strcmp(route->method, "GET") ? "" : ", HEAD");
    }
    return NULL;
}

const struct route *route_named(const char *operation)
{
    const struct route *route = routes;
    while (strcmp(route->operation, operation) != 0)
        route++;
    return route;
}

json_t *route_describe(const struct route *route, bool acts)
{
    /* What the path is about: "scope" for /v1/scopes/... */
    const char *kind = route->path + strcspn(route->path + 1, "/") + 1;
    kind += *kind == '/';
    size_t length = strcspn(kind, "/");
    return json_pack("{s:s,s:s,s:s?,s:s%,s:b,s:b,s:b,s:b}", "operation", route->operation, "function",
                     route->function ? route->function : route->operation, "action", route->action, "kind",
                     kind, length - (length && kind[length - 1] == 's'), "audit",
                     acts && route->flags & ROUTE_AUDIT, "gated", acts && route->flags & ROUTE_GATED, "owned",
                     route->flags & ROUTE_OWNED, "primary", route->flags & ROUTE_PRIMARY);
}

json_t *route_resource(const struct route *route, const json_t *params)
{
    AUTO_FREE char *path = NULL;
    size_t size;
    FILE *out = must(open_memstream(&path, &size));
    for (const char *rest = route->path; *rest;) {
        size_t length = strcspn(rest, *rest == '{' ? "}" : "{");
        const json_t *value = *rest == '{' ? json_object_getn(params, rest + 1, length - 1) : NULL;
        if (*rest != '{')
            fwrite(rest, 1, length, out);
        else if (json_is_integer(value))
            fprintf(out, "%lld", json_integer_value(value));
        else if (json_is_string(value))
            fputs(json_string_value(value), out);
        rest += length + (*rest == '{');
    }
    fclose(out);
    return json_from_bytes(path, size);
}

void route_print(void)
{
    for (const struct route *route = routes; route->path; route++) {
        json_auto_t *line = route_describe(route, true);
        json_object_update_new(line, json_pack("{s:s,s:s,s:b}", "method", route->method, "path", route->path,
                                               "foreign", route->flags & ROUTE_FOREIGN));
        AUTO_FREE char *text = json_print(line);
        puts(text);
    }
}
