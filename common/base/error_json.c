#include "paddock/base/error_json.h"

#include "paddock/base/json.h"

#include <string.h>

json_t *error_to_json(const struct error *err)
{
    return json_pack("{s:{s:o,s:o}}", "error", "code", json_from_bytes(err->code, strlen(err->code)),
                     "detail", json_from_bytes(err->detail, strlen(err->detail)));
}

int error_from_json(const json_t *message, struct error *err)
{
    const json_t *error = json_get(message, "error");
    if (!error)
        return 0;
    const char *code = json_str(error, "code");
    return fail(err, error_status(code) == 500 ? "internal" : code, "%s", json_str(error, "detail"));
}
