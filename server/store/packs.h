/* How workers reach packs: the URLs that they are given, and the serving of those of a local store. */
#pragma once

#include "server/call/call.h"

/* Answers /internal/snapshot, with URLs for the packs that the result names. */
void packs_answer_worker(struct call *call, const struct result *result);
/* Takes the request if it is for one of the local store's URLs. */
bool packs_receive(struct call *call);
