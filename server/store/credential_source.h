/* Where a bucket's credentials come from. These are the ways of AWS's own SDKs, but for the instance metadata
 * service, which is never asked. */
#pragma once

#include "paddock/base/error.h"
#include "paddock/http/fetch.h"

#include <stdbool.h>
#include <time.h>

/* Each member is NULL or "" if it is not set. The first group that is set counts. */
struct credential_source {
    const char *access_key, *secret_key, *session_token;
    const char *aws_access_key, *aws_secret_key, *aws_session_token;
    const char *identity_file, *role, *session_name, *sts_url;
    const char *file, *profile;
    const char *container_url, *container_token, *container_token_file;
};

struct credentials {
    char access_key[256], secret_key[256];
    char token[8192]; /* empty for a lasting key */
    time_t expires;   /* 0 if it is not known */
};

enum credential_kind { CREDENTIALS_FIXED, CREDENTIALS_WEB_IDENTITY, CREDENTIALS_FILE, CREDENTIALS_CONTAINER };

/* Gives the kind, or -1 if no group is set or one is set wrongly. */
MUST_CHECK int credential_source_check(const struct credential_source *source, struct error *err);
/* This blocks, unless the kind is CREDENTIALS_FIXED. No secret is in `err`. */
MUST_CHECK int credential_source_load(const struct credential_source *source, const char *region,
                                      struct credentials *loaded, struct error *err);

/* The three formats. The file's text is changed. */
MUST_CHECK int credential_source_parse_file(char *text, const char *profile, struct credentials *parsed,
                                            struct error *err);
MUST_CHECK int credential_source_parse_sts(const struct http_fetch *fetch, struct credentials *parsed,
                                           struct error *err);
MUST_CHECK int credential_source_parse_container(const struct http_fetch *fetch, struct credentials *parsed,
                                                 struct error *err);
