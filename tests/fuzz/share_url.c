/* Links: server/api/shares/share_url.c */
/* Whatever is taken as the preview domain gives URLs that lead back to their share, and no input is a name.
 */
#include "server/api/shares/share_url.h"

#include "paddock/base/memory.h"

#include <assert.h>
#include <string.h>

#define ID "0b5c1f0e-7d6a-4c3b-9a21-5e8f7d6c4b3a"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char key[SECRET_HEX_SIZE];
    struct error err;
    char id[ID_SIZE];
    if (!*key && secret_use_sealing_key(memset(key, '1', sizeof key - 1), &err))
        abort();
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    assert(!share_url_read_name(text, strlen(text), SHARE_PUBLIC_PREVIEW, id));
    assert(!share_url_read_name(text, strlen(text), SHARE_LINK, id));
    if (share_url_configure(text, NULL, &err))
        return 0;
    AUTO_FREE char *url = share_url_of_preview(NULL, ID, true);
    char *host = strstr(url, "://") + 3;
    *strchr(host, '/') = '\0';
    assert(share_url_is_in_domain(host) && share_url_is_label(host, strcspn(host, ".")));
    assert(!share_url_read_name(host, strcspn(host, "."), SHARE_PRIVATE_PREVIEW, id));
    assert(share_url_read_name(host, strcspn(host, "."), SHARE_PUBLIC_PREVIEW, id) && !strcmp(id, ID));
    return 0;
}
