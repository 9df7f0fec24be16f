#include "paddock/base/json.h"

#include "paddock/base/memory.h"

#include <endian.h>
#include <float.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistr.h>

#define NUMBER_SIZE 32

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

/* libunistring looks at one byte at a time, so the ASCII at the start is skipped in words. */
static bool is_utf8(const uint8_t *bytes, size_t size)
{
    size_t at = 0;
    for (uint64_t word; at + sizeof word < size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        if (word & UINT64_MAX / UINT8_MAX << 7)
            break;
    }
    return !u8_check(bytes + at, size - at);
}

json_t *json_from_bytes(const void *bytes, size_t size)
{
    const uint8_t *in = bytes;
    if (!size || is_utf8(in, size))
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

/* libsodium's base64 takes the same time for any input, and is too slow for megabytes. What is encoded here
 * is public or sealed. */
static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static inline char *encode_group(char *out, const uint8_t in[3])
{
    uint32_t group = in[0] << 16 | in[1] << 8 | in[2];
    out[0] = alphabet[group >> 18];
    out[1] = alphabet[group >> 12 & 63];
    out[2] = alphabet[group >> 6 & 63];
    out[3] = alphabet[group & 63];
    return out + 4;
}

json_t *json_base64(const void *bytes, size_t size)
{
    const uint8_t *in = bytes;
    AUTO_FREE char *text = must(malloc(size / 3 * 4 + 4));
    char *out = text;
    size_t left = size % 3, whole = size - left;
    for (size_t at = 0; at < whole; at += 3)
        out = encode_group(out, in + at);
    if (left) {
        out = encode_group(out, (uint8_t[3]){in[whole], left == 2 ? in[whole + 1] : 0});
        memset(out - (3 - left), '=', 3 - left);
    }
    return json_stringn_nocheck(text, out - text);
}

void *json_unbase64(const json_t *string, size_t *size)
{
    enum { FOREIGN = 64, PADDING, SPACE };
    uint8_t meanings[UINT8_MAX + 1];
    memset(meanings, FOREIGN, sizeof meanings);
    for (size_t i = 0; alphabet[i]; i++)
        meanings[(uint8_t)alphabet[i]] = (uint8_t)i;
    meanings['='] = PADDING;
    meanings[' '] = meanings['\r'] = meanings['\n'] = SPACE;

    const uint8_t *text = (const uint8_t *)json_string_value(string);
    size_t length = json_string_length(string), used = 0, bits = 0, padding = 0;
    AUTO_FREE uint8_t *bytes = must(malloc(length / 4 * 3 + 3));
    uint32_t group = 0;
    for (size_t at = 0; at < length; at++) {
        uint8_t meaning = meanings[text[at]];
        if (meaning < FOREIGN && !padding) {
            group = group << 6 | meaning;
            if ((bits += 6) >= 8)
                bytes[used++] = (uint8_t)(group >> (bits -= 8));
        } else if (meaning == PADDING) {
            padding++;
        } else if (meaning != SPACE) {
            return NULL;
        }
    }
    /* Each = stands for two bits that are left over, which must be zero. */
    if (!text || bits > 4 || padding != bits / 2 || group & ((1U << bits) - 1))
        return NULL;
    bytes[ *size = used] = '\0';
    return TAKE(bytes);
}

/* JSON is printed here, because jansson's printer makes a function call for each character, and writes 0.1 as
 * 0.10000000000000001. */
struct printer {
    char *text;
    size_t used, room;
};

/* Where the next `size` bytes go. */
static char *make_room(struct printer *printer, size_t size)
{
    if (printer->used + size > printer->room)
        printer->text = must(realloc(printer->text, printer->room = 2 * printer->used + size + KIB));
    return printer->text + printer->used;
}

static void print_word(struct printer *printer, const char *word)
{
    size_t size = strlen(word);
    memcpy(make_room(printer, size + 1), word, size + 1);
    printer->used += size;
}

static char *escape(char *out, uint8_t byte)
{
    static const char letters[] = {
        ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['"'] = '"', ['\\'] = '\\'};
    *out++ = '\\';
    if (letters[byte]) {
        *out++ = letters[byte];
        return out;
    }
    return mempcpy(out, (char[]){'u', '0', '0', (char)('0' + (byte >> 4)), "0123456789ABCDEF"[byte & 15]}, 5);
}

/* How many of these eight bytes come before the first that needs an escape. */
static size_t count_plain(const char *bytes)
{
    const uint64_t ones = UINT64_MAX / UINT8_MAX;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    word = le64toh(word);
    /* Subtracting from each byte sets the high bit of the first that was smaller. */
    uint64_t found = ((word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones)) &
                     ~word & ones << 7;
    return found ? (size_t)__builtin_ctzll(found) / 8 : sizeof word;
}

static void print_string(struct printer *printer, const char *string, size_t size)
{
    print_word(printer, "\"");
    for (size_t at = 0; at < size;) {
        size_t end = MIN(size, at + 4 * KIB);
        char *out = make_room(printer, (end - at) * strlen("\\u0000"));
        while (at < end) {
            size_t plain = 8;
            for (; plain == 8 && at + 8 < end; at += plain, out += plain) {
                memcpy(out, string + at, 8);
                plain = count_plain(string + at);
            }
            uint8_t byte = (uint8_t)string[at++];
            if (byte >= ' ' && byte != '"' && byte != '\\')
                *out++ = (char)byte;
            else
                out = escape(out, byte);
        }
        printer->used = out - printer->text;
    }
    print_word(printer, "\"");
}

/* A real gets the fewest digits that are still the same number, and stays a real. */
static void print_number(struct printer *printer, const json_t *value)
{
    char text[NUMBER_SIZE];
    if (json_is_integer(value))
        snprintf(text, sizeof text, "%lld", json_integer_value(value));
    for (int digits = DBL_DIG; json_is_real(value) && digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, json_real_value(value));
        if (strtod(text, NULL) == json_real_value(value))
            break;
    }
    print_word(printer, text);
    if (json_is_real(value) && !strpbrk(text, ".e"))
        print_word(printer, ".0");
}

// NOLINTBEGIN(misc-no-recursion): jansson's parser bounds the depth
static void print_value(struct printer *printer, const json_t *value)
{
    const char *key;
    size_t key_size, count = 0;
    json_t *member;
    if (json_is_object(value)) {
        print_word(printer, "{");
        json_object_keylen_foreach((json_t *)value, key, key_size, member)
        {
            print_word(printer, count++ ? "," : "");
            print_string(printer, key, key_size);
            print_word(printer, ":");
            print_value(printer, member);
        }
        print_word(printer, "}");
    } else if (json_is_array(value)) {
        print_word(printer, "[");
        json_array_foreach (value, count, member) {
            print_word(printer, count ? "," : "");
            print_value(printer, member);
        }
        print_word(printer, "]");
    } else if (json_is_string(value)) {
        print_string(printer, json_string_value(value), json_string_length(value));
    } else if (json_is_number(value)) {
        print_number(printer, value);
    } else {
        print_word(printer, json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null");
    }
}

size_t json_weight(const json_t *value)
{
    size_t weight = NUMBER_SIZE + json_string_length(value), i;
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        weight += strlen(key) + json_weight(member);
    json_array_foreach (value, i, member)
        weight += json_weight(member);
    return weight;
}

size_t json_depth(const json_t *value)
{
    size_t deepest = 0, i;
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member) {
        size_t depth = json_depth(member);
        deepest = depth > deepest ? depth : deepest;
    }
    json_array_foreach (value, i, member) {
        size_t depth = json_depth(member);
        deepest = depth > deepest ? depth : deepest;
    }
    return deepest + (json_is_object(value) || json_is_array(value));
}
// NOLINTEND(misc-no-recursion)

char *json_print(const json_t *value)
{
    struct printer printer = {0};
    print_value(&printer, must((json_t *)value));
    return printer.text;
}
