/* Links: server/api/shares/header_list.c */
/* What is taken out of a list is no longer in it, and a list without it is left as it is. */
#include "server/api/shares/header_list.h"

#include "paddock/base/memory.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"token", NULL};
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    AUTO_FREE char *rest = header_list_without(text, ';', names);
    AUTO_FREE char *again = header_list_without(rest, ';', names);
    AUTO_FREE char *target = header_list_target_without(text, "token");
    const char *query = strchr(target, '?');
    assert(!header_list_has(rest, ';', "token", "secret"));
    assert(!strcmp(again, rest));
    assert(!query || !header_list_has(query + 1, '&', "token", "secret"));
    assert(strcasestr(text, "token") || (!strcmp(target, text) && !strcmp(rest, text + strspn(text, " \t"))));
    return 0;
}
