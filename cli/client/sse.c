/* The parser of server-sent events. */
#include "cli/client/sse.h"

#include "paddock/base/memory.h"

#include <string.h>

#define EVENT_MAX (32 * MIB) /* a cell's result may have 16 */

static int dispatch(struct sse *sse, struct error *err)
{
    size_t size = evbuffer_get_length(sse->data);
    json_auto_t *data =
        size ? json_loadb((char *)evbuffer_pullup(sse->data, -1), size, JSON_ALLOW_NUL, NULL) : NULL;
    if (size && !data)
        return fail(err, "internal", "the server sent an event that is not JSON");
    int result = data ? sse->on_event(sse->arg, sse->name, data, err) : 0;
    if (*sse->id)
        memcpy(sse->last_id, sse->id, sizeof sse->id);
    evbuffer_drain(sse->data, size);
    sse->id[0] = sse->name[0] = '\0';
    return result;
}

static void take_field(struct sse *sse, char *line)
{
    const char *field = strsep(&line, ":"), *value = line ? line + (*line == ' ') : "";
    if (!strcmp(field, "id"))
        snprintf(sse->id, sizeof sse->id, "%s", value);
    else if (!strcmp(field, "event"))
        snprintf(sse->name, sizeof sse->name, "%s", value);
    else if (!strcmp(field, "data"))
        evbuffer_add_printf(sse->data, "%s\n", value);
}

int sse_feed(struct sse *sse, const void *bytes, size_t size, struct error *err)
{
    if (!sse->in) {
        sse->in = must(evbuffer_new());
        sse->data = must(evbuffer_new());
    }
    evbuffer_add(sse->in, bytes, size);
    if (evbuffer_get_length(sse->in) + evbuffer_get_length(sse->data) > EVENT_MAX)
        return fail(err, "too_large", "the server sent an event of more than 32 MiB");
    for (;;) {
        size_t length;
        AUTO_FREE char *line = evbuffer_readln(sse->in, &length, EVBUFFER_EOL_CRLF);
        if (!line)
            return 0;
        if (length)
            take_field(sse, line);
        else if (dispatch(sse, err))
            return -1;
    }
}

void sse_reset(struct sse *sse)
{
    if (sse->in) {
        evbuffer_free(TAKE(sse->in));
        evbuffer_free(TAKE(sse->data));
    }
    sse->id[0] = sse->name[0] = '\0';
}
