#include "paddock/base/stored_secret.h"

#include "paddock/base/memory.h"
#include "paddock/base/secret.h"

/* Only the subject can hold a space, so it comes last. */
static char *context_of(const struct stored_secret *secret)
{
    return xprintf("secret %s %s %s", secret->tenant_id, secret->name, secret->subject);
}

char *stored_secret_seal(const struct stored_secret *secret, const char *value)
{
    AUTO_FREE char *context = context_of(secret);
    return secret_seal(context, value);
}

char *stored_secret_open(const struct stored_secret *secret, const char *sealed, struct error *err)
{
    AUTO_FREE char *context = context_of(secret);
    return secret_open(context, sealed, err);
}
