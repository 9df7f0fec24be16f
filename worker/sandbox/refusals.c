#include "worker/sandbox/refusals.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "worker/uplink/report.h"

#define MAX_DESTINATIONS 20
#define MAX_REPORTS 32
#define LINGER_SECONDS 0.02 /* the command often ends at once */

static bool has_optional(const json_t *entry, const char *member, const char *text)
{
    return text ? json_is(entry, member, text) : !json_get(entry, member);
}

/* The destination's or the request's place in the list, or the list's size. */
static size_t find(const json_t *list, const struct egress_notice *notice)
{
    size_t i;
    json_t *entry;
    json_array_foreach (list, i, entry)
        if (json_is(entry, "host", notice->host) && json_int(entry, "port") == notice->port &&
            has_optional(entry, "method", notice->method) && has_optional(entry, "path", notice->path))
            break;
    return i;
}

void refusals_note(struct refusals *refusals, const struct egress_notice *notice)
{
    size_t place = find(refusals->list, notice);
    const json_t *known = json_array_get(refusals->list, place);
    /* Getting through ends a wait for a person, but does not undo a refusal. */
    if (notice->reason ? place == MAX_DESTINATIONS : !json_is(known, "reason", "approval_pending"))
        return;
    json_auto_t *entry = must(json_pack("{ss si ss? ss? ss* ss*}", "host", notice->host, "port", notice->port,
                                        "reason", notice->reason, "approval_id", notice->approval_id,
                                        "method", notice->method, "path", notice->path));
    if (json_equal(entry, known))
        return;
    if (!refusals->list)
        refusals->list = json_array();
    if (known)
        json_array_set(refusals->list, place, entry);
    else
        json_array_append(refusals->list, entry);
    if (refusals->reports == MAX_REPORTS)
        return;
    refusals->reports++;
    report_add(
        &(struct report){.item = json_pack("{ss ss ss s[O]}", "kind", "refusals", "scope_id",
                                           notice->scope_id, "id", notice->command_id, "refusals", entry),
                         .linger = LINGER_SECONDS});
}

void refusals_clear(struct refusals *refusals)
{
    json_decref(TAKE(refusals->list));
}
