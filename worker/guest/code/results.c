#include "worker/guest/code/results.h"

#include "paddock/base/json.h"
#include "paddock/protocol/guest.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define FORMS_MAX 32
/* JSON's escapes at most double these sizes. A character that is cut in half adds a few bytes. */
#define NAME_MOST 256
#define VALUE_MOST (4 * KIB)
#define TRACEBACK_MOST (16 * KIB)
#define GAP "\n[...]\n"

static char *print_line(json_t *value)
{
    AUTO_FREE char *text = json_print(value);
    json_decref(value);
    return xprintf("%s\n", text);
}

static void drop_largest(json_t *bundle)
{
    const char *type, *largest = NULL;
    size_t most = 0;
    json_t *content;
    json_object_foreach (bundle, type, content) {
        size_t weight = json_weight(content);
        largest = weight >= most ? type : largest;
        most = MAX(most, weight);
    }
    json_object_del(bundle, largest);
}

static void drop_deep(struct results_tally *tally, json_t *bundle)
{
    const char *type;
    json_t *content;
    void *next;
    json_object_foreach_safe (bundle, next, type, content) {
        if (json_depth(content) > GUEST_RESULT_DEPTH_MAX) {
            json_object_del(bundle, type);
            tally->dropped = true;
        }
    }
}

char *results_line(struct results_tally *tally, json_t *bundle, bool is_main)
{
    if (tally->count >= GUEST_RESULTS_MAX + (size_t)is_main || json_object_size(bundle) > FORMS_MAX) {
        tally->dropped = true;
        return NULL;
    }
    drop_deep(tally, bundle);
    for (; json_object_size(bundle); drop_largest(bundle), tally->dropped = true) {
        size_t room = GUEST_RESULT_BYTES_MAX - tally->size, weight = json_weight(bundle);
        if (weight > room)
            continue;
        AUTO_FREE char *line = print_line(json_pack("{s:O,s:b}", "data", bundle, "main", is_main));
        if (strlen(line) > room)
            continue;
        tally->size += MAX(weight, strlen(line));
        tally->count++;
        return TAKE(line);
    }
    return NULL;
}

/* Leaves out a terminal's colour codes and other control characters. */
static void write_plain(FILE *out, const json_t *string)
{
    const unsigned char *at = (const unsigned char *)json_string_value(string);
    if (!at)
        return;
    for (const unsigned char *end = at + json_string_length(string); at < end; at++) {
        if (at[0] == '\x1b' && at[1] == '[') {
            for (at += 2; at < end - 1 && (*at < '@' || *at > '~');)
                at++;
            if (at >= end)
                return;
        } else if (*at >= ' ' || *at == '\n' || *at == '\t') {
            fputc(*at, out);
        }
    }
}

/* `lines` is a string or a list of them. Of too long a text, the start and the end are kept. */
static json_t *plain_text(const json_t *lines, size_t most)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    write_plain(out, lines);
    for (size_t i = 0; i < json_array_size(lines); i++) {
        fputs(i ? "\n" : "", out);
        write_plain(out, json_array_get(lines, i));
    }
    fclose(out);
    if (size <= most)
        return json_from_bytes(text, size);
    AUTO_FREE char *ends = xprintf("%.*s" GAP "%s", (int)most / 2, text, text + size - most / 2);
    return json_from_bytes(ends, strlen(ends));
}

char *results_exception_line(const json_t *content)
{
    return print_line(json_pack("{s:{s:o,s:o,s:o}}", "exception", "name",
                                *json_str(content, "ename")
                                    ? plain_text(json_get(content, "ename"), NAME_MOST)
                                    : json_string("Error"),
                                "value", plain_text(json_get(content, "evalue"), VALUE_MOST), "traceback",
                                plain_text(json_get(content, "traceback"), TRACEBACK_MOST)));
}
