/* The object store: a local folder, or an S3 bucket. A key is "TENANT/PACK", two UUIDs. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

#define STORE_URL_SECONDS 900
#define STORE_LOCAL_PATH "/internal/store/"

struct store_settings {
    const char *location; /* a folder or a bucket's URL; NULL if there is no store */
    const char *region, *access_key, *secret_key;
};

/* Call it before the server gives up root; `user` is who it will become, or NULL. */
MUST_CHECK int store_open(const struct store_settings *settings, const char *user, struct error *err);
void store_close(void);
/* Fails, naming the setting, if the server has no store. */
MUST_CHECK int store_require(struct error *err);

/* A short-lived URL for one method on one object, to be freed. A folder's is a path on any server. */
char *store_url(const char *method, const char *key);
/* The key that such a path names, to be freed; NULL if it is forged or has expired. */
char *store_verify_url(const char *method, const char *path);

/* These block: call them through offload_start. store_read gives `size` bytes, to be freed. */
void *store_read(const char *key, size_t start, size_t size, struct error *err);
/* Atomic and durable. Blocks of zeros take no room in a folder. */
MUST_CHECK int store_write(const char *key, const void *data, size_t size, struct error *err);
/* An object that is not there is fine. */
MUST_CHECK int store_remove(const char *key, struct error *err);
