/* Making a webhook, whose secret is shown once. */
#pragma once

#include "server/call/call.h"

void webhooks_create(struct call *call);
