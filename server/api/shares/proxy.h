/* Passes one request to an app in a sandbox, and its answer back. */
#pragma once

#include "server/api/shares/gateway.h"
#include "server/api/shares/rewrite.h"

/* Answers a failure that comes before the app's answer has begun. */
typedef void proxy_refuse(struct http_request *http, const struct error *err);

/* Takes the request. With a `port` of 0, it goes to the gateway's own. */
void proxy_start(struct http_request *http, struct gateway *gateway, int port, const struct rewrite *how,
                 proxy_refuse *refuse);
