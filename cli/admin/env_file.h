/* Files of NAME=value lines that hold secrets, as JSON objects of strings. */
#pragma once

#include "paddock/base/error.h"

#define DEV_DEFAULT_DIR "/var/lib/paddock-dev"

json_t *env_file_load(const char *path, struct error *err);
/* Replaces the file atomically and durably, for its owner's eyes only. */
MUST_CHECK int env_file_save(const char *path, json_t *variables, struct error *err);
