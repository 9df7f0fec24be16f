/* The three formats of a bucket's credentials, and S3's errors. */
/* Links: server/store/credential_source.c */
#include "paddock/base/memory.h"
#include "paddock/http/aws.h"
#include "server/store/credential_source.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

static void check(int failed, const struct credentials *parsed)
{
    assert(failed || (*parsed->access_key && *parsed->secret_key && parsed->expires >= 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_fetch fetch = {.status = 400, .reply = (char *)data, .reply_size = size};
    AUTO_FREE char *text = memcpy(xcalloc(size + 1), data, size);
    struct credentials parsed;
    struct error err;
    char outcome[AWS_OUTCOME_SIZE];
    check(credential_source_parse_file(text, "default", &parsed, &err), &parsed);
    check(credential_source_parse_sts(&fetch, &parsed, &err), &parsed);
    check(credential_source_parse_container(&fetch, &parsed, &err), &parsed);
    assert(!strpbrk(aws_outcome(&fetch, outcome), "<>\"\r\n"));
    return 0;
}
