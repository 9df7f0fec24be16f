/* A call whose receipt had to make room is never taken for a new one. */
/* Links: worker/guest/files/receipts.c */
#include "worker/guest/files/receipts.h"

#include "paddock/base/file.h"
#include "tests/unit/tap.h"

int main(void)
{
    static struct receipts receipts;
    struct error err;
    ok(!receipts_find(&receipts, ""), "a call with no key matches no free place");
    receipts_drop(receipts_add(&receipts, "failed", 5, &err));
    ok(!receipts_find(&receipts, "failed"), "a dropped receipt is gone");
    receipts_add(&receipts, "first", 10, &err);
    for (int i = 1; i < RECEIPTS_MAX; i++)
        receipts_add(&receipts, PATH("call %d", i), 100 + i, &err);
    ok(receipts_find(&receipts, "first") != NULL, "a full table has them all");
    ok(receipts_add(&receipts, "slow", 7, &err) != NULL, "an old call is new while nothing is forgotten");
    ok(!receipts_find(&receipts, "first"), "the oldest receipt made room");
    ok(!receipts_add(&receipts, "first", 10, &err), "its call is refused");
    is_str(err.code, "outcome_unknown", "as one whose outcome is unknown");
    ok(receipts_add(&receipts, "later", 11, &err) != NULL, "a later call is new");
    return tap_done();
}
