#include "worker/guest/files/text.h"

#include "paddock/base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

/* Inner loops of this fixed length are ones that the compiler turns into vector instructions. */
#define STRIDE 64

static bool stride_is_ascii(const uint8_t *bytes)
{
    uint8_t bits = 0;
    for (int i = 0; i < STRIDE; i++)
        bits |= bytes[i];
    return bits < 0x80;
}

bool text_is_utf8(const char *text, size_t size)
{
    const uint8_t *bytes = (const uint8_t *)text;
    size_t at = 0;
    while (size - at > STRIDE) {
        bool ascii = stride_is_ascii(bytes + at);
        size_t end = ascii ? at + STRIDE : text_boundary(text, at + STRIDE);
        if (!ascii && u8_check(bytes + at, end - at))
            return false;
        at = end;
    }
    return !u8_check(bytes + at, size - at);
}

size_t text_count_newlines(const char *text, size_t size)
{
    size_t count = 0, at = 0;
    for (; size - at >= STRIDE; at += STRIDE) {
        uint8_t some = 0;
        for (int i = 0; i < STRIDE; i++)
            some += text[at + i] == '\n';
        count += some;
    }
    for (; at < size; at++)
        count += text[at] == '\n';
    return count;
}

size_t text_boundary(const char *text, size_t at)
{
    for (int back = 0; back < 3 && at && (text[at] & 0xc0) == 0x80; back++)
        at--;
    return at;
}

char *text_to_utf8(const char *text, size_t *size)
{
    uint8_t *out = must(malloc(*size * 2 + 1));
    size_t used = 0;
    for (const char *line = text, *end = text + *size; line < end;) {
        const char *newline = memchr(line, '\n', end - line), *next = newline ? newline + 1 : end;
        if (text_is_utf8(line, next - line)) {
            memcpy(out + used, line, next - line);
            used += next - line;
        } else {
            for (; line < next; line++)
                used += u8_uctomb(out + used, (uint8_t)*line, 2);
        }
        line = next;
    }
    *size = used;
    return (char *)out;
}

size_t text_to_lf(char *text, size_t size)
{
    size_t used = 0;
    for (size_t at = 0; at < size; at++)
        if (text[at] != '\r' || at + 1 == size || text[at + 1] != '\n')
            text[used++] = text[at];
    return used;
}
