/* A command as it is stored and shown. */
#pragma once

#include <jansson.h>

/* `argv` as a shell would take it, or else `command`, with the passwords in URLs masked, cut at 128 KiB. */
json_t *display_command(const json_t *command, const json_t *argv);
