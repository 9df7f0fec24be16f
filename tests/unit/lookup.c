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
    for (int i = 0; i < 100; i++)
        lookup_cancel(lookup_start("silent.paddock.test", "flood", count_failure, &failures));
    ok(lookup_has_room("flood"), "anybody has room while the resolver is not crowded");
    int started = 100;
    for (; started < FLOOD && lookup_has_room("flood"); started++)
        lookup_cancel(lookup_start("silent.paddock.test", "flood", count_failure, &failures));
    is_int(started, 2048, "cancelled lookups count against their asker until their queries end");
    for (started = 0; started < FLOOD && lookup_has_room("other"); started++)
        lookup_cancel(lookup_start("silent.paddock.test", "other", count_failure, &failures));
    is_int(started, 8, "another asker still has room for a few");

    for (int i = 0; i < FLOOD; i++)
        lookup_cancel(lookup_start("silent.paddock.test", "flood", count_failure, &failures));
    lookup_start("silent.paddock.test", "flood", count_failure, &failures);
    event_base_loop(loop, EVLOOP_ONCE);
    is_int(failures, 1, "a lookup past the limit fails on the next turn of the loop");
    lookup_close();
    ok(lookup_has_room("flood"), "queries that have ended do not count");
    loop_close();
    return tap_done();
}
