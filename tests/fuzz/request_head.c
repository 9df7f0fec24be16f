/* Heads and bodies. What is passed on has one Host, the one that was checked, and ends exactly once; a body
 * ends in the same place however it is cut up. */
/* Links: worker/egress/head.c worker/egress/body.c */
#include "paddock/base/memory.h"
#include "worker/egress/head.h"

#include <assert.h>
#include <string.h>

static void check_passed_on(struct evbuffer *out, const struct head *head)
{
    size_t size = evbuffer_get_length(out), scanned = 0;
    size_t measured = head_measure(out, &scanned);
    assert(measured == size || size > HEAD_LIMIT);
    evbuffer_add(out, "", 1);
    const char *host = strcasestr((const char *)evbuffer_pullup(out, -1), "\nhost:");
    assert(host && strncmp(host + 7, head->host, strlen(head->host)) == 0 &&
           !strcasestr(host + 1, "\nhost:"));
}

static void check_body(struct body body, const uint8_t *data, size_t size)
{
    struct body slow = body;
    ssize_t whole = body_scan(&body, data, size), total = 0;
    for (size_t i = 0; i < size && total >= 0; i++) {
        ssize_t used = body_scan(&slow, data + i, 1);
        total = used < 0 ? -1 : total + used;
    }
    assert(whole == total);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct evbuffer *in = must(evbuffer_new()), *out = must(evbuffer_new());
    evbuffer_add(in, data, size);
    size_t scanned = 0, head_size = head_measure(in, &scanned);
    struct head head;
    struct error err;
    if (head_size && head_parse_request((const char *)data, head_size, &head, out, &err) == 0) {
        assert(head.port >= 1 && head.port <= 65535 && !host_is_address(head.host));
        if (!head.tunnel)
            check_passed_on(out, &head);
        check_body(head.body, data + head_size, size - head_size);
    }
    int status = head_pass_response((const char *)data, head_size, out);
    assert(status < 1000);
    evbuffer_free(in);
    evbuffer_free(out);
    return 0;
}
