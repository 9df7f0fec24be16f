/* Finds an installed kernel, where Jupyter would. */
#pragma once

#include "paddock/base/error.h"

/* The kernel of this name or else this language, as its kernel.json with `folder` added. A failure names what
 * to install. */
json_t *kernelspec_find(const char *language, struct error *err);
/* Replaces this process with the kernel. It returns only with errno set. */
void kernelspec_exec(const json_t *spec, const char *connection_file);
