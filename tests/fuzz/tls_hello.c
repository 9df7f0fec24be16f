/* TLS hellos. A name that is found is in normal form, and no shorter input gives another. */
/* Links: worker/proxy/hello.c */
#include "worker/proxy/hello.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char name[HOST_SIZE], again[HOST_SIZE];
    struct error err;
    if (hello_server_name(data, size, name) != 1)
        return 0;
    int result = host_normalize(name, again, &err);
    assert(result == 0 && strcmp(name, again) == 0);
    result = hello_server_name(data, size / 2, again);
    assert(result == 0 || (result == 1 && strcmp(name, again) == 0));
    return 0;
}
