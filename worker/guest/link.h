/* The guest's connections to the worker. */
#pragma once

#include "paddock/base/error.h"

/* Keeps the control connection up from now on. */
void link_open(const char *token);
/* Sends a frame on the control connection; it is dropped if the worker is away. */
void link_send(const json_t *head, const void *data, size_t size);
/* For a forked helper: a blocking connection that has sent `hello`, or -1. The process forgets the token. */
int link_dial_once(json_t *hello);
