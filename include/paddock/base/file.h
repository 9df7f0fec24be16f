/* Blocking helpers for the product's own files. Not for a tenant's paths: these follow links. */
#pragma once

#include "paddock/base/error.h"

#include <limits.h>
#include <sys/types.h>

/* A formatted path that lives until the end of the enclosing block. */
#define PATH(...) file_path((char[PATH_MAX]){0}, __VA_ARGS__)
char *file_path(char *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* These three return -1 with errno set. file_read_all is short only at the end of the file. */
MUST_CHECK int file_write_all(int fd, const void *data, size_t size);
/* For a part of a file that is a hole: blocks of zeros are left out, so it may need extending afterwards. */
MUST_CHECK int file_write_sparse(int fd, const void *data, size_t size, off_t offset);
MUST_CHECK ssize_t file_read_all(int fd, void *data, size_t size);

/* The contents, of at most 16 MiB, with a NUL after them. To be freed. */
char *file_load(const char *path, struct error *err);
json_t *file_load_json(const char *path, struct error *err);
/* Replaces the file atomically. It is not synced. */
MUST_CHECK int file_save(const char *path, const char *text, mode_t mode, struct error *err);
MUST_CHECK int file_save_json(const char *path, const json_t *value, struct error *err);
/* Syncs a file or a folder. */
MUST_CHECK int file_sync(const char *path, struct error *err);
/* Makes a folder and its parents; one that exists is fine. */
MUST_CHECK int file_make_folder(const char *path, mode_t mode, struct error *err);
/* Closes every descriptor but the standard three. */
MUST_CHECK int file_close_others(void);
