#include "paddock/net/request_path.h"

#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <ctype.h>
#include <event2/http.h>
#include <stdint.h>
#include <string.h>
#include <unicase.h>
#include <unictype.h>
#include <unistr.h>

#define SEGMENTS_MAX 64          /* which bounds the time that matching takes */
#define BARE "-._~!$&'()*+,=:@/" /* besides letters and digits */
#define DOT_ABOVE 0x307

static size_t count(const char *text, size_t size, char wanted)
{
    size_t found = 0;
    for (size_t i = 0; i < size; i++)
        found += text[i] == wanted;
    return found;
}

static bool is_escape(const char *at)
{
    return at[0] == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
}

/* Some servers drop the dots and spaces at a segment's end, which makes `.. ` the same as `..`. */
static bool is_dot_segment(const char *segment)
{
    size_t size = strcspn(segment, "/");
    return size && strspn(segment, ". ") >= size;
}

/* What makes it ambiguous, or NULL. */
static const char *find_fault(const char *raw, const char *decoded, size_t size)
{
    if (*raw != '/')
        return "does not start with /";
    if (strchr(raw, '#'))
        return "has a #";
    for (const char *at = raw; (at = strchr(at, '%')); at++)
        if (!is_escape(at))
            return "has a % that starts no escape";
    if (count(raw, strlen(raw), '/') != count(decoded, size, '/'))
        return "has an escaped slash";
    if (u8_check((const uint8_t *)decoded, size))
        return "is not UTF-8";
    for (const char *at = decoded; at < decoded + size; at++) {
        if (iscntrl((unsigned char)*at) || *at == '\\' || *at == ';')
            return "has a semicolon, a backslash or a control character";
        if (is_escape(at))
            return "is escaped twice";
        if (*at == '/' && (at[1] == '/' || is_dot_segment(at + 1)))
            return "has an empty segment, or one of dots";
    }
    return NULL;
}

char *request_path_normalize(const char *target, struct error *err)
{
    size_t size = strcspn(target, "?");
    if (size > REQUEST_PATH_MAX) {
        fail(err, "ambiguous_path", "the path is longer than 8,192 bytes");
        return NULL;
    }
    if (count(target, size, '/') > SEGMENTS_MAX) {
        fail(err, "ambiguous_path", "the path has more than %d segments", SEGMENTS_MAX);
        return NULL;
    }
    AUTO_FREE char *raw = must(strndup(target, size));
    AUTO_FREE char *decoded = must(evhttp_uridecode(raw, 0, &size));
    const char *fault = find_fault(raw, decoded, size);
    if (fault) {
        fail(err, "ambiguous_path", "the path %s, so servers could read it in different ways", fault);
        return NULL;
    }
    size -= size > 1 && decoded[size - 1] == '/';
    char *normal = xcalloc(3 * size + 1), *end = normal;
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)decoded[i];
        if (byte < 0x80 && (isalnum(byte) || strchr(BARE, byte)))
            *end++ = (char)byte;
        else
            end += snprintf(end, 4, "%%%02X", byte);
    }
    return normal;
}

static bool segment_is(const char *segment, const char *text)
{
    return strcspn(segment, "/") == strlen(text) && !strncmp(segment, text, strlen(text));
}

char *request_path_normalize_pattern(const char *pattern, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(pattern);
    const char *trimmed = options_trim(copy);
    AUTO_FREE char *rooted = xprintf("%s%s", *trimmed == '/' ? "" : "/", trimmed);
    if (!*trimmed || strchr(rooted, '?')) {
        fail(err, "invalid_request", "a rule's path may not be empty or have a query, which plays no part");
        return NULL;
    }
    AUTO_FREE char *normal = request_path_normalize(rooted, err);
    if (!normal) {
        fail(err, "invalid_request", "%s", err->detail);
        return NULL;
    }
    for (const char *at = normal; (at = strchr(at, '/'));) {
        at++;
        if (memchr(at, '*', strcspn(at, "/")) && !segment_is(at, "*") && !segment_is(at, "**")) {
            fail(err, "invalid_request",
                 "in a rule's path, * and ** stand for whole segments, as in /a/*/b/**");
            return NULL;
        }
    }
    return TAKE(normal);
}

/* Some servers keep the dot of a Turkish capital I when they make it small, and some drop it. */
static void drop_dots_on_i(uint8_t *text)
{
    uint8_t *out = text;
    ucs4_t letter, base = 0;
    for (const uint8_t *at = text; (at = u8_next(&letter, at));) {
        base = uc_combining_class(letter) ? base : letter;
        if (letter != DOT_ABOVE || base != 'i')
            out += u8_uctomb(out, letter, 4);
    }
    *out = '\0';
}

/* Servers that ignore case do it in two ways, and this covers both. Java and Windows change one letter at a
 * time, which makes a dotless i an I. Others use Unicode's folding, which makes a sharp s an ss. */
char *request_path_fold(const char *normal)
{
    size_t decoded_size, size, changed_size = 0, folded_size;
    AUTO_FREE char *decoded = must(evhttp_uridecode(normal, 0, &decoded_size));
    AUTO_FREE uint8_t *apart =
        must(u8_normalize(UNINORM_NFD, (const uint8_t *)decoded, decoded_size, NULL, &size));
    AUTO_FREE uint8_t *changed = xcalloc(4 * size + 1);
    for (size_t at = 0; at < size;) {
        ucs4_t letter;
        at += (size_t)u8_mbtouc(&letter, apart + at, size - at);
        changed_size += (size_t)u8_uctomb(changed + changed_size, uc_tolower(uc_toupper(letter)), 4);
    }
    uint8_t *folded = must(u8_casefold(changed, changed_size + 1, NULL, UNINORM_NFD, NULL, &folded_size));
    drop_dots_on_i(folded);
    return (char *)folded;
}

/* Each of the two points at the slash before a segment. */
static bool segment_matches(const char *pattern, const char *path)
{
    size_t size = strcspn(path + 1, "/");
    return segment_is(pattern + 1, "*") ||
           (size == strcspn(pattern + 1, "/") && !strncmp(pattern + 1, path + 1, size));
}

static const char *next_segment(const char *at)
{
    return strchrnul(at + 1, '/');
}

/* After a mismatch only the latest `**` takes one more segment, so the time is at most the product of the
 * lengths. */
bool request_path_matches(const char *pattern, const char *path)
{
    const char *after_any = NULL, *taken = NULL;
    pattern += !strcmp(pattern, "/");
    path += !strcmp(path, "/");
    while (*pattern || *path) {
        if (*pattern && segment_is(pattern + 1, "**")) {
            after_any = pattern = next_segment(pattern);
            taken = path;
        } else if (*pattern && *path && segment_matches(pattern, path)) {
            pattern = next_segment(pattern);
            path = next_segment(path);
        } else if (after_any && *taken) {
            pattern = after_any;
            path = taken = next_segment(taken);
        } else {
            return false;
        }
    }
    return true;
}
