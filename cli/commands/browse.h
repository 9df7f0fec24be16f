/* Paths in a sandbox, as people type them. */
#pragma once

#include "cli/client/session.h"

/* The absolute path; a relative one starts at /workspace. To be freed. */
char *browse_path(const char *typed);
/* The API's path for `route` ("files" or "archive") on a path in the session's scope. To be freed. */
char *browse_url(const struct session *session, const char *route, const char *path);
/* Calls /files/OPERATION on an absolute path. Takes `body`, which may be NULL. */
json_t *browse_call(struct session *session, const char *operation, const char *path, json_t *body,
                    struct error *err);
