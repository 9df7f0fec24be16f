/* What `paddock dev` does through the API, as the operator, to make a stack ready for use. */
#pragma once

#include "cli/client/client.h"

MUST_CHECK int seed_await_server(struct client *api, struct error *err);
/* Waits until the worker at this URL has synced. */
MUST_CHECK int seed_await_worker(struct client *api, const char *worker_url, struct error *err);
/* An admin key of the tenant `dev`, to be freed: `old_key`, which may be NULL, if that still works. */
char *seed_tenant(struct client *api, const char *old_key, struct error *err);
/* Adds the image `busybox` unless it is there, building it under `dir`, and waits until it is ready. */
MUST_CHECK int seed_image(struct client *api, const char *dir, struct error *err);
