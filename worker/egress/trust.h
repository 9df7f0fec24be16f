/* The worker's certificate authority, in STATE_DIR/authority.pem, and what a sandbox needs in order to trust
 * it. */
#pragma once

#include "paddock/base/error.h"

/* Makes the authority the first time. */
MUST_CHECK int trust_open(struct error *err);
/* A worker must start even if its file system has no room for the authority. A job calls this before each
 * launch, so that no sandbox trusts an authority which the next worker would not have. */
MUST_CHECK int trust_catch_up(struct error *err);
void trust_close(void);

/* These three are PEM. This one has the key, and is for the proxy alone. */
const char *trust_authority(void);
const char *trust_certificate(void);
/* The host's own authorities, for a sandbox whose image has none. It may be empty. */
const char *trust_public_roots(void);
