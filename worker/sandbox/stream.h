/* GET /stream: joins a server's connection to a helper in the sandbox. */
#pragma once

#include "paddock/http/server.h"
#include "worker/sandbox/sandbox.h"

void stream_serve(struct http_request *request);
/* Closes the streams that have reached the guest. */
void stream_end_all(struct sandbox *sandbox);
