/* An answer of the database: whatever the parsers take from it is whole, and lies within it. */
/* Links: server/database/result.c server/workers/admission.c server/workers/worker_address.c */
/* Links: server/api/commands/record.c */
#include "paddock/base/json.h"
#include "server/api/commands/record.h"
#include "server/workers/admission.h"

#include <assert.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *answer = json_loadb((const char *)data, size, 0, NULL);
    struct result result;
    struct admission admission;
    struct record record;
    struct record_page page;
    struct record_event event;
    struct error err;
    if (result_parse(answer, &result, &err))
        return 0;
    result.data = data;
    result.size = size;
    if (!admission_parse(result.more, NULL, &admission, &err))
        assert(admission.worker.key_id && admission.stamp &&
               json_is_object(json_get(admission.sandbox, "env")));
    if (!record_parse(result.body, &record, &err))
        assert(record.id && record.running == json_is(result.body, "state", "running"));
    if (record_parse_page(&result, &page, &err))
        return 0;
    for (size_t i = 0, offset = 0;
         !record_parse_event(json_array_get(page.events, i), &result, &offset, &event, &err); i++)
        assert(event.kind && event.data >= data && event.size <= (size_t)(data + size - event.data));
    return 0;
}
