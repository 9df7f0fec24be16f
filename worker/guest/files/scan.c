/* Speed comes from searching a block of many lines in one call, and counting lines only up to a match. Each
 * hit is then tried against its line alone, so the answers are those of a search line by line. */
#include "worker/guest/files/scan.h"

#include "worker/guest/files/reader.h"
#include "worker/guest/files/text.h"
#include "worker/guest/files/wire.h"

#include "paddock/base/memory.h"

#include <pcre2.h>
#include <string.h>

#define BLOCK_SIZE (128 * KIB)
#define LINE_SIZE_MAX (64 * MIB)
#define TEXT_SIZE_MAX 2000
#define TEXT_BEFORE_MATCH 100

struct scan {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    bool by_character; /* else bytes will do, and the text need not be checked */
    bool by_line;
    char *buffer;
    size_t room;

    scan_found *found;
    void *arg;
    json_int_t line; /* the number of the line that starts the block */
};

/* Whether the expression could tell a line's edge from a newline, or run on over many lines. */
static bool needs_single_lines(const char *pattern)
{
    static const char *const signs[] = {"[^]", "[^-", "\\[^", "[^\\E", "\\s\\S", "\\S\\s",
                                        "[[:", "(*",  "*+",   "++",    "?+",     "}+"};
    for (size_t i = 0; i < COUNT(signs); i++)
        if (strstr(pattern, signs[i]))
            return true;
    for (const char *at = pattern; *at; at++) {
        if (at[0] == '(' && at[1] == '?' && at[2] != ':' && strncmp(at, "(?i)", 4) != 0)
            return true;
        if (at[0] == '\\' && at[1] && (strchr("AZzGKDWHPXRCQpx", *++at)))
            return true;
    }
    return false;
}

static bool needs_characters(const char *pattern, size_t size, bool literal)
{
    for (size_t i = 0; i < size; i++)
        if (pattern[i] & 0x80)
            return true;
    return !literal && (strpbrk(pattern, ".\\[") || strstr(pattern, "(*") || strlen(pattern) != size);
}

static pcre2_code *compile(const char *text, size_t size, uint32_t options, struct error *err)
{
    int number;
    size_t offset;
    PCRE2_UCHAR reason[200];
    pcre2_compile_context *settings = must(pcre2_compile_context_create(NULL));
    pcre2_set_newline(settings, PCRE2_NEWLINE_ANYCRLF);
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)text, size, options, &number, &offset, settings);
    pcre2_compile_context_free(settings);
    if (!code && pcre2_get_error_message(number, reason, sizeof reason))
        fail(err, "invalid_pattern",
             "The pattern is not a regular expression: %s, near byte %zu. Set literal to search for plain "
             "text.",
             reason, offset);
    return code;
}

/* Adds the newline to each [^set]. That changes nothing within a line, and keeps a match from leaving it. */
static pcre2_code *compile_confined(const char *text, size_t size, uint32_t options, struct error *err)
{
    AUTO_FREE char *confined = xcalloc(size * 2);
    size_t used = 0;
    for (size_t at = 0; at < size; at++) {
        confined[used++] = text[at];
        if (at && text[at - 1] == '[' && text[at] == '^')
            confined[used++] = '\n';
    }
    return compile(confined, used, options, err);
}

struct scan *scan_new(const json_t *pattern, bool literal, bool case_sensitive, struct error *err)
{
    const char *text = json_is_string(pattern) ? json_string_value(pattern) : "";
    size_t size = json_string_length(pattern);
    AUTO_SCAN struct scan *scan = xcalloc(sizeof *scan);
    scan->by_character = needs_characters(text, size, literal);
    scan->by_line = !literal && (strlen(text) != size || needs_single_lines(text));
    uint32_t options = literal
                           ? PCRE2_LITERAL
                           : PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | (scan->by_character ? PCRE2_UCP : 0);
    options |= (scan->by_character ? PCRE2_UTF : 0) | (case_sensitive ? 0 : PCRE2_CASELESS);
    scan->code = (literal || scan->by_line ? compile : compile_confined)(text, size, options, err);
    if (!scan->code)
        return NULL;
    pcre2_jit_compile(scan->code, PCRE2_JIT_COMPLETE);
    scan->match = must(pcre2_match_data_create(1, NULL));
    scan->context = must(pcre2_match_context_create(NULL));
    scan->stack = pcre2_jit_stack_create(32 * KIB, 16 * MIB, NULL);
    pcre2_jit_stack_assign(scan->context, NULL, scan->stack);
    pcre2_set_heap_limit(scan->context, 16 * KIB); /* in KiB */
    scan->room = BLOCK_SIZE;
    scan->buffer = must(malloc(scan->room));
    return TAKE(scan);
}

void scan_free_local(struct scan **scan)
{
    if (!*scan)
        return;
    pcre2_code_free((*scan)->code);
    pcre2_match_data_free((*scan)->match);
    pcre2_match_context_free((*scan)->context);
    pcre2_jit_stack_free((*scan)->stack);
    free((*scan)->buffer);
    free(*scan);
}

/* The offset of the first match, or PCRE2's negative code. Its own limits restart at each position, so only
 * the clock bounds a search of a long line. */
static ssize_t find(struct scan *scan, const char *text, size_t size)
{
    sigjmp_buf escape;
    if (sigsetjmp(escape, 0))
        return PCRE2_ERROR_CALLOUT;
    wire_set_escape(&escape);
    int result =
        pcre2_match(scan->code, (PCRE2_SPTR)text, size, 0, PCRE2_NO_UTF_CHECK, scan->match, scan->context);
    wire_set_escape(NULL);
    return result < 0 ? result : (ssize_t)pcre2_get_ovector_pointer(scan->match)[0];
}

static bool report(struct scan *scan, const char *line, size_t size, size_t match)
{
    size_t start = size > TEXT_SIZE_MAX && match > TEXT_SIZE_MAX / 2
                       ? text_boundary(line, match - TEXT_BEFORE_MATCH)
                       : 0;
    if (size - start > TEXT_SIZE_MAX)
        size = text_boundary(line, start + TEXT_SIZE_MAX);
    size -= start;
    AUTO_FREE char *text = text_to_utf8(line + start, &size);
    return scan->found(scan->arg, scan->line, text, size);
}

static enum scan_result try_line(struct scan *scan, const char *line, size_t size, struct error *err)
{
    size -= size && line[size - 1] == '\r';
    ssize_t match = find(scan, line, size);
    if (match >= 0)
        return report(scan, line, size, match) ? SCAN_DONE : SCAN_STOPPED;
    if (wire_stopped())
        return SCAN_STOPPED;
    if (match == PCRE2_ERROR_NOMATCH)
        return SCAN_DONE;
    return fail(err, "invalid_pattern",
                "The pattern backtracks too much. Avoid a repeat inside a repeat, or set literal.");
}

/* The block holds whole lines. Unless it is the file's last, all are counted. */
static enum scan_result search_block(struct scan *scan, const char *at, size_t size, bool last,
                                     struct error *err)
{
    bool by_line = scan->by_line;
    for (const char *end = at + size; at < end;) {
        ssize_t hit = by_line ? 0 : find(scan, at, end - at);
        if (hit == PCRE2_ERROR_NOMATCH || (hit == end - at && end[-1] == '\n')) {
            scan->line += last ? 0 : (json_int_t)text_count_newlines(at, end - at);
            break;
        }
        if (wire_stopped())
            return SCAN_STOPPED;
        by_line |= hit < 0;
        const char *before = hit > 0 ? memrchr(at, '\n', hit) : NULL, *line = before ? before + 1 : at;
        const char *newline = memchr(line, '\n', end - line);
        scan->line += (json_int_t)text_count_newlines(at, line - at);
        enum scan_result result = try_line(scan, line, (newline ? newline : end) - line, err);
        if (result != SCAN_DONE)
            return result;
        scan->line++;
        at = newline ? newline + 1 : end;
    }
    return SCAN_DONE;
}

static enum scan_result search_bytes(struct scan *scan, size_t size, bool last, struct error *err)
{
    const char *block = scan->buffer;
    AUTO_FREE char *converted =
        scan->by_character && !text_is_utf8(block, size) ? text_to_utf8(block, &size) : NULL;
    return search_block(scan, converted ? converted : block, size, last, err);
}

enum scan_result scan_file(struct scan *scan, int file, scan_found *found, void *arg, struct error *err)
{
    AUTO_READER struct reader reader = {.file = file};
    scan->found = found;
    scan->arg = arg;
    scan->line = 1;
    for (size_t held = 0; !wire_stopped();) {
        if (held >= LINE_SIZE_MAX)
            return SCAN_CUT;
        if (held + BLOCK_SIZE > scan->room)
            scan->buffer = must(realloc(scan->buffer, scan->room *= 2));
        ssize_t got = reader_next(&reader, scan->buffer + held, BLOCK_SIZE);
        if (got < 0)
            return SCAN_UNREADABLE;
        if (!reader.encoding)
            return SCAN_DONE;
        if (reader.ended)
            return search_bytes(scan, held + got, true, err);
        const char *newline = memrchr(scan->buffer + held, '\n', got);
        size_t whole = newline ? newline + 1 - scan->buffer : 0;
        enum scan_result result = search_bytes(scan, whole, false, err);
        if (result != SCAN_DONE)
            return result;
        held += got - whole;
        if (whole)
            memmove(scan->buffer, scan->buffer + whole, held);
    }
    return SCAN_STOPPED;
}
