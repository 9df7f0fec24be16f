/* Presigned URLs for the objects in a bucket. */
#pragma once

#include "server/store/credential_source.h"

MUST_CHECK int s3_url_open(const char *location, const char *region, struct error *err);
void s3_url_close(void);
/* Signature Version 4, in the query. Only Host is signed, so a request to it must have no Content-Type and no
 * X-Amz header. To be freed. */
char *s3_url_sign(const struct credentials *credentials, const char *method, const char *key, time_t now,
                  long seconds);
