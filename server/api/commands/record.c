#include "server/api/commands/record.h"

#include "paddock/base/json.h"

#include <string.h>

int record_parse(const json_t *value, struct record *record, struct error *err)
{
    const char *state;
    if (json_parse(value, "a command's record", err, "{s:s,s:s}", "id", &record->id, "state", &state))
        return -1;
    record->running = !strcmp(state, "running");
    return 0;
}

int record_parse_page(const struct result *result, struct record_page *page, struct error *err)
{
    int done;
    if (json_parse(result->more, "a page of a command's events", err, "{s:[],s:o,s:I,s:b}", "events",
                   "events", &page->events, "reached", &page->reached, "done", &done))
        return -1;
    page->done = done;
    return 0;
}

int record_parse_event(const json_t *value, const struct result *result, size_t *offset,
                       struct record_event *event, struct error *err)
{
    json_int_t size;
    if (json_parse(value, "a command's event", err, "{s:I,s:s,s:I}", "seq", &event->number, "kind",
                   &event->kind, "size", &size))
        return -1;
    if (size < 0 || (size_t)size > result->size - *offset)
        return fail(err, "internal", "a command's event is larger than the data that came with it");
    if (!size)
        event->kind = "capped";
    event->data = result->data + *offset;
    event->size = size;
    *offset += size;
    return 0;
}
