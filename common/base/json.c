#include "paddock/base/json.h"

#include "paddock/base/memory.h"

#include <ctype.h>
#include <float.h>
#include <sodium/utils.h>
#include <stdio.h>
#include <string.h>
#include <unistr.h>

#define REAL_SIZE 32

int json_parse(const json_t *value, const char *what, struct error *err, const char *format, ...)
{
    json_error_t fault;
    va_list arguments;
    va_start(arguments, format);
    int failed = json_vunpack_ex((json_t *)value, &fault, 0, format, arguments);
    va_end(arguments);
    return failed ? fail(err, "internal", "%s is malformed: %s", what, fault.text) : 0;
}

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

/* jansson writes every real with one precision, so either 0.1 becomes 0.10000000000000001 or a time loses its
 * microseconds. This gives the fewest digits that are still the same number, or 0 to leave it as it is. */
static size_t shorten_real(const char *number, size_t size, char shorter[REAL_SIZE])
{
    if (!memchr(number, '.', size))
        return 0;
    double real = strtod(number, NULL);
    for (int digits = DBL_DIG; digits < DBL_DECIMAL_DIG; digits++) {
        size_t length = snprintf(shorter, REAL_SIZE, "%.*g", digits, real);
        if (length < size && strpbrk(shorter, ".e") && strtod(shorter, NULL) == real)
            return length;
    }
    return 0;
}

/* With its quotes. */
static size_t string_size(const char *string)
{
    size_t at = 1;
    while (string[at += strcspn(string + at, "\\\"")] == '\\')
        at += 2;
    return at + 1;
}

char *json_print(const json_t *value)
{
    char *text = must(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(17)));
    char *out = text, shorter[REAL_SIZE];
    for (const char *in = text; *in;) {
        size_t digits = isdigit((unsigned char)*in) ? strspn(in, "0123456789.e+-") : 0;
        size_t size = *in == '"' ? string_size(in) : digits + !digits;
        size_t length = shorten_real(in, digits, shorter);
        memmove(out, length ? shorter : in, length ? length : size);
        out += length ? length : size;
        in += size;
    }
    *out = '\0';
    return text;
}
