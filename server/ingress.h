/* Where a request comes in: cross-origin rules, its route, its key, and only then its body. */
#pragma once

#include "paddock/http/server.h"

/* `origins` is the array of web origins that may call the API, or NULL. */
void ingress_allow_origins(json_t *origins);
void ingress_receive(struct http_request *http);
