/* The object store: a local folder, or an S3 bucket. A key is "TENANT/PACK", two UUIDs. */
#pragma once

#include "paddock/base/error.h"
#include "server/store/store_settings.h"

#include <stdbool.h>
#include <stdint.h>

#define STORE_LOCAL_PATH "/internal/store/"

/* Call it before the server gives up root; `user` is who it will become, or NULL. */
MUST_CHECK int store_open(const struct store_settings *settings, const char *user, struct error *err);
/* Ends its background work, and every wait for another try. Call it before offload_close. */
void store_quiesce(void);
void store_close(void);
/* Fails, naming the setting, if the server has no store. */
MUST_CHECK int store_require(struct error *err);

/* A short-lived URL for one method on one object, to be freed; or NULL. A folder's is a path on any server.
 */
char *store_url(const char *method, const char *key, struct error *err);
/* The key that such a path names, to be freed; NULL if it is forged or has expired. */
char *store_verify_url(const char *method, const char *path);

/* The room that a folder had when it was last written to or measured; -1 for a bucket. */
int64_t store_free_bytes(void);

/* These block: call them through offload_start. store_read gives `size` bytes, to be freed. */
void *store_read(const char *key, size_t start, size_t size, struct error *err);
/* Into the caller's memory, for a store that is a folder. */
MUST_CHECK int store_read_folder(const char *key, size_t start, size_t size, void *data, struct error *err);
void store_measure(void);
/* Atomic and durable. Blocks of zeros take no room in a folder. */
MUST_CHECK int store_write(const char *key, const void *data, size_t size, struct error *err);
/* An object that is not there is fine. */
MUST_CHECK int store_remove(const char *key, struct error *err);
