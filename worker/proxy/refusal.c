/* Every reason for a refusal, with its status and its message. docs/network.md lists them too. */
#include "worker/proxy/refusal.h"

#include "paddock/base/memory.h"

#include <string.h>

static const struct reason {
    const char *code;
    int status;
    const char *detail;
} reasons[] = {
    {"not_allowed", 403, "no rule or grant allows it; add it to the scope's network.allow"},
    {"network_off", 403, "the scope's network mode is \"none\""},
    {"denied_by_rule", 403, "it matches a rule in network.deny, of the scope or its tenant"},
    {"denied", 403, "a person denied it, or its approval lapsed"},
    {"recently_denied", 403, "a person denied it within the last 30 seconds"},
    {"not_interactive", 403, "no rule or grant allows it, and this command may not ask for approval"},
    {"approval_pending", 403, "nobody has decided yet; try again once the approval is granted"},
    {"too_many_approvals", 403, "this sandbox has asked for too many approvals; decide those, or add a rule"},
    {"server_unreachable", 403, "it needs a person's approval, and the worker cannot reach a Paddock server"},
    {"grant_ended", 403, "its grant expired or was revoked; try again to ask for another"},
    {"ip_literal", 403, "sandboxes reach hosts by name only"},
    {"private_address", 403, "the name leads to an address that is not public; only an operator's pin may"},
    {"blocked_address", 403, "the name leads to an address that the operator has blocked"},
    {"pin_needs_rule", 403, "the mode \"open\" reaches public hosts only; add a rule for this pinned name"},
    {"pin_changed", 403, "the operator changed or removed its pin; try again"},
    {"host_mismatch", 403, "the Host header names another host"},
    {"request_denied", 403,
     "the rules in network.requests, of the scope or its tenant, do not allow this method and path"},
    {"ambiguous_path", 403, "servers could read its path in different ways"},
    {"trace_refused", 403, "TRACE would echo the request's headers"},
    {"now_inspected", 403, "the host has been given a secret or a request rule; connect again"},
    {"http2_only", 400, "this host is inspected, so its client must offer HTTP/1.1"},
    {"client_tls_failed", 400, "the client did not accept the proxy's certificate"},
    {"origin_certificate", 502, "the host's certificate was not accepted"},
    {"origin_tls_failed", 502, "the host did not keep to TLS 1.2 or 1.3"},
    {"bad_request", 400, "the body's chunked framing is malformed"},
    {"request_timeout", 408, "the request did not arrive within 30 seconds"},
    {"head_too_large", 431, "the request's line and headers are larger than 64 KiB"},
    {"name_not_found", 502, "DNS has no address for it; check the spelling"},
    {"dns_failed", 502, "the worker's name servers did not answer"},
    {"connect_failed", 502, "the host refused the connection, or did not answer"},
    {"bad_response", 502, "the host did not answer in HTTP/1"},
    {"too_many_connections", 503, "too many connections are open; close some"},
    {"record_backlog", 503, "too many connections are waiting to be recorded; try again shortly"},
    {"record_quota", 403,
     "the tenant has reached its quota max_network_record_bytes; ask the operator for more"},
};

static const struct reason *find(const char *code)
{
    for (size_t i = 0; i < COUNT(reasons); i++)
        if (strcmp(reasons[i].code, code) == 0)
            return &reasons[i];
    return &reasons[0];
}

const char *refusal_reason(const char *text)
{
    return find(text)->code;
}

/* Most clients show only the status line of a failed CONNECT, so the reason is there too. */
int refusal_write(const struct refusal *refusal, struct evbuffer *out)
{
    const struct reason *reason = find(refusal->reason);
    AUTO_FREE char *target =
        *refusal->host ? xprintf("%s:%d", refusal->host, refusal->port) : xstrdup("this request");
    AUTO_FREE char *body =
        xprintf("Paddock refused %s (%s): %s.\n%s%s%s", target, reason->code,
                refusal->detail ? refusal->detail : reason->detail, *refusal->approval_id ? "Approval: " : "",
                refusal->approval_id, *refusal->approval_id ? "\n" : "");
    evbuffer_add_printf(out, "HTTP/1.1 %d Refused by Paddock: %s\r\nPaddock-Reason: %s\r\n", reason->status,
                        reason->code, reason->code);
    if (*refusal->approval_id)
        evbuffer_add_printf(out, "Paddock-Approval: %s\r\n", refusal->approval_id);
    evbuffer_add_printf(out,
                        "Content-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\n"
                        "Cache-Control: no-store\r\nConnection: close\r\n\r\n%s",
                        strlen(body), body);
    return reason->status;
}
