/* A request inside a tunnel. What the origin gets is one request, with the host that was dialled and the
 * credential once. */
/* Links: worker/inspect/request.c */
#include "paddock/base/memory.h"
#include "worker/inspect/request.h"

#include <assert.h>
#include <string.h>

struct copy {
    struct evbuffer *out;
    enum framing framing;
};

static void pass_on(void *arg, const char *data, size_t size)
{
    const struct copy *copy = arg;
    message_write_data(copy->out, copy->framing, data, size);
}

static void ignore(void *arg, const char *data, size_t size)
{
}

static void check_passed_on(struct evbuffer *out, const struct message_head *judged)
{
    struct reader *reader = reader_new(true);
    struct message_head head;
    struct error err;
    size_t credentials = 0;
    if (judged->field_count < MESSAGE_FIELDS_MAX / 2 && evbuffer_get_length(out) < MESSAGE_HEAD_MAX) {
        int taken = reader_take_head(reader, out, &head, &err);
        assert(taken == 1 && !strcmp(head.method, judged->method) && !strcmp(head.target, judged->target));
        for (size_t i = 0; i < head.field_count; i++)
            credentials += message_names(head.fields[i].name, (const char *[]){"X-Key", NULL});
        assert(credentials == 1 && !strcmp(message_field(&head, "Host"), "a.test"));
        taken = reader_take_body(reader, out, ignore, NULL, &err);
        assert(taken == 1 && !evbuffer_get_length(out));
    }
    reader_free(reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct credential credential = {"X-Key", "secret"};
    struct evbuffer *in = must(evbuffer_new()), *out = must(evbuffer_new());
    struct reader *reader = reader_new(true);
    struct message_head head;
    struct error err;
    evbuffer_add(in, data, size);
    if (reader_take_head(reader, in, &head, &err) > 0 && !request_check(&head, "a.test", 443, &err)) {
        (void)(request_is_trace(&head) || request_find_override(&head));
        request_write_head(&head, "a.test", &(struct treatment){&credential, 1, NULL, true}, out);
        if (reader_take_body(reader, in, pass_on, &(struct copy){out, head.framing}, &err) > 0) {
            message_write_end(out, head.framing);
            check_passed_on(out, &head);
        }
    }
    reader_free(reader);
    evbuffer_free(in);
    evbuffer_free(out);
    return 0;
}
