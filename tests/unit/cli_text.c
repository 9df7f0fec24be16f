/* What the CLI reads from a stream, and what it lets through to a terminal. */
/* Links: cli/client/sse.c cli/terminal/output.c */
#include "cli/client/sse.h"
#include "cli/terminal/output.h"
#include "paddock/base/memory.h"
#include "tests/unit/tap.h"

static int count_event(void *count, const char *name, json_t *data, struct error *err)
{
    ++*(int *)count;
    return 0;
}

static int feed(struct sse *sse, const char *text)
{
    struct error err;
    return sse_feed(sse, text, strlen(text), &err);
}

static void test_resuming(void)
{
    int count = 0;
    struct sse sse = {.on_event = count_event, .arg = &count};
    is_int(feed(&sse, ": beat\n\nid: 1\r\ndata: {}\r\n\r\nid: 2\ndata: {\"half\":"), 0,
           "a stream is cut in an event");
    sse_reset(&sse);
    is_str(sse.last_id, "1", "it resumes after the last whole one");
    is_int(feed(&sse, "id: 2\ndata: {}\n\nevent: approval\ndata: {}\n\n"), 0, "the half is forgotten");
    is_str(sse.last_id, "2", "an event with no id keeps the place");
    is_int(count, 3, "each event came once");
    is_int(feed(&sse, "data: <html>\n\n"), -1, "data that is not JSON is refused");
    sse_reset(&sse);
}

static void test_escaping(void)
{
    static const char *const cases[][2] = {
        {"plain \xc3\xa9 \xe6\x97\xa5", "plain \xc3\xa9 \xe6\x97\xa5"},
        {"a\033[2Jb\177", "a\\x1b[2Jb\\x7f"},
        {"\r\n\t", "\\r\\n\\t"},
        {"\xc2\x9b", "\\u009b"},
        {"\xe2\x80\x8f", "\\u200f"},
        {"\xff\x9b\xe2\x80", "\\xff\\x9b\\xe2\\x80"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *escaped = output_escape(cases[i][0], strlen(cases[i][0]));
        is_str(escaped, cases[i][1], "%s", cases[i][1]);
    }
}

int main(void)
{
    test_resuming();
    test_escaping();
    return tap_done();
}
