/* A connection's first head. What is passed on has one Host, the one that was checked, and ends exactly once.
 */
/* Links: worker/proxy/head.c */
#include "paddock/base/memory.h"
#include "paddock/http/message.h"
#include "worker/proxy/head.h"

#include <assert.h>
#include <string.h>

static void check_passed_on(struct evbuffer *out, const struct head *head)
{
    size_t size = evbuffer_get_length(out), scanned = 0;
    size_t measured = message_measure_head(out, &scanned);
    assert(measured == size || size > MESSAGE_HEAD_MAX);
    evbuffer_add(out, "", 1);
    const char *host = strcasestr((const char *)evbuffer_pullup(out, -1), "\nhost:");
    assert(host && strncmp(host + 7, head->host, strlen(head->host)) == 0 &&
           !strcasestr(host + 1, "\nhost:"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct evbuffer *in = must(evbuffer_new()), *out = must(evbuffer_new());
    evbuffer_add(in, data, size);
    struct head head;
    struct error err;
    if (head_take(in, &head, out, &err) == 0) {
        assert(head.port >= 1 && head.port <= 65535 && !host_is_address(head.host));
        if (!head.tunnel)
            check_passed_on(out, &head);
    }
    evbuffer_free(in);
    evbuffer_free(out);
    return 0;
}
