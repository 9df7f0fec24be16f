/* How long names are kept, and how many. */
#include "paddock/net/name_cache.h"
#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "tap.h"

static size_t kept(const char *name, double now)
{
    size_t count = 0;
    AUTO_FREE struct address *addresses = name_cache_get(name, &count, now);
    return addresses ? count : 0;
}

int main(void)
{
    static const struct address addresses[NAME_CACHE_ADDRESSES + 1];
    name_cache_put("short", addresses, 2, 5, 100);
    name_cache_put("long", addresses, 1, 86400, 100);
    name_cache_put("zero", addresses, 1, 0, 100);
    name_cache_put("many", addresses, COUNT(addresses), 5, 100);
    ok(kept("short", 104) == 2 && !kept("short", 105), "a name is kept for its time to live");
    ok(kept("long", 159) == 1 && !kept("long", 160), "and for no more than a minute");
    ok(!kept("zero", 100), "a time to live of 0 is honoured");
    ok(!kept("many", 100), "a name's addresses are never kept in part");

    name_cache_clear();
    for (int i = 0; i < NAME_CACHE_NAMES; i++)
        name_cache_put(PATH("%d", i), addresses, 1, 5, 100);
    ok(kept("0", 100) == 1, "a full cache has its first name");
    name_cache_put("one more", addresses, 1, 5, 100);
    ok(kept("0", 100) && !kept("1", 100) && kept("2", 100), "it drops the name that was used longest ago");
    name_cache_clear();
    return tap_done();
}
