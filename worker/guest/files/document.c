#include "worker/guest/files/document.h"

#include "worker/guest/files/text.h"

#include "paddock/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistr.h>

static size_t end_of_line(const struct span *file, size_t at)
{
    const char *newline = memchr(file->bytes + at, '\n', file->size - at);
    return newline ? (size_t)(newline + 1 - file->bytes) : file->size;
}

static bool has_utf8_line(const struct span *file)
{
    for (size_t at = 0, end; at < file->size; at = end) {
        end = end_of_line(file, at);
        if (text_is_utf8(file->bytes + at, end - at) &&
            u8_mbsnlen((const uint8_t *)file->bytes + at, end - at) < end - at)
            return true;
    }
    return false;
}

/* Reads the character at `*at` and moves past it. Returns its size in UTF-8. */
static size_t take_character(const struct span *file, const struct encoding *encoding, size_t *at, char *utf8)
{
    ucs4_t character;
    *at += encoding_read(encoding, file->bytes + *at, file->size - *at, &character, &(bool){false});
    return u8_uctomb((uint8_t *)utf8, character, ENCODING_CHARACTER_MAX);
}

static char *decode_marked(const struct document *document, size_t *size)
{
    /* A stray byte grows most: into the three of U+FFFD. */
    char *text = must(malloc(document->file.size * 3));
    *size = 0;
    for (size_t at = document->file_at; at < document->file.size;)
        *size += take_character(&document->file, document->encoding, &at, text + *size);
    return text;
}

bool document_open(struct document *document, struct span file)
{
    const struct encoding *encoding = encoding_detect(file.bytes, file.size);
    if (!encoding)
        return false;
    struct span text = {file.bytes + encoding->mark_size, file.size - encoding->mark_size};
    *document = (struct document){.file = file, .encoding = encoding, .file_at = encoding->mark_size};
    bool is_utf8 = encoding->unit == 1 && text_is_utf8(text.bytes, text.size);
    if (!is_utf8 && encoding->mark_size) {
        text.bytes = document->decoded = decode_marked(document, &text.size);
    } else if (!is_utf8) {
        text.bytes = document->decoded = text_to_utf8(file.bytes, &text.size);
        document->mixed = has_utf8_line(&file);
        document->encoding = document->mixed ? encoding : &encoding_latin1;
    }
    document->text = text;
    document->line_encoding = document->encoding;
    return true;
}

void document_clear(struct document *document)
{
    free(TAKE(document->decoded));
}

const struct encoding *document_encoding_before(const struct document *document)
{
    return document->line_encoding;
}

const struct encoding *document_encoding_after(struct document *document)
{
    size_t at = document->file_at;
    if (document->mixed && at == document->line_end) {
        document->line_end = end_of_line(&document->file, at);
        document->line_encoding = text_is_utf8(document->file.bytes + at, document->line_end - at)
                                      ? &encoding_unmarked
                                      : &encoding_latin1;
    }
    return document->line_encoding;
}

size_t document_locate(struct document *document, size_t offset)
{
    char utf8[ENCODING_CHARACTER_MAX];
    if (!document->decoded)
        return document->encoding->mark_size + offset;
    while (document->text_at < offset)
        document->text_at +=
            take_character(&document->file, document_encoding_after(document), &document->file_at, utf8);
    return document->file_at;
}
