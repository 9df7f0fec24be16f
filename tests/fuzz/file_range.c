/* The Range header: what is accepted is a range that runs forwards. */
/* Links: server/call/range.c */
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "server/call/range.h"

#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *header = must(strndup((const char *)data, size));
    json_auto_t *range = range_parse(header);
    if (json_int(range, "first") < 0 || json_int(range, "suffix") < 0 ||
        (json_get(range, "last") && json_int(range, "last") < json_int(range, "first")))
        abort();
    return 0;
}
