#include "worker/egress/egress.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/map.h"
#include "paddock/base/memory.h"
#include "paddock/net/host.h"
#include "worker/egress/child.h"
#include "worker/egress/errands.h"
#include "worker/egress/trust.h"
#include "worker/uplink/report.h"

#include <string.h>
#include <unistd.h>

#define QUEUED_MAX 640 /* a sandbox's connections that the proxy has not taken yet */
#define FEW_QUEUED 16

struct egress {
    LIST_ENTRY(egress) link;
    char scope_id[ID_SIZE];
    struct policy *policy; /* the newest that came, or NULL */
    bool policy_is_void;   /* a malformed policy came later, so nothing is allowed */
    bool is_known;         /* to the proxy */
    json_t *told;          /* the policy that the proxy has */
    size_t queued;
    uint64_t queue_empty_at; /* `queued` is 0 again once the conduit has sent this many descriptors */
};

static LIST_HEAD(, egress) all;
static struct map by_scope;
static struct egress_events events;
static bool is_stopping;

static struct egress *find_known(const char *scope_id)
{
    struct egress *egress = map_get(&by_scope, scope_id);
    return egress && egress->is_known ? egress : NULL;
}

static void report_no_holds(const struct egress *egress)
{
    report_item(json_pack("{s:s,s:s,s:[]}", "kind", "holds", "scope_id", egress->scope_id, "holds"));
}

static void report_revision(const struct egress *egress, json_int_t revision)
{
    report_item(
        json_pack("{s:s,s:s,s:I}", "kind", "network", "scope_id", egress->scope_id, "revision", revision));
}

/* Each command brings the policy, which has seldom changed. */
static void tell_policy(struct egress *egress)
{
    json_auto_t *policy = egress->policy && !egress->policy_is_void ? policy_export(egress->policy) : NULL;
    if (policy ? json_equal(policy, egress->told) : !egress->told)
        return;
    child_send(json_pack("{s:s,s:s,s:O*}", "op", "policy", "scope_id", egress->scope_id, "network", policy),
               NULL, 0);
    json_decref(egress->told);
    egress->told = TAKE(policy);
}

void egress_set_policy(struct egress *egress, struct policy *policy)
{
    /* Any connections that waited for these approvals ended with the previous worker. */
    if (policy && !egress->policy && policy->pending.count > 0)
        report_no_holds(egress);
    if (policy && !policy_replace(&egress->policy, policy))
        return;
    egress->policy_is_void = !policy;
    if (egress->is_known)
        tell_policy(egress);
}

/* The revision is reported when the proxy echoes it. If the proxy dies first, a server sends the policy
 * again. */
void egress_report_revision(struct egress *egress, json_int_t revision)
{
    if (egress->is_known)
        child_send(
            json_pack("{s:s,s:s,s:I}", "op", "echo", "scope_id", egress->scope_id, "revision", revision),
            NULL, 0);
    else
        report_revision(egress, revision);
}

/* A sandbox that connects faster than the proxy can follow loses its own connections. */
static bool take_place(struct egress *egress, const struct conduit *conduit)
{
    size_t waiting = conduit_unsent_descriptors(conduit), most = (size_t)sysconf(_SC_OPEN_MAX) / 3;
    if (conduit_sent_descriptors(conduit) >= egress->queue_empty_at)
        egress->queued = 0;
    if (egress->queued >= (waiting < most / 2 ? QUEUED_MAX : FEW_QUEUED) || waiting >= most)
        return false;
    egress->queued++;
    egress->queue_empty_at = conduit_sent_descriptors(conduit) + waiting + 1;
    return true;
}

/* If it gives true, the guest's socket goes to the proxy with the next frame. */
static bool pass_guest(struct egress *egress, struct bufferevent *guest)
{
    struct conduit *conduit = child_conduit();
    child_offer_journal();
    if (!conduit || !take_place(egress, conduit))
        return false;
    if (!egress->is_known)
        tell_policy(egress);
    egress->is_known = true;
    conduit_pass(conduit, bufferevent_getfd(guest));
    bufferevent_setfd(guest, -1);
    return true;
}

void egress_accept(struct egress *egress, struct bufferevent *guest, const char *command_id, bool interactive)
{
    struct evbuffer *early = bufferevent_get_input(guest);
    if (pass_guest(egress, guest))
        child_send(json_pack("{s:s,s:s,s:s*,s:b}", "op", "connection", "scope_id", egress->scope_id,
                             "command_id", command_id, "interactive", interactive),
                   evbuffer_pullup(early, -1), evbuffer_get_length(early));
    bufferevent_free(guest);
}

void egress_listen(struct egress *egress, int listener, struct bufferevent *guest)
{
    if (pass_guest(egress, guest)) {
        conduit_pass(child_conduit(), listener);
        child_send(json_pack("{s:s,s:s}", "op", "listen", "scope_id", egress->scope_id), NULL, 0);
    } else {
        close(listener);
    }
    bufferevent_free(guest);
}

void egress_catch_up(const struct egress *egress)
{
    if (egress->is_known && child_conduit())
        conduit_catch_up(child_conduit());
}

static void on_asked_policy(const char *scope_id, struct policy *policy)
{
    struct egress *egress = map_get(&by_scope, scope_id);
    if (egress)
        egress_set_policy(egress, policy);
}

static int take_notice(const json_t *head, struct error *err)
{
    struct egress_notice notice = {0};
    if (json_parse(head, "its notice", err, "{s:s,s:s,s:s,s:i,s?s,s?s,s?s,s?s}", "scope_id", &notice.scope_id,
                   "command_id", &notice.command_id, "host", &notice.host, "port", &notice.port, "reason",
                   &notice.reason, "approval_id", &notice.approval_id, "method", &notice.method, "path",
                   &notice.path))
        return -1;
    if (strlen(notice.host) >= HOST_SIZE || (notice.reason && strlen(notice.reason) >= sizeof err->code) ||
        (notice.approval_id && !id_valid(notice.approval_id)) || !notice.method != !notice.path ||
        (notice.method &&
         (strlen(notice.method) > NOTICE_METHOD_MAX || strlen(notice.path) > NOTICE_PATH_MAX)))
        return fail(err, "invalid_request", "it sent a malformed notice");
    events.on_notice(&notice);
    return 0;
}

static void vouch(const json_t *question)
{
    bool interactive;
    const char *id =
        events.attribute(json_str(question, "scope_id"), json_text(question, "command_id"), &interactive);
    child_send(json_pack("{s:s,s:I,s:s*,s:b}", "op", "reply", "call", json_int(question, "call"),
                         "command_id", id, "interactive", interactive),
               NULL, 0);
}

static int on_frame(const struct frame *frame, struct error *err)
{
    const json_t *head = frame->head;
    const struct egress *egress = find_known(json_str(head, "scope_id"));
    if (json_is(head, "op", "report"))
        return errands_report(frame, err);
    if (json_is(head, "op", "notice"))
        return take_notice(head, err);
    if (json_is(head, "op", "ask"))
        return errands_ask(head, egress && egress->policy ? egress->policy->tenant_id : NULL,
                           egress && !is_stopping ? on_asked_policy : NULL, err);
    if (json_is(head, "op", "vouch")) {
        vouch(head);
        return 0;
    }
    if (!json_is(head, "op", "echo"))
        return fail(err, "invalid_request", "it sent a frame of an unknown kind");
    if (egress && egress->policy && json_int(head, "revision") <= egress->policy->revision)
        report_revision(egress, json_int(head, "revision"));
    return 0;
}

static void on_lost(void)
{
    struct egress *egress;
    LIST_FOREACH (egress, &all, link) {
        if (egress->is_known && egress->policy && egress->policy->pending.count > 0)
            report_no_holds(egress);
        egress->is_known = false;
        egress->queue_empty_at = 0;
        json_decref(TAKE(egress->told));
    }
}

struct egress *egress_new(const char *scope_id)
{
    struct egress *egress = xcalloc(sizeof *egress);
    snprintf(egress->scope_id, sizeof egress->scope_id, "%s", scope_id);
    LIST_INSERT_HEAD(&all, egress, link);
    map_put(&by_scope, egress->scope_id, egress);
    return egress;
}

void egress_free(struct egress *egress)
{
    if (!egress)
        return;
    if (egress->is_known)
        child_send(json_pack("{s:s,s:s}", "op", "forget", "scope_id", egress->scope_id), NULL, 0);
    map_remove(&by_scope, egress->scope_id);
    LIST_REMOVE(egress, link);
    policy_free(egress->policy);
    json_decref(egress->told);
    free(egress);
}

int egress_open(const struct egress_events *given, struct error *err)
{
    static const struct child_events child_events = {.on_frame = on_frame, .on_lost = on_lost};
    events = *given;
    return trust_open(err) ? -1 : child_open(&child_events, err);
}

void egress_start(void)
{
    child_offer_journal();
}

void egress_server_seen(void)
{
    child_server_seen();
}

void egress_stop(void)
{
    is_stopping = true;
    child_close();
}

void egress_close(void)
{
    egress_stop();
    errands_close();
    trust_close();
}
