/* Names and rules. The normal form is stable, is never an address to the C library, and matches itself. */
#include "paddock/base/memory.h"
#include "paddock/net/host.h"

#include <arpa/inet.h>
#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    char once[HOST_RULE_SIZE], twice[HOST_RULE_SIZE];
    struct error err;
    if (host_normalize(text, once, &err) == 0) {
        struct in_addr address;
        int result = host_normalize(once, twice, &err);
        assert(result == 0 && strcmp(once, twice) == 0 && strlen(once) <= 253);
        assert(!inet_aton(once, &address) && host_rule_matches(once, false, once, 443));
    } else {
        json_auto_t *detail = json_string(err.detail);
        assert(detail);
    }
    if (host_rule_normalize(text, once, &err) == 0) {
        int result = host_rule_normalize(once, twice, &err);
        assert(result == 0 && strcmp(once, twice) == 0);
    }
    return 0;
}
