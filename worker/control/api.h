/* The routes that servers call. */
#pragma once

#include "paddock/http/server.h"

void api_serve(struct http_request *request);
/* Refuses new work from now on. */
void api_quiesce(void);
