#include "server/workers/worker_address.h"

#include "paddock/base/json.h"

int worker_address_parse(const json_t *value, struct worker_address *address, struct error *err)
{
    struct worker_address parsed = {0};
    json_t *url;
    int up;
    if (json_parse(value, "a worker's address", err, "{s:s,s:o,s:b}", "key_id", &parsed.key_id, "url", &url,
                   "up", &up) ||
        (!json_is_null(url) && json_parse(url, "a worker's URL", err, "s", &parsed.url)))
        return -1;
    parsed.up = up;
    *address = parsed;
    return 0;
}
