/* A file's bytes: the fast checks agree with plain ones, and any bytes become UTF-8 with the same lines. */
/* Links: worker/guest/files/text.c */
#include "paddock/base/memory.h"
#include "worker/guest/files/text.h"

#include <stdlib.h>
#include <unistr.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    size_t newlines = 0, converted_size = size;
    for (size_t i = 0; i < size; i++)
        newlines += data[i] == '\n';
    if (text_is_utf8(text, size) != !u8_check(data, size))
        abort();
    AUTO_FREE char *converted = text_to_utf8(text, &converted_size);
    converted_size = text_to_lf(converted, converted_size);
    if (u8_check((uint8_t *)converted, converted_size))
        abort();
    text_to_latin1(converted, &converted_size);
    if (text_count_newlines(converted, converted_size) != newlines)
        abort();
    return 0;
}
