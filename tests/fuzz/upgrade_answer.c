/* The answer to an upgrade: however the bytes are cut, it reads the same and leaves the same bytes behind. */
#include "paddock/http/upgrade_client.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

/* Gives what upgrade_client_read gave last, and in `*used` the bytes that it took. */
static int parse(const uint8_t *data, size_t size, size_t piece, struct upgrade_answer *answer, size_t *used)
{
    struct evbuffer *in = evbuffer_new();
    int taken = 0;
    size_t fed = 0;
    while (!taken && fed < size) {
        size_t part = piece < size - fed ? piece : size - fed;
        evbuffer_add(in, data + fed, part);
        fed += part;
        taken = upgrade_client_read(in, answer);
    }
    *used = fed - evbuffer_get_length(in);
    evbuffer_free(in);
    return taken;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct upgrade_answer whole = {0}, cut = {0};
    size_t used, used_when_cut;
    int taken = parse(data, size, size, &whole, &used);
    int taken_when_cut = parse(data, size, 1 + size % 7, &cut, &used_when_cut);
    assert(taken == taken_when_cut && used == used_when_cut);
    assert(whole.status == cut.status && whole.body_size == cut.body_size);
    assert(taken > 0 ? used <= UPGRADE_CLIENT_HEAD_MAX && !memcmp(data + used - 4, "\r\n\r\n", 4) : !used);
    assert(whole.status != UPGRADE_CLIENT_ACCEPTED || !memcmp(data + 8, " 101", 4));
    return 0;
}
