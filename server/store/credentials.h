/* The bucket's current credentials. Those that can change are loaded again in good time, on a thread. */
#pragma once

#include "server/store/credential_source.h"

/* Fails only for wrong settings. A source that does not answer is logged, and asked again. */
MUST_CHECK int credentials_open(const struct credential_source *source, const char *region,
                                struct error *err);
/* Ends the refreshing. */
void credentials_close(void);
/* From any thread. Fails with `no_capacity` while the first load is under way, and with `store_unavailable`
 * if there are none that have not expired. */
MUST_CHECK int credentials_get(struct credentials *copy, struct error *err);
