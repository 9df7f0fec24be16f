/* Checks the host name and the token of a request for a preview. Neither needs the database, so a stranger
 * causes no query and wakes no sandbox. */
#include "server/api/shares/shares.h"

#include "server/api/shares/acting.h"
#include "server/api/shares/header_list.h"
#include "server/api/shares/notice.h"
#include "server/api/shares/proxy.h"
#include "server/api/shares/share_url.h"

#include <string.h>

static const struct error unknown = {"not_found",
                                     "There is no such preview. Check that all of its address was copied."};
static const struct error no_token = {
    "unauthenticated", "Open the whole link that you were given. If this is a frame, and your browser blocks "
                       "its cookies, open the link in a tab of its own."};
static const struct error foreign = {
    "forbidden",
    "A page of another origin must put the preview's token in the query, as " SHARE_URL_TOKEN "."};

static bool has_cookie(const struct http_request *http, const char *token)
{
    const char *cookies = http_header(http, "Cookie");
    return header_list_has(cookies, ';', REWRITE_FRAME_COOKIE, token) ||
           header_list_has(cookies, ';', REWRITE_COOKIE, token);
}

/* A browser sends the cookie even when another preview's page makes the request, so the cookie alone proves
 * nothing then. A link or a frame on such a page is still let through. */
static bool is_from_other_origin(const struct http_request *http, const char *host)
{
    const char *origin = http_header(http, "Origin"), *site = http_header(http, "Sec-Fetch-Site");
    const char *mode = http_header(http, "Sec-Fetch-Mode"), *named = origin ? strstr(origin, "://") : NULL;
    if (site && (!strcmp(site, "same-origin") || !strcmp(site, "none")))
        return false;
    if (origin)
        return !named || strcasecmp(named + 3, host) != 0;
    return site && mode && strcmp(mode, "navigate") != 0;
}

/* The page's scripts would otherwise find the token in their address. */
static void redirect_without_token(struct http_request *http, const struct rewrite *how, const char *host)
{
    AUTO_FREE char *target = header_list_target_without(http_target(http), SHARE_URL_TOKEN);
    AUTO_FREE char *url = xprintf("%s://%s%s", how->is_secure ? "https" : "http", host, target);
    rewrite_give_cookie(how, http);
    http_append_header(http, "Location", url);
    http_append_header(http, "Cache-Control", "no-store");
    http_respond(http, 302, NULL, NULL, 0);
}

/* Returns whether the request may go on. Otherwise it has been answered. */
static bool check_token(struct http_request *http, const char *host, struct rewrite *how)
{
    const char *query = strchr(http_target(http), '?');
    how->gives_cookie = query && header_list_has(query + 1, '&', SHARE_URL_TOKEN, how->token);
    if (how->gives_cookie && notice_is_for_person(http) && !strcmp(http_method(http), "GET") &&
        *http_target(http) == '/') {
        redirect_without_token(http, how, host);
        return false;
    }
    if (how->gives_cookie || secret_equal(http_header(http, REWRITE_TOKEN_HEADER), how->token))
        return true;
    const struct error *err = !has_cookie(http, how->token)      ? &no_token
                              : is_from_other_origin(http, host) ? &foreign
                                                                 : NULL;
    if (err)
        notice_respond(http, err);
    return !err;
}

bool preview_receive(struct http_request *http)
{
    char id[ID_SIZE];
    const char *host = http_header(http, "Host");
    size_t size = host ? strcspn(host, ".") : 0;
    if (!host || !share_url_is_label(host, size))
        return false;
    struct rewrite how = {.as_localhost = true, .is_secure = share_url_is_secure(http)};
    bool is_private = share_url_read_name(host, size, SHARE_PRIVATE_PREVIEW, id);
    if (!share_url_is_in_domain(host) ||
        !(is_private || share_url_read_name(host, size, SHARE_PUBLIC_PREVIEW, id))) {
        notice_respond(http, &unknown);
        return true;
    }
    if (is_private)
        share_url_token(id, how.token);
    if (is_private && !check_token(http, host, &how))
        return true;
    struct gateway *gateway = gateway_find(id);
    if (!gateway) {
        AUTO_FREE char *lane = acting_lane(id);
        gateway = gateway_new(id, lane, "share_find", json_pack("{s:s,s:s}", "id", id, "kind", "preview"));
    }
    proxy_start(http, gateway, 0, &how, notice_respond);
    return true;
}
