/* The store in an S3 bucket. Every request, the server's own too, goes to a presigned URL. */
#pragma once

#include "paddock/base/error.h"
#include "server/store/store_settings.h"

/* Also begins to probe the bucket, in the background, until it works. */
MUST_CHECK int s3_open(const struct store_settings *settings, struct error *err);
void s3_quiesce(void);
void s3_close(void);

/* As in store.h. */
char *s3_url(const char *method, const char *key, struct error *err);
void *s3_read(const char *key, size_t start, size_t size, struct error *err);
MUST_CHECK int s3_write(const char *key, const void *data, size_t size, struct error *err);
MUST_CHECK int s3_remove(const char *key, struct error *err);
