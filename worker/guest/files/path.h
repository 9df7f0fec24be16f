/* Paths inside the sandbox: taking them from a request, opening them, and saying exactly what went wrong. */
#pragma once

#include "paddock/base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

/* The member `name`, or `name`_base64, as an absolute path with no empty or "." segment. */
MUST_CHECK int path_from_request(const json_t *request, const char *name, char path[PATH_MAX],
                                 struct error *err);
/* Copies the segments of `text`, each after a slash; none gives "". Refuses NUL and "..". */
MUST_CHECK int path_clean(const char *text, size_t size, char path[PATH_MAX], struct error *err);
/* Sets "path", and "path_base64" if it is not UTF-8. Returns `object`. */
json_t *path_to_json(json_t *object, const char *path);

/* Turns errno into the API's error: "Cannot VERB PATH: ...". */
int path_fail(struct error *err, const char *verb, const char *path);
/* Fails unless the mode is a regular file's. */
MUST_CHECK int path_require_file(mode_t mode, const char *verb, const char *path, struct error *err);

/* These follow links and return a descriptor, for reading. */
MUST_CHECK int path_open_file(const char *path, struct stat *status, struct error *err);
MUST_CHECK int path_open_folder(const char *path, struct error *err);

/* The folder that holds an absolute path. Returns the path's last segment. */
const char *path_split(const char *path, char folder[PATH_MAX]);
/* Makes a folder and its parents, durably. One that exists is fine. */
MUST_CHECK int path_make_folder(const char *path, struct error *err);
MUST_CHECK int path_sync_parent(const char *path, struct error *err);
