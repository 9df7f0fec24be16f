/* A webhook's secret, and signatures as the Standard Webhooks specification has them. */
#pragma once

#include "paddock/base/error.h"

/* All that these return is to be freed. */
char *webhook_secret_new(void);
char *webhook_secret_seal(const char *tenant_id, const char *webhook_id, const char *secret);
char *webhook_secret_open(const char *tenant_id, const char *webhook_id, const char *sealed,
                          struct error *err);
/* The value of the header Webhook-Signature. */
char *webhook_secret_sign(const char *secret, const char *message_id, const char *timestamp,
                          const char *body);
