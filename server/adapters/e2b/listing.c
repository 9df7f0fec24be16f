/* Listing sandboxes: E2B's filters and paging as those of scopes. */
#include "server/adapters/e2b/adapter.h"

#include <string.h>

/* The SDKs encode each side of a pair twice, inside the parameter's own encoding. */
static json_t *decode_twice(const char *text, size_t size)
{
    json_auto_t *once = route_decode(text, size);
    json_auto_t *twice = route_decode(json_string_value(once), json_string_length(once));
    return json_from_bytes(json_string_value(twice), json_string_length(twice));
}

static json_t *metadata_filter(const char *pairs)
{
    json_auto_t *wanted = json_object();
    for (size_t size; *(pairs += strspn(pairs, "&")); pairs += size) {
        size = strcspn(pairs, "&");
        size_t name_size = strcspn(pairs, "=&"), value_at = name_size + (name_size < size);
        json_auto_t *name = decode_twice(pairs, name_size);
        json_object_set_new(wanted, json_string_value(name), decode_twice(pairs + value_at, size - value_at));
    }
    AUTO_FREE char *text = json_print(wanted);
    return json_string(text);
}

static void on_listed(struct call *call, const struct error *err, json_t *page)
{
    if (!e2b_failed(call, err))
        e2b_reply_page(call, page, e2b_describe);
}

static void list(struct call *call, const struct error *err, json_t *templates)
{
    const char *kind = e2b_template_kind(call, err, templates);
    if (!kind)
        return;
    json_auto_t *query = e2b_query(call);
    e2b_shorten_template(query, "template");
    bool running = strstr(json_str(query, "state"), "running"),
         paused = strstr(json_str(query, "state"), "paused");
    if (json_get(query, "state") && !running && !paused) {
        call_refuse(call, "invalid_request", "\"state\" must be running, paused, or both.");
        return;
    }
    e2b_sub(call, "scope_list",
            json_pack("{s:s,s:o*,s:o,s:s,s:O*,s:O*,s:O*,s:O*}", "thread_prefix", E2B_THREAD_PREFIX, "paused",
                      running == paused ? NULL : json_boolean(paused), "metadata",
                      metadata_filter(json_str(query, "metadata")), "order",
                      json_is(query, "order", "asc") ? "oldest" : "newest", "limit", json_get(query, "limit"),
                      "after", json_get(query, "nextToken"), "created_since", json_get(query, "startedAfter"),
                      kind, json_get(query, "template")),
            NULL, on_listed);
}

void e2b_list(struct call *call)
{
    json_auto_t *query = e2b_query(call);
    e2b_shorten_template(query, "template");
    e2b_find_template(call, json_get(query, "template"), list);
}
