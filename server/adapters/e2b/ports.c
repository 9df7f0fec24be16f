#include "server/adapters/e2b/ports.h"

#include "server/adapters/e2b/access.h"
#include "server/api/shares/acting.h"
#include "server/api/shares/notice.h"
#include "server/api/shares/proxy.h"
#include "server/api/shares/share_url.h"

#include <ctype.h>
#include <string.h>

#define TOKEN_HEADER "E2B-Traffic-Access-Token"
#define ID_DIGITS 32
#define ENVD_PORT 49983
#define INTERPRETER_PORT 49999

/* 0 unless the text starts with a port's number, and that is followed by `end`. */
static int read_number(const char *text, char end)
{
    size_t digits = strspn(text, "0123456789");
    long number = digits <= 5 && text[digits] == end ? strtol(text, NULL, 10) : 0;
    return number <= UINT16_MAX ? (int)number : 0;
}

static bool read_sandbox(const char *text, char sandbox[ID_DIGITS + 1])
{
    size_t size = 0;
    for (; size < ID_DIGITS && isxdigit((unsigned char)text[size]); size++)
        sandbox[size] = (char)tolower((unsigned char)text[size]);
    if (size == ID_DIGITS && (!text[size] || text[size] == '.'))
        return true;
    *sandbox = '\0';
    return false;
}

bool e2b_port_of(const struct http_request *http, struct e2b_port *port)
{
    const char *host = http_header(http, "Host"), *number = http_header(http, "E2b-Sandbox-Port");
    *port = (struct e2b_port){.number = host ? read_number(host, '-') : 0};
    port->by_host = host && port->number && read_sandbox(strchr(host, '-') + 1, port->sandbox);
    if (port->by_host || !number)
        return port->by_host;
    const char *id = http_header(http, "E2b-Sandbox-Id");
    port->number = read_number(number, '\0');
    read_sandbox(id ? id : "", port->sandbox);
    return true;
}

static void refuse(struct http_request *http, const struct error *err)
{
    struct e2b_port port;
    bool is_gone = !strcmp(err->code, "not_found") || !strcmp(err->code, "scope_deleted") ||
                   !strcmp(err->code, "scope_paused");
    bool is_closed = !strcmp(err->code, "port_closed");
    err = is_gone ? &(const struct error){"bad_gateway", "The sandbox was not found"} : err;
    if (notice_is_for_person(http)) {
        notice_respond(http, err);
        return;
    }
    e2b_port_of(http, &port);
    const char *message = is_closed ? "The sandbox is running but port is not open" : err->detail;
    json_auto_t *body = json_pack("{s:s,s:o,s:i,s:o*}", "sandboxId", port.sandbox, "message",
                                  json_from_bytes(message, strlen(message)), "code", error_status(err->code),
                                  "port", is_closed ? json_integer(port.number) : NULL);
    http_add_header(http, "Cache-Control", "no-store");
    http_respond_json(http, error_status(err->code), body);
}

/* An app may have its own use for X-Access-Token, so that is withheld only if it holds one of our tokens. */
static bool is_credential(const char *name, const char *value)
{
    json_auto_t *claims = strcasecmp(name, "X-Access-Token") ? NULL : e2b_token_open(E2B_ACCESS_TOKEN, value);
    return claims || !strcasecmp(name, TOKEN_HEADER);
}

static struct gateway *gateway_of(const struct http_request *http, const struct e2b_port *port)
{
    json_auto_t *scope = e2b_scope_id(port->sandbox);
    json_auto_t *claims = e2b_token_open(E2B_TRAFFIC_TOKEN, http_header(http, TOKEN_HEADER));
    json_t *acting = json_equal(json_get(claims, "scope"), scope) ? claims : NULL;
    AUTO_FREE char *name =
        xprintf("%s %s %s", port->sandbox, json_str(acting, "key_hash"), json_str(acting, "paddock_owner"));
    struct gateway *gateway = gateway_find(name);
    if (gateway)
        return gateway;
    AUTO_FREE char *lane =
        acting ? acting_lane(json_str(acting, "tenant_id")) : xstrdup(DATABASE_LANE_STRANGERS);
    return gateway_new(name, lane, "e2b_ports_find",
                       json_pack("{s:O,s:O*}", "scope", scope, "acting", acting));
}

bool e2b_port_receive(struct http_request *http)
{
    struct e2b_port port;
    /* Paddock itself serves the ports of envd and the interpreter, through the table of routes. */
    if (!e2b_port_of(http, &port) || port.number == ENVD_PORT || port.number == INTERPRETER_PORT)
        return false;
    struct rewrite how = {.is_secure = port.by_host ? share_url_is_secure(http) : http_is_secure(http),
                          .on_api_origin = !port.by_host,
                          .is_credential = is_credential};
    if (!port.number || !*port.sandbox)
        refuse(http, &(struct error){"invalid_request", "Send a port's number in E2b-Sandbox-Port, and the "
                                                        "sandbox's id in E2b-Sandbox-Id."});
    else if (port.by_host && !share_url_has_domain())
        refuse(http, &share_url_no_domain);
    else if (port.by_host && !share_url_is_in_domain(http_header(http, "Host")))
        refuse(http,
               &(struct error){"invalid_request",
                               "This host is not under the server's --preview-domain. Use get_host's."});
    else
        proxy_start(http, gateway_of(http, &port), port.number, &how, refuse);
    return true;
}
