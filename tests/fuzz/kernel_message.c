/* What a Jupyter kernel sends. The same messages come out however the bytes are cut up, and what is made of
 * them stays within its limits. */
/* Links: worker/guest/code/zmtp.c worker/guest/code/jupyter.c worker/guest/code/results.c */
#include "paddock/base/json.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/code/jupyter.h"
#include "worker/guest/code/results.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

#define LIMIT 600

static void check_content(json_t *content)
{
    struct results_tally tally = {0};
    AUTO_FREE char *exception = results_exception_line(content);
    AUTO_FREE char *result = results_line(&tally, json_get(content, "data"), false);
    assert(strlen(exception) <= GUEST_EXCEPTION_MAX && strchr(exception, '\n')[1] == '\0');
    assert(!result || (strlen(result) <= tally.size && strchr(result, '\n')[1] == '\0'));
}

/* Gives a sum over the messages. */
static size_t read_in_steps(const uint8_t *data, size_t size, size_t step)
{
    struct zmtp_reader reader = {.limit = LIMIT};
    struct evbuffer *in = must(evbuffer_new());
    struct jupyter_message message;
    struct error err;
    size_t sum = 0;
    int status = 0;
    if (size && data[0] != 0xff)
        zmtp_add_greeting(in, "SUB");
    for (size_t done = 0; done < size && status >= 0; done += step) {
        evbuffer_add(in, data + done, MIN(step, size - done));
        while ((status = zmtp_read(&reader, in, &err)) > 0) {
            assert(reader.size <= LIMIT);
            sum = sum * 31 + reader.size + reader.count + 1;
            if (jupyter_parse(&reader, "key", &message))
                json_decref(message.content);
        }
    }
    zmtp_forget_message(&reader);
    evbuffer_free(in);
    return sum;
}

/* No input would have the right signature, so its content is signed here. */
static void check_signed(json_t *content)
{
    struct zmtp_reader reader = {.limit = SIZE_MAX};
    struct evbuffer *wire = must(evbuffer_new());
    struct jupyter_message message;
    struct error err;
    char id[ID_SIZE];
    zmtp_add_greeting(wire, "SUB");
    jupyter_add_request(wire, "key", "error", content, id);
    int status = zmtp_read(&reader, wire, &err);
    bool forged = jupyter_parse(&reader, "another", &message),
         parsed = jupyter_parse(&reader, "key", &message);
    assert(status == 1 && !forged && parsed && json_equal(message.content, content));
    check_content(message.content);
    json_decref(message.content);
    zmtp_forget_message(&reader);
    evbuffer_free(wire);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *content = json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);
    assert(read_in_steps(data, size, size) == read_in_steps(data, size, 3));
    if (content)
        check_signed(content);
    return 0;
}
