/* A sandbox's file as a browser's download. */
#pragma once

#include "server/call/call.h"

/* Adds the headers that name the file and keep it from running as a page. Gives its media type. */
const char *attachment_describe(struct call *call, const char *path);
