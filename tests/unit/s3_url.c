/* Presigned URLs, against the example in Amazon's description of Signature Version 4. */
/* Links: server/store/s3_url.c */
#include "server/store/s3_url.h"
#include "paddock/base/memory.h"
#include "tap.h"

#include <string.h>

static bool accepts(const char *location)
{
    struct error err;
    s3_url_close();
    return !s3_url_open(location, "us-east-1", &err);
}

int main(void)
{
    static const struct credentials example = {.access_key = "AKIAIOSFODNN7EXAMPLE",
                                               .secret_key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
    ok(accepts("https://examplebucket.s3.amazonaws.com:443/"), "a bucket as a host");
    AUTO_FREE char *url = s3_url_sign(&example, "GET", "test.txt", 1369353600, 86400);
    is_str(strrchr(url, '=') + 1, "aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404",
           "the signature");
    ok(accepts("http://127.0.0.1:8333/bucket/prefix/"), "plain HTTP on loopback");
    ok(!accepts("http://s3.example.com/bucket"), "no plain HTTP elsewhere");
    ok(!accepts("s3://bucket"), "no other scheme");
    ok(!accepts("https://user:secret@s3.example.com/bucket"), "no secret in the URL");
    s3_url_close();
    return tap_done();
}
