/* How a file spells its characters. A byte-order mark decides it; text.h has the rules for a file with none.
 * A static program cannot load iconv's modules, so this rests on libunistring. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <unitypes.h>

#define ENCODING_SNIFF_SIZE 8192
#define ENCODING_CHARACTER_MAX 4 /* bytes, in any of them */

struct encoding {
    const char *name; /* as the API has it */
    const char *mark;
    size_t mark_size;
    size_t unit; /* 1, 2 or 4 bytes */
    bool big_endian;
};

extern const struct encoding encoding_unmarked, encoding_latin1;

/* That of the mark with which a file starts, or `encoding_unmarked`. NULL if the file is binary, which means
 * that it has a NUL character within its first ENCODING_SNIFF_SIZE bytes. */
const struct encoding *encoding_detect(const char *start, size_t size);

/* Reads the first character of at least one byte, and returns its size. A unit that is no character gives
 * U+FFFD, and sets `malformed`. */
size_t encoding_read(const struct encoding *encoding, const char *bytes, size_t size, ucs4_t *character,
                     bool *malformed);
/* Writes UTF-8 text in this encoding. Returns false at a character that the encoding lacks. */
bool encoding_write(const struct encoding *encoding, const char *text, size_t size, FILE *out);
