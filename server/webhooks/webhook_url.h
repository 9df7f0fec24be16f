/* A webhook's URL. */
#pragma once

#include "paddock/net/host.h"

struct webhook_url {
    char host[HOST_SIZE];
    int port;
};

/* Gives its normal form, to be freed; or fails with "invalid_request". No message quotes the path, which may
 * hold a token. */
char *webhook_url_parse(const char *text, struct webhook_url *url, struct error *err);
