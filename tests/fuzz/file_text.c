/* A file's bytes: the fast checks agree with plain ones, any text becomes UTF-8, a read and an edit see the
 * same text, and each place in that text is found again in the file. */
/* Links: worker/guest/files/text.c worker/guest/files/encoding.c */
/* Links: worker/guest/files/reader.c worker/guest/files/document.c */
#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "worker/guest/files/document.h"
#include "worker/guest/files/reader.h"
#include "worker/guest/files/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unistr.h>

/* Returns whether the file is well formed. */
static bool check_reader(const struct document *document)
{
    AUTO_CLOSE int file = memfd_create("file", MFD_CLOEXEC);
    AUTO_READER struct reader reader = {.file = file};
    AUTO_FREE char *blocks = xcalloc(document->file.size * 3 + ENCODING_SNIFF_SIZE);
    size_t size = 0;
    if (file_write_all(file, document->file.bytes, document->file.size) || lseek(file, 0, SEEK_SET))
        abort();
    while (!reader.ended)
        size += reader_next(&reader, blocks + size, ENCODING_SNIFF_SIZE);
    AUTO_FREE char *text = text_to_utf8(blocks, &size);
    if (size != document->text.size || memcmp(text, document->text.bytes, size) != 0)
        abort();
    return !reader.malformed;
}

/* Writing each character as the place where it stands is encoded gives the file again. */
static void check_round_trip(struct document *document, bool well_formed)
{
    AUTO_FREE char *copy = NULL;
    size_t size;
    FILE *out = must(open_memstream(&copy, &size));
    fwrite(document->encoding->mark, 1, document->encoding->mark_size, out);
    for (size_t at = 0, length; at < document->text.size; at += length) {
        length = u8_mbtouc(&(ucs4_t){0}, (uint8_t *)document->text.bytes + at, document->text.size - at);
        document_locate(document, at);
        if (!encoding_write(document_encoding_after(document), document->text.bytes + at, length, out))
            abort();
    }
    fclose(out);
    if (document_locate(document, document->text.size) != document->file.size ||
        (well_formed && (size != document->file.size || memcmp(copy, document->file.bytes, size) != 0)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = (char *)data;
    size_t newlines = 0, converted_size = size;
    for (size_t i = 0; i < size; i++)
        newlines += data[i] == '\n';
    if (text_is_utf8(text, size) != !u8_check(data, size))
        abort();
    AUTO_FREE char *converted = text_to_utf8(text, &converted_size);
    converted_size = text_to_lf(converted, converted_size);
    if (u8_check((uint8_t *)converted, converted_size) ||
        text_count_newlines(converted, converted_size) != newlines)
        abort();
    AUTO_DOCUMENT struct document document = {0};
    if (document_open(&document, (struct span){text, size}))
        check_round_trip(&document, check_reader(&document));
    return 0;
}
