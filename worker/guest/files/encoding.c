#include "worker/guest/files/encoding.h"

#include "paddock/base/memory.h"

#include <string.h>
#include <sys/param.h>
#include <unistr.h>

#define REPLACEMENT 0xfffd

const struct encoding encoding_unmarked = {"utf-8", "", 0, 1, false};
const struct encoding encoding_latin1 = {"latin-1", "", 0, 1, false};

/* The mark of UTF-32LE starts with that of UTF-16LE, so it comes first. */
static const struct encoding marked[] = {
    {"utf-8", "\xef\xbb\xbf", 3, 1, false},   {"utf-32le", "\xff\xfe\0\0", 4, 4, false},
    {"utf-32be", "\0\0\xfe\xff", 4, 4, true}, {"utf-16le", "\xff\xfe", 2, 2, false},
    {"utf-16be", "\xfe\xff", 2, 2, true},
};

static uint32_t read_unit(const struct encoding *encoding, const char *bytes)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding->unit; i++)
        unit = unit << 8 | (uint8_t)bytes[encoding->big_endian ? i : encoding->unit - 1 - i];
    return unit;
}

static void write_unit(const struct encoding *encoding, uint32_t unit, FILE *out)
{
    for (size_t i = 0; i < encoding->unit; i++)
        putc_unlocked((uint8_t)(unit >> 8 * (encoding->big_endian ? encoding->unit - 1 - i : i)), out);
}

const struct encoding *encoding_detect(const char *start, size_t size)
{
    const struct encoding *encoding = &encoding_unmarked;
    for (size_t i = 0; i < COUNT(marked) && !encoding->mark_size; i++)
        if (size >= marked[i].mark_size && !memcmp(start, marked[i].mark, marked[i].mark_size))
            encoding = &marked[i];
    size = MIN(size, ENCODING_SNIFF_SIZE);
    if (encoding->unit == 1)
        return memchr(start, '\0', size) ? NULL : encoding;
    for (size_t at = 0; at + encoding->unit <= size; at += encoding->unit)
        if (!read_unit(encoding, start + at))
            return NULL;
    return encoding;
}

/* The number of units in the first character; negative if they make none. */
static int read_units(const struct encoding *encoding, const char *bytes, size_t size, ucs4_t *character)
{
    if (size < encoding->unit)
        return -1;
    if (encoding == &encoding_latin1) {
        *character = (uint8_t)*bytes;
        return 1;
    }
    if (encoding->unit == 1)
        return u8_mbtoucr(character, (const uint8_t *)bytes, size);
    if (encoding->unit == 4)
        return u32_mbtoucr(character, &(uint32_t){read_unit(encoding, bytes)}, 1);
    uint16_t pair[] = {read_unit(encoding, bytes), size < 4 ? 0 : read_unit(encoding, bytes + 2)};
    return u16_mbtoucr(character, pair, COUNT(pair));
}

size_t encoding_read(const struct encoding *encoding, const char *bytes, size_t size, ucs4_t *character,
                     bool *malformed)
{
    int units = read_units(encoding, bytes, size, character);
    if (units > 0)
        return units * encoding->unit;
    *character = REPLACEMENT;
    *malformed = true;
    return MIN(size, encoding->unit);
}

bool encoding_write(const struct encoding *encoding, const char *text, size_t size, FILE *out)
{
    if (encoding->unit == 1 && encoding != &encoding_latin1) {
        fwrite(text, 1, size, out);
        return true;
    }
    for (size_t at = 0; at < size;) {
        ucs4_t character;
        uint16_t pair[2];
        at += u8_mbtouc(&character, (const uint8_t *)text + at, size - at);
        if (encoding == &encoding_latin1 && character > UINT8_MAX)
            return false;
        if (encoding->unit != 2)
            write_unit(encoding, character, out);
        else
            for (int i = 0, count = u16_uctomb(pair, character, COUNT(pair)); i < count; i++)
                write_unit(encoding, pair[i], out);
    }
    return true;
}
