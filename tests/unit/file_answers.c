/* What the server makes of a Range header, and of what a file helper sends. */
/* Links: server/call/range.c server/api/files/shape.c */
#include "tap.h"

#include "paddock/base/error_json.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "server/api/files/shape.h"
#include "server/call/range.h"

static const char *const ranges[][2] = {
    {"bytes=0-9", "{\"first\":0,\"last\":9}"},
    {"Bytes= 5 - ", "{\"first\":5}"},
    {"bytes=-3", "{\"suffix\":3}"},
    {"bytes=99999999999999999999-", "{\"first\":9223372036854775807}"},
    {"", NULL},
    {"bytes=", NULL},
    {"bytes=-", NULL},
    {"bytes=9-0", NULL},
    {"bytes=0-1,3-4", NULL},
    {"bytes=--1", NULL},
    {"lines=1-2", NULL},
};

static const struct shape shape[] = {{"n", JSON_INTEGER, SHAPE_REQUIRED},
                                     {"b", JSON_TRUE, SHAPE_OPTIONAL},
                                     {"s", JSON_STRING, SHAPE_NULLABLE},
                                     {0}};

static const char *const answers[][2] = {
    {"{\"n\":1,\"b\":false,\"s\":\"x\"}", "{\"n\":1,\"b\":false,\"s\":\"x\"}"},
    {"{\"n\":1,\"extra\":[[]]}", "{\"n\":1,\"s\":null}"},
    {"{}", NULL},
    {"[1]", NULL},
    {"{\"n\":-1}", NULL},
    {"{\"n\":\"1\"}", NULL},
    {"{\"n\":1,\"s\":{}}", NULL},
};

int main(void)
{
    for (size_t i = 0; i < COUNT(ranges); i++) {
        json_auto_t *range = range_parse(ranges[i][0]);
        AUTO_FREE char *text = range ? json_print(range) : NULL;
        is_str(text, ranges[i][1], "Range: %s", ranges[i][0]);
    }
    for (size_t i = 0; i < COUNT(answers); i++) {
        json_auto_t *sent = json_loads(answers[i][0], 0, NULL);
        json_auto_t *copy = shape_copy(shape, sent);
        AUTO_FREE char *text = copy ? json_print(copy) : NULL;
        is_str(text, answers[i][1], "answer %s", answers[i][0]);
    }
    struct error err;
    json_auto_t *claim = error_to_json(&(struct error){"scope_deleted", "Forget this scope."});
    is_str(shape_error(claim, &err) ? err.code : NULL, "worker_unavailable",
           "a sandbox cannot speak for the server");
    return tap_done();
}
