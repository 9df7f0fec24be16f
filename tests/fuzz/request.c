/* A request's body, through the validator and the masking of command text. */
/* Links: server/call/validate.c server/call/shorthand.c server/api/commands/display.c */
#include "paddock/base/json.h"
#include "server/api/commands/display.h"
#include "server/call/validate.h"

#include <stdint.h>
#include <string.h>

static const char schema_text[] =
    "{\"type\": \"object\", \"required\": [\"a\"], \"properties\": {"
    "\"a\": {\"type\": \"string\", \"maxLength\": 99, \"x-trim\": true, \"x-lower\": true},"
    "\"b\": {\"type\": \"array\", \"maxItems\": 9, \"x-sets\": true, \"items\": {\"type\": \"string\", "
    "\"format\": "
    "\"host-rule\"}},"
    "\"r\": {\"format\": \"request-rule\", \"properties\": {\"path\": {\"format\": \"path-rule\"}}},"
    "\"c\": {\"type\": [\"integer\", \"null\"], \"minimum\": 0, \"default\": 1},"
    "\"d\": {\"type\": \"string\", \"format\": \"sandbox-path\"}, \"e\": {\"format\": \"date-time\"},"
    "\"f\": {\"enum\": [\"x\"]}, \"g\": {\"propertyNames\": {\"pattern\": \"^[a-z]+$\"}}, \"h\": "
    "{\"format\": \"uuid\"}}}";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static json_t *schema;
    struct error err;
    if (!schema)
        schema = json_loads(schema_text, 0, NULL);
    json_auto_t *text = json_from_bytes(data, size);
    json_decref(display_command(text, NULL));
    json_auto_t *body = json_loadb((const char *)data, size, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    if (!body || validate(schema, &body, "", &err))
        return 0;
    /* What passes is in normal form: it passes again, unchanged. */
    json_auto_t *again = json_deep_copy(body);
    if (validate(schema, &again, "", &err) || !json_equal(body, again))
        abort();
    return 0;
}
