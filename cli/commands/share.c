/* The verbs for previews and file links. */
#include "cli/commands/verbs.h"

#define FIELD_EXPIRES                                                                                        \
    {                                                                                                        \
        "expires", "expires_seconds", "SECONDS", "how long it lasts (default 3600)", FIELD_JSON              \
    }

const struct resource_verb verbs_preview[] = {
    {"create", "Give a port of the sandbox a URL that a browser can open", "POST",
     "/v1/scopes/{scope}/previews",
     FIELDS({NULL, "port", "PORT", NULL, FIELD_JSON},
            {"public", "public", NULL, "let its host answer anybody, with no token", FIELD_FLAG},
            FIELD_EXPIRES)},
    {"list", "List a scope's live previews", "GET", "/v1/scopes/{scope}/previews",
     .columns = "id port public expires_at"},
    {"get", "Show a preview, with its URL", "GET", "/v1/previews/{}", FIELDS(FIELD_ID)},
    {"delete", "End a preview, and its open connections", "DELETE", "/v1/previews/{}", FIELDS(FIELD_ID)},
    {0},
};

const struct resource_verb verbs_link[] = {
    {"create", "Make a URL that downloads or uploads one file, with no key", "POST",
     "/v1/scopes/{scope}/links",
     FIELDS({NULL, "path", "PATH"},
            {"method", "method", "METHOD", "GET to download (default), or PUT to upload"},
            {"max-bytes", "max_bytes", "N", "the largest upload (default 100 MiB)", FIELD_JSON},
            FIELD_EXPIRES)},
    {"list", "List a scope's live links", "GET", "/v1/scopes/{scope}/links",
     .columns = "id method expires_at path"},
    {"get", "Show a link, with its URL", "GET", "/v1/links/{}", FIELDS(FIELD_ID)},
    {"delete", "End a link, and its transfers", "DELETE", "/v1/links/{}", FIELDS(FIELD_ID)},
    {0},
};
