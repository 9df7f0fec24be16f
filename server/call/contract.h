/* docs/openapi.yaml, built into the server as the one statement of what each route takes. */
#pragma once

#include "paddock/http/server.h"
#include "server/call/route.h"

/* Fails unless every route of the table is in the document. */
MUST_CHECK int contract_open(struct error *err);
void contract_close(void);

/* Adds the request's query parameters, and the headers that the route takes, to `params`. */
MUST_CHECK int contract_gather(const struct route *route, const struct http_request *http, json_t *params,
                               struct error *err);
/* Validates both, fills in defaults, and puts values in their normal form. */
MUST_CHECK int contract_check(const struct route *route, json_t *params, json_t **body, struct error *err);
/* The same for the parameters alone. */
MUST_CHECK int contract_check_params(const struct route *route, json_t *params, struct error *err);
