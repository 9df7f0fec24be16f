/* Moving a stopped disk between workers: the target fetches it from the source, a piece at a time. */
#pragma once

#include "paddock/http/server.h"

/* Takes `offer` and `fetch` of a sync's answer. A fetch that is no longer listed is given up. */
void move_sync(const json_t *answer);
/* Answers GET /disk/OFFSET, if the request is that and shows the ticket of an offer. */
bool move_serve(struct http_request *request);
/* Call it before job_close. */
void move_close(void);
