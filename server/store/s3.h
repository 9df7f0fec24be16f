/* The store in an S3 bucket. Every request, the server's own too, goes to a presigned URL. */
#pragma once

#include "server/store/store.h"

#include <time.h>

MUST_CHECK int s3_open(const struct store_settings *settings, struct error *err);
void s3_close(void);
/* Signature Version 4, in the query. To be freed. */
char *s3_url(const char *method, const char *key, time_t now, long seconds);

/* As in store.h. */
void *s3_read(const char *key, size_t start, size_t size, struct error *err);
MUST_CHECK int s3_write(const char *key, const void *data, size_t size, struct error *err);
MUST_CHECK int s3_remove(const char *key, struct error *err);
