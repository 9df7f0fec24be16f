/* Reads a page of a file's lines, in bounded memory however large the file or its lines. */
#include "worker/guest/files/operations.h"
#include "worker/guest/files/path.h"
#include "worker/guest/files/reader.h"
#include "worker/guest/files/text.h"
#include "worker/guest/files/wire.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <string.h>

#define BLOCK_SIZE (256 * KIB)
#define PAGE_SIZE_MAX (4 * MIB)
#define LIMIT_DEFAULT 2000

struct page {
    json_int_t first, end; /* the lines wanted; `end` comes down if they do not fit */
    json_int_t line;       /* the one being read */
    bool inside_line, truncated;
    char *text;
    size_t size, line_start;
};

static void keep(struct page *page, const char *part, size_t size)
{
    /* One byte over the limit shows whether the limit splits a character. */
    size_t room = PAGE_SIZE_MAX + 1 - page->size, taken = size < room ? size : room;
    memcpy(page->text + page->size, part, taken);
    page->size += taken;
    if (page->size <= PAGE_SIZE_MAX)
        return;
    page->truncated = page->line == page->first;
    page->size = page->truncated ? text_boundary(page->text, PAGE_SIZE_MAX) : page->line_start;
    page->end = page->line + page->truncated;
}

static void feed(struct page *page, const char *block, size_t size)
{
    const char *end = block + size;
    if (size)
        page->inside_line = end[-1] != '\n';
    while (block < end && page->line < page->end && !page->truncated) {
        const char *newline = memchr(block, '\n', end - block), *next = newline ? newline + 1 : end;
        if (page->line >= page->first)
            keep(page, block, next - block);
        if (newline) {
            page->line++;
            page->line_start = page->size;
        }
        block = next;
    }
    page->line += (json_int_t)text_count_newlines(block, end - block);
}

static json_t *send_page(struct page *page, const struct reader *reader)
{
    json_int_t total = page->line + page->inside_line;
    size_t size = text_to_lf(page->text, page->size);
    const char *saved_as = (text_is_utf8(page->text, size) ? reader->encoding : &encoding_latin1)->name;
    AUTO_FREE char *content = text_to_utf8(page->text, &size);
    wire_send_bytes(content, size);
    return json_pack("{s:s,s:s*,s:o*,s:I,s:o,s:b}", "encoding", "utf-8", "file_encoding",
                     strcmp(saved_as, "utf-8") ? saved_as : NULL, "malformed",
                     reader->malformed ? json_true() : NULL, "total_lines", total, "next_offset",
                     page->end < total ? json_integer(page->end) : json_null(), "truncated", page->truncated);
}

/* A binary file has no lines, and comes whole. Its first block is in `page` already. */
static json_t *send_binary(struct page *page, int file, const char *path, struct error *err)
{
    ssize_t more = file_read_all(file, page->text + page->size, PAGE_SIZE_MAX + 1 - page->size);
    if (more < 0) {
        path_fail(err, "read", path);
        return NULL;
    }
    if (page->size + more > PAGE_SIZE_MAX) {
        fail(err, "too_large", "%.400s is binary and larger than 4 MiB. Download it instead.", path);
        return NULL;
    }
    wire_send_bytes(page->text, page->size + more);
    return json_pack("{s:s,s:i,s:n,s:b}", "encoding", "base64", "total_lines", 0, "next_offset", "truncated",
                     false);
}

json_t *lines_read(const json_t *request, const char *path, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int file = path_open_file(path, &status, err);
    if (file < 0)
        return NULL;
    AUTO_FREE char *block = must(malloc(BLOCK_SIZE));
    AUTO_FREE char *text = must(malloc(PAGE_SIZE_MAX + 1));
    struct page page = {.first = json_int(request, "offset"), .text = text};
    if (__builtin_add_overflow(
            page.first, json_get(request, "limit") ? json_int(request, "limit") : LIMIT_DEFAULT, &page.end))
        page.end = LLONG_MAX;
    AUTO_READER struct reader reader = {.file = file};
    ssize_t got = reader_next(&reader, block, BLOCK_SIZE);
    if (got > 0 && !reader.encoding) {
        keep(&page, block, got);
        return send_binary(&page, file, path, err);
    }
    for (; got > 0 && !wire_stopped(); got = reader_next(&reader, block, BLOCK_SIZE))
        feed(&page, block, got);
    if (got < 0)
        path_fail(err, "read", path);
    else if (got > 0)
        fail(err, "too_large", "%.400s is too large to count its lines in time. Download a range of it.",
             path);
    return got ? NULL : send_page(&page, &reader);
}
