/* A cell's stream of results, which a sandbox wrote. Whatever it holds, the record keeps its shape. */
/* Links: server/api/commands/results.c server/base/large_json.c */
/* Links: server/base/offload.c server/base/fair_queue.c */
#include "paddock/base/json.h"
#include "server/api/commands/results.h"

#include <assert.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *record = results_for_record((const char *)data, size);
    json_t *results = json_get(record, "results"), *exception = json_get(record, "exception"), *result;
    size_t i;
    assert(json_object_size(record) == 3 && json_is_array(results));
    json_array_foreach (results, i, result)
        assert(json_object_size(result) && json_depth(result) <= GUEST_RESULT_DEPTH_MAX + 1);
    assert(!json_get(record, "main_result") || json_array_get(results, json_int(record, "main_result")));
    assert(!exception || (json_object_size(exception) == 3 && json_text(exception, "name") &&
                          json_text(exception, "value") && json_text(exception, "traceback")));
    return 0;
}
