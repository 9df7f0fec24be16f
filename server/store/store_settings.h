/* What the operator says of the object store. */
#pragma once

#include "server/store/credential_source.h"

#define STORE_URL_SECONDS 900

struct store_settings {
    const char *location; /* a folder or a bucket's URL; NULL if there is no store */
    const char *region;
    struct credential_source credentials;
};
