/* Lookups that no name server answers do not pile up without end. */
#include "paddock/net/lookup.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "tests/unit/tap.h"

#include <netinet/in.h>

#define FLOOD 33000 /* with two queries each, more than DNS has ids for */

static void count_failure(void *failures, const struct lookup_answer *answer)
{
    *(int *)failures += answer->failed;
}

int main(void)
{
    struct error err;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    AUTO_CLOSE int silent = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (bind(silent, (struct sockaddr *)&address, sizeof address) ||
        getsockname(silent, (struct sockaddr *)&address, &(socklen_t){sizeof address}))
        return 1;
    json_auto_t *servers = json_pack("[o]", json_sprintf("127.0.0.1:%d", ntohs(address.sin_port)));
    loop_open();
    if (lookup_open(servers, NULL, &err))
        return 1;

    int failures = 0;
    ok(!lookup_is_crowded(), "an idle resolver is not crowded");
    for (int i = 0; i < FLOOD; i++)
        lookup_cancel(lookup_start("silent.paddock.test", count_failure, &failures));
    ok(lookup_is_crowded(), "cancelled lookups count until their queries end");
    lookup_start("silent.paddock.test", count_failure, &failures);
    event_base_loop(loop, EVLOOP_ONCE);
    is_int(failures, 1, "a lookup past the limit fails on the next turn of the loop");
    lookup_close();
    ok(!lookup_is_crowded(), "queries that have ended do not count");
    loop_close();
    return tap_done();
}
