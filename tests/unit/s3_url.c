/* Presigned URLs, against the example in Amazon's description of Signature Version 4. */
/* Links: server/store/s3.c */
#include "paddock/base/memory.h"
#include "server/store/s3.h"
#include "tap.h"

#include <string.h>

static bool accepts(const char *location)
{
    struct store_settings settings = {location, "us-east-1", "AKIAIOSFODNN7EXAMPLE",
                                      "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
    struct error err;
    s3_close();
    return !s3_open(&settings, &err);
}

int main(void)
{
    ok(accepts("https://examplebucket.s3.amazonaws.com:443/"), "a bucket as a host");
    AUTO_FREE char *url = s3_url("GET", "test.txt", 1369353600, 86400);
    is_str(strrchr(url, '=') + 1, "aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404",
           "the signature");
    ok(accepts("http://127.0.0.1:8333/bucket/prefix/"), "plain HTTP on loopback");
    ok(!accepts("http://s3.example.com/bucket"), "no plain HTTP elsewhere");
    ok(!accepts("s3://bucket"), "no other scheme");
    ok(!accepts("https://user:secret@s3.example.com/bucket"), "no secret in the URL");
    s3_close();
    return tap_done();
}
