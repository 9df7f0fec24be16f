/* The URLs of shares. Each holds a *name*: the share's id and a keyed hash of it. So a URL cannot be worked
 * out from a record, and a forged one is refused without asking the database. */
#pragma once

#include "paddock/base/id.h"
#include "paddock/base/secret.h"
#include "paddock/http/server.h"

#define SHARE_URL_TOKEN "paddock_token" /* the query parameter of a private preview */
#define SHARE_URL_LINKS "/links/"

enum share_kind { SHARE_PRIVATE_PREVIEW, SHARE_PUBLIC_PREVIEW, SHARE_LINK };

extern const struct error share_url_no_domain;

/* The server's --preview-domain and --public-url, either of which may be NULL. */
MUST_CHECK int share_url_configure(const char *domain, const char *public_url, struct error *err);
bool share_url_has_domain(void);

/* These three are to be freed. What the settings leave open is taken from `http`, a request to the API, which
 * may be NULL. The first two give NULL if there is no preview domain. */
char *share_url_domain(const struct http_request *http); /* DOMAIN or DOMAIN:PORT */
char *share_url_of_preview(const struct http_request *http, const char *id, bool is_public);
char *share_url_of_link(const struct http_request *http, const char *id, const char *path);

/* Whether a Host header is one label and the preview domain. */
bool share_url_is_in_domain(const char *host);
/* Whether the browser reaches a preview's host by TLS. */
bool share_url_is_secure(const struct http_request *http);
/* Whether these bytes look like a preview's name. */
bool share_url_is_label(const char *text, size_t size);
/* Whether they are the name of a share of this kind. If so, gives its id. */
bool share_url_read_name(const char *text, size_t size, enum share_kind kind, char id[ID_SIZE]);
void share_url_token(const char *id, char token[SECRET_HEX_SIZE]);
