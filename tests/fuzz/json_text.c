/* Our printer, base64 and count of values agree with jansson and libsodium. */
/* Links: server/base/large_json.c server/base/offload.c server/base/fair_queue.c */
#include "server/base/large_json.h"

#include <assert.h>
#include <sodium/utils.h>
#include <stdint.h>
#include <string.h>

#define FLAGS (JSON_ALLOW_NUL | JSON_DECODE_ANY | JSON_REJECT_DUPLICATES)

// NOLINTNEXTLINE(misc-no-recursion): jansson's parser bounds the depth
static size_t count(json_t *value)
{
    size_t values = 1, i;
    const char *key;
    json_t *member;
    json_object_foreach (value, key, member)
        values += count(member);
    json_array_foreach (value, i, member)
        values += count(member);
    return values + (values == 1 && (json_is_object(value) || json_is_array(value)));
}

static void check_json(const char *text, size_t size)
{
    json_auto_t *value = json_loadb(text, size, FLAGS, NULL);
    size_t values = large_json_count(text, size);
    if (!value)
        return;
    assert(values == count(value));
    AUTO_FREE char *printed = json_print(value);
    json_auto_t *again = json_loads(printed, FLAGS, NULL);
    assert(json_equal(value, again));
}

static void check_base64(const char *text, size_t size)
{
    json_auto_t *encoded = json_base64(text, size), *string = json_stringn_nocheck(text, size);
    size_t ours_size, theirs_size;
    AUTO_FREE void *back = json_unbase64(encoded, &ours_size);
    assert(back && ours_size == size && !memcmp(back, text, size));

    AUTO_FREE void *ours = json_unbase64(string, &ours_size), *theirs = xcalloc(size);
    bool valid = !sodium_base642bin(theirs, size, text, size, " \r\n", &theirs_size, NULL,
                                    sodium_base64_VARIANT_ORIGINAL);
    for (size_t i = 0; i < size; i++)
        valid &= (signed char)text[i] > 0; /* libsodium skips NUL, and takes some bytes past ASCII for "/" */
    assert(valid == (ours != NULL));
    assert(!valid || (ours_size == theirs_size && !memcmp(ours, theirs, ours_size)));
}

static void check_bytes(const char *bytes, size_t size)
{
    json_auto_t *text = json_from_bytes(bytes, size), *exact = json_stringn(bytes, size);
    json_auto_t *checked = json_stringn(json_string_value(text), json_string_length(text));
    assert(checked && (!exact || json_equal(text, exact)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_json((const char *)data, size);
    check_base64((const char *)data, size);
    check_bytes((const char *)data, size);
    return 0;
}
