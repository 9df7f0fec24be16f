#include "paddock/json.h"

#include "paddock/memory.h"

#include <sodium/utils.h>
#include <string.h>
#include <unistr.h>

json_t *json_get(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

const char *json_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

const char *json_str(const json_t *object, const char *key)
{
    const char *text = json_text(object, key);
    return text ? text : "";
}

json_int_t json_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool json_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

bool json_is(const json_t *object, const char *key, const char *text)
{
    const char *value = json_text(object, key);
    return value && !strcmp(value, text);
}

json_t *json_take(json_t *object, const char *key)
{
    json_t *value = json_incref(json_get(object, key));
    json_object_del(object, key);
    return value;
}

bool json_lists(const json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *item = json_string_value(json_array_get(array, i));
        if (item && !strcmp(item, text))
            return true;
    }
    return false;
}

json_t *json_from_bytes(const void *bytes, size_t size)
{
    const uint8_t *in = bytes;
    if (!size || !u8_check(in, size))
        return json_stringn_nocheck(size ? bytes : "", size);
    AUTO_FREE uint8_t *out = xcalloc(size * 3);
    size_t used = 0;
    for (size_t at = 0; at < size;) {
        ucs4_t character;
        at += u8_mbtouc(&character, in + at, size - at);
        used += u8_uctomb(out + used, character, 4);
    }
    return json_stringn_nocheck((char *)out, used);
}

json_t *json_base64(const void *bytes, size_t size)
{
    size_t room = sodium_base64_ENCODED_LEN(size, sodium_base64_VARIANT_ORIGINAL);
    AUTO_FREE char *text = xcalloc(room);
    sodium_bin2base64(text, room, bytes, size, sodium_base64_VARIANT_ORIGINAL);
    return json_stringn_nocheck(text, room - 1);
}

void *json_unbase64(const json_t *string, size_t *size)
{
    size_t length = json_string_length(string);
    AUTO_FREE unsigned char *bytes = xcalloc(length + 1);
    if (!json_is_string(string) || sodium_base642bin(bytes, length, json_string_value(string), length,
                                                     " \r\n", size, NULL, sodium_base64_VARIANT_ORIGINAL))
        return NULL;
    return TAKE(bytes);
}

char *json_print(const json_t *value)
{
    return must(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));
}
