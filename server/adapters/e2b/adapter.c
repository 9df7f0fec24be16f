/* From an E2B request to the input of a native operation. */
#include "server/adapters/e2b/adapter.h"

#include "server/call/call_sub.h"

#include <string.h>

json_t *e2b_params(const struct call *call, json_t *params)
{
    static const char *const names[] = {"scope", "paddock_owner", "paddock_thread", "user"};
    json_t *all = params ? params : json_object();
    for (size_t i = json_get(all, "id") ? 1 : 0; i < COUNT(names); i++)
        json_object_set(all, names[i], json_get(call->params, names[i]));
    json_object_set_new(all, "elevate", json_true()); /* E2B's file calls succeed anywhere */
    return all;
}

void e2b_sub(struct call *call, const char *operation, json_t *params, json_t *body, e2b_step *next)
{
    call_sub(call, operation, e2b_params(call, params), body, NULL, &(struct call_sink){.on_reply = next});
}

bool e2b_asks_for(const json_t *value)
{
    return json_is_true(value) || json_is_number(value) || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

static int add_parameter(void *query, const char *name, const char *value)
{
    if (*value)
        json_object_set_new(query, name, route_decode(value, strlen(value)));
    return 0;
}

json_t *e2b_query(const struct call *call)
{
    json_t *query = json_object();
    http_query(call->http, add_parameter, query);
    return query;
}

/* Native paths may not hold `..`, so each is resolved here by removing the name before it. A `..` that would
 * go above `~` is kept, and the native operation refuses it. */
json_t *e2b_path(const json_t *path)
{
    const char *text = json_is_string(path) ? json_string_value(path) : "";
    if (strlen(text) != json_string_length(path))
        return json_copy((json_t *)path); /* for its NUL to be refused */
    AUTO_FREE char *clean = xcalloc(strlen(text) + 3);
    size_t used = 0;
    if (*text != '/')
        clean[used++] = '~';
    text += text[0] == '~' && (!text[1] || text[1] == '/');
    for (size_t size; *(text += strspn(text, "/")); text += size) {
        size = strcspn(text, "/");
        bool up = size == 2 && !strncmp(text, "..", 2);
        const char *last = memrchr(clean, '/', used);
        if (up && last && strncmp(clean, "~/../", used < 5 ? 4 : 5) != 0) {
            used = last - clean;
            clean[used] = '\0';
        } else if (up ? used > 0 : size != 1 || *text != '.') {
            clean[used++] = '/';
            memcpy(clean + used, text, size);
            used += size;
            clean[used] = '\0';
        }
    }
    return used ? json_stringn_nocheck(clean, used) : json_string("/");
}
