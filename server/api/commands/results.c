#include "server/api/commands/results.h"

#include "server/base/large_json.h"

#include <string.h>

/* A parsed value takes far more memory than its text, so values have a limit too. json_weight counts 32 bytes
 * for each. This divides by 16, because large_json_count may count a value twice. */
#define VALUES_MAX (GUEST_RESULT_BYTES_MAX / 16)
#define LINES_MAX (GUEST_RESULTS_MAX + 4)

static json_t *parse_line(const char *text, size_t size)
{
    json_auto_t *line = json_loadb(text, size, JSON_ALLOW_NUL, NULL);
    json_t *data = json_get(line, "data"), *exception = json_get(line, "exception");
    json_t *name = json_get(exception, "name"), *value = json_get(exception, "value"),
           *traceback = json_get(exception, "traceback");
    if (json_object_size(data) && json_depth(data) <= GUEST_RESULT_DEPTH_MAX + 1)
        return json_pack("{s:O,s:b}", "data", data, "main", json_flag(line, "main"));
    if (size <= GUEST_EXCEPTION_MAX && json_is_string(name) && json_is_string(value) &&
        json_is_string(traceback))
        return json_pack("{s:{s:O,s:O,s:O}}", "exception", "name", name, "value", value, "traceback",
                         traceback);
    return NULL;
}

json_t *results_parse(const char *text, size_t size)
{
    json_t *lines = json_array();
    size_t values = 0, count = 0;
    for (const char *end; size && count++ < LINES_MAX && (end = memchr(text, '\n', size)); text = end + 1) {
        size_t length = end - text, more = large_json_count(text, length);
        size -= length + 1;
        if (values + more > VALUES_MAX)
            continue;
        values += more;
        json_array_append_new(lines, parse_line(text, length));
    }
    return lines;
}

json_t *results_for_record(const char *text, size_t size)
{
    json_auto_t *lines = results_parse(text, size);
    json_t *results = json_array(), *line;
    json_t *members = json_pack("{s:o,s:n,s:n}", "results", results, "main_result", "exception");
    size_t i;
    json_array_foreach (lines, i, line) {
        if (json_flag(line, "main"))
            json_object_set_new(members, "main_result", json_integer((json_int_t)json_array_size(results)));
        if (json_get(line, "data"))
            json_array_append(results, json_get(line, "data"));
        else
            json_object_update(members, line);
    }
    return members;
}
