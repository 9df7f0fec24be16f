/* The sandboxes of this worker, by scope. */
#pragma once

#include <stdbool.h>

/* Whether a sandbox that is starting, running or stopping has this image under it. */
bool sandbox_uses_image(const char *digest);
