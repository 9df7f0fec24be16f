/* What is served without a key: health, the OpenAPI document and the console. */
#pragma once

#include "server/call/call.h"

void pages_health(struct call *call);
void pages_ready(struct call *call);
void pages_openapi(struct call *call);
void pages_console(struct call *call);
