#include "server/base/large_json.h"

#include "server/base/offload.h"

#include <stdint.h>
#include <string.h>

struct parsing {
    struct evbuffer *text;
    size_t flags, values_max;
    struct large_json_parsed parsed;
    void (*done)(void *arg, const struct large_json_parsed *parsed);
    void *arg;
};

struct printing {
    json_t *value;
    char *text;
    void (*done)(void *arg, char *text);
    void *arg;
};

size_t large_json_count(const char *text, size_t size)
{
    size_t values = 1;
    bool quoted = false;
    for (size_t at = 0; at < size; at++) {
        if (text[at] == '"')
            quoted = !quoted;
        else if (quoted)
            at += text[at] == '\\';
        else
            values += text[at] == ',' || text[at] == ']' || text[at] == '}';
    }
    return values;
}

/* This never fails: if the text is refused, the reason is left in `parsed`. */
static int parse(void *arg, struct error *unused)
{
    struct parsing *parsing = arg;
    struct large_json_parsed *parsed = &parsing->parsed;
    const char *text = parsed->size ? (char *)evbuffer_pullup(parsing->text, -1) : "";
    json_error_t fault;
    parsed->values = large_json_count(text, parsed->size);
    if (parsed->values > parsing->values_max) {
        fail(&parsed->error, "too_large", "The body has more than %zu values. Send large data as a file.",
             parsing->values_max);
    } else if (!(parsed->value = json_loadb(text, parsed->size, parsing->flags, &fault))) {
        /* jansson goes on to quote the text, which could be a secret. */
        const char *quote = strstr(fault.text, " near ");
        fail(&parsed->error, "invalid_request", "The body is not JSON: %.*s at line %d, column %d.",
             quote ? (int)(quote - fault.text) : INT8_MAX, fault.text, fault.line, fault.column);
    }
    evbuffer_free(parsing->text);
    return 0;
}

/* If no thread was available, as when the server is stopping, the text is parsed here on the loop. It must
 * not be dropped, since it may be the result of a committed transaction. */
static void end_parsing(void *arg, const struct error *no_thread)
{
    AUTO_FREE struct parsing *parsing = arg;
    if (no_thread)
        parse(parsing, NULL);
    parsing->done(parsing->arg, &parsing->parsed);
    json_decref(parsing->parsed.value);
}

void large_json_parse(const char *lane, struct evbuffer *text, size_t flags, size_t values_max,
                      void (*done)(void *arg, const struct large_json_parsed *parsed), void *arg)
{
    struct parsing *parsing = xcalloc(sizeof *parsing);
    *parsing = (struct parsing){must(evbuffer_new()), flags, values_max, .done = done, .arg = arg};
    parsing->parsed.size = evbuffer_get_length(text);
    evbuffer_add_buffer(parsing->text, text);
    if (parsing->parsed.size > LARGE_JSON_PARSE) {
        offload_start(OFFLOAD_COMPUTE, lane, parse, end_parsing, parsing);
    } else {
        parse(parsing, NULL);
        end_parsing(parsing, NULL);
    }
}

static int print(void *arg, struct error *unused)
{
    struct printing *printing = arg;
    printing->text = json_print(printing->value);
    return 0;
}

static void end_printing(void *arg, const struct error *no_thread)
{
    AUTO_FREE struct printing *printing = arg;
    if (no_thread)
        print(printing, NULL);
    json_decref(printing->value);
    printing->done(printing->arg, printing->text);
}

void large_json_print(const char *lane, json_t *value, void (*done)(void *arg, char *text), void *arg)
{
    if (json_weight(value) <= LARGE_JSON_PRINT) {
        done(arg, json_print(value));
        return;
    }
    struct printing *printing = xcalloc(sizeof *printing);
    *printing = (struct printing){json_incref(value), .done = done, .arg = arg};
    offload_start(OFFLOAD_COMPUTE, lane, print, end_printing, printing);
}
