#include "worker/control/sync.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/protocol/version.h"
#include "worker/base/settings.h"
#include "worker/control/discards.h"
#include "worker/control/identity.h"
#include "worker/control/leaving.h"
#include "worker/control/orders.h"
#include "worker/control/prefetch.h"
#include "worker/control/pressure.h"
#include "worker/control/saves.h"
#include "worker/control/template_jobs.h"
#include "worker/disks/loan.h"
#include "worker/egress/egress.h"
#include "worker/images/image.h"
#include "worker/runtime/record.h"
#include "worker/sandbox/command.h"
#include "worker/sandbox/inherited.h"
#include "worker/sandbox/pool.h"
#include "worker/sandbox/services.h"
#include "worker/sandbox/sleep.h"
#include "worker/uplink/servers.h"

#include <math.h>
#include <string.h>

#define PERIOD_SECONDS 1
#define FIRST_RETRY_SECONDS 0.1
#define BUSY_SECONDS 0.1
#define ANSWER_SECONDS 10
#define INVENTORY_EVERY 30
#define ABSENCE_SECONDS 5

static const char *own_url;
static char *token;
static struct timer *beat, *busy_check; /* NULL once closed */
static json_t *reported_busy;
static json_t *postponed; /* from one answer, for the next sync */
static unsigned long successes;
static double answered_at;
static bool in_flight, again, failing, refused;

static json_t *list_busy(void)
{
    json_t *list = json_array();
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &sandboxes, link)
        if (sandbox->stream_count)
            json_array_append_new(list, json_string(sandbox->scope_id));
    return list;
}

/* The idle sandboxes whose guest is of an older version. The database stops each one unless it has a lease,
 * which only the database knows. */
static json_t *list_outdated(void)
{
    json_t *list = json_array();
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &sandboxes, link)
        if (sandbox->guest_outdated && !sandbox->command_count && !sandbox->stream_count)
            json_array_append_new(list, json_string(sandbox->scope_id));
    return list;
}

static json_t *list_sandboxes(void)
{
    json_t *list = json_array();
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &sandboxes, link)
        if (!record_is_blank(sandbox->scope_id) &&
            (sandbox->state == SANDBOX_STARTING || sandbox->state == SANDBOX_READY ||
             !TAILQ_EMPTY(&sandbox->waiters)))
            json_array_append_new(list, json_pack("{s:s,s:I}", "scope_id", sandbox->scope_id, "generation",
                                                  sandbox->generation));
    return list;
}

static int check_id(const char *id, struct error *err)
{
    return id_valid(id) ? 0 : fail(err, "internal", "an id is not a UUID");
}

static int obey_stop(const json_t *order, struct error *err)
{
    const char *scope_id;
    json_int_t generation;
    int force;
    if (json_parse(order, "it", err, "{s:s,s:I,s:b}", "scope_id", &scope_id, "generation", &generation,
                   "force", &force) ||
        check_id(scope_id, err))
        return -1;
    orders_stop(scope_id, generation, force);
    return 0;
}

static int obey_delete(const json_t *order, struct error *err)
{
    if (check_id(json_string_value(order), err))
        return -1;
    orders_delete(json_string_value(order));
    return 0;
}

static int obey_command(const json_t *order, struct error *err)
{
    const char *scope_id, *id;
    int cancel;
    double seconds_left = INFINITY;
    if (json_parse(order, "it", err, "{s:s,s:s,s:b,s?F}", "scope_id", &scope_id, "id", &id, "cancel", &cancel,
                   "seconds_left", &seconds_left) ||
        check_id(scope_id, err) || check_id(id, err))
        return -1;
    command_reconcile(scope_id, id, cancel, seconds_left, postponed);
    return 0;
}

static int obey_services(const json_t *order, struct error *err)
{
    if (check_id(json_string_value(order), err))
        return -1;
    struct sandbox *sandbox = sandbox_find(json_string_value(order));
    if (sandbox)
        services_note_due(sandbox);
    return 0;
}

static void obey(const json_t *answer)
{
    static const struct {
        const char *member;
        int (*obey)(const json_t *order, struct error *err);
    } lists[] = {
        {"network", orders_set_policy}, {"stop", obey_stop},   {"delete", obey_delete},
        {"discard", discards_obey},     {"save", saves_obey},  {"commands", obey_command},
        {"services", obey_services},    {"sleep", sleep_obey}, {"make_templates", template_jobs_obey}};
    size_t i;
    json_t *order;
    struct error err;
    json_decref(postponed);
    postponed = json_object();
    if (json_get(answer, "inherited") && inherited_note(json_get(answer, "inherited"), &err))
        log_error("%s", err.detail);
    pool_prune(json_get(answer, "keep_images"));
    image_sync(answer);
    if (json_flag(answer, "templates_ahead"))
        prefetch_consider();
    for (size_t list = 0; list < COUNT(lists); list++)
        json_array_foreach (json_get(answer, lists[list].member), i, order)
            if (lists[list].obey(order, &err))
                log_error("an order in a sync's \"%s\" was not carried out: %s", lists[list].member,
                          err.detail);
}

/* Logs the first of a run of failures. It also logs the first refusal, since that says what the operator must
 * put right. */
static void note_failure(const char *attempt, const struct error *err)
{
    bool is_refusal = error_status(err->code) < 500;
    if (!failing || (is_refusal && !refused))
        log_error("%s with a server: %s; trying again", attempt, err->detail);
    refused = is_refusal || (failing && refused);
}

static void on_answer(void *arg, const struct http_reply *reply)
{
    in_flight = false;
    if (!beat)
        return;
    bool differs = protocol_differs(reply->protocol); /* servers.c has logged that */
    if (!reply->body && !differs)
        note_failure("sync", &reply->error);
    if (reply->body && (failing || !successes))
        log_fields("info", json_pack("{s:s}", "worker_id", json_str(reply->body, "worker_id")),
                   "in touch with a server");
    failing = !reply->body;
    if (failing && !strcmp(reply->error.code, "unauthenticated")) {
        free(TAKE(token)); /* anyone who had the key could have learned this token */
        leaving_give_up("its key was revoked or replaced");
    }
    if (differs && servers_silence() > ANSWER_SECONDS)
        leaving_give_up("the servers are of another version");
    if (failing) {
        timer_set(beat, servers_silence() < 10 && !differs ? FIRST_RETRY_SECONDS : PERIOD_SECONDS);
        return;
    }
    timer_set(beat, again ? 0 : PERIOD_SECONDS);
    free(token);
    token = xstrdup(json_str(reply->body, "token"));
    successes++;
    answered_at = loop_now();
    obey(reply->body);
    egress_server_seen();
    leaving_note(json_get(reply->body, "remaining"));
}

static void on_enrolment(const struct error *err)
{
    in_flight = false;
    if (!beat)
        return;
    if (err)
        note_failure("enrol", err);
    failing = err;
    timer_set(beat, err ? PERIOD_SECONDS : 0);
}

static void send_sync(void)
{
    const char *slash = strrchr(settings.runtime, '/');
    /* After an absence, some of its scopes may be on other workers. */
    bool with_inventory = !(successes % INVENTORY_EVERY) || loop_now() > answered_at + ABSENCE_SECONDS;
    json_decref(reported_busy);
    reported_busy = list_busy();
    json_auto_t *head =
        json_pack("{s:s,s:I,s:s,s:o,s:O,s:o*}", "url", own_url, "capacity", (json_int_t)settings.capacity,
                  "runtime", slash ? slash + 1 : settings.runtime, "images", image_list(), "busy",
                  reported_busy, "sandboxes", with_inventory ? list_sandboxes() : NULL);
    json_object_update_new(head, json_pack("{s:o,s:o,s:I}", "outdated", list_outdated(), "memory",
                                           pressure_describe(), "free_disk_mb",
                                           (json_int_t)(loan_free_room() / (off_t)MIB)));
    json_object_update_new(
        head, json_pack("{s:o,s:o}", "room", loan_describe_shortage(), "wants_saves", saves_describe_room()));
    json_object_update_new(head, json_pack("{s:s*,s:o*}", "certificate_sha256", identity_certificate_digest(),
                                           "leaving", leaving_describe()));
    if (json_object_size(postponed))
        json_object_set_new(head, "postponed", TAKE(postponed));
    if (!successes)
        json_object_set_new(head, "first", json_true());
    servers_sync(head, ANSWER_SECONDS, on_answer, NULL);
}

static void on_beat(void *arg)
{
    in_flight = true;
    again = false;
    if (identity_must_enrol())
        identity_enrol(on_enrolment);
    else
        send_sync();
}

void sync_now(void)
{
    if (in_flight)
        again = true;
    else if (beat)
        timer_set(beat, 0);
}

static void check_busy(void *arg)
{
    json_auto_t *busy = list_busy();
    if (!json_equal(busy, reported_busy))
        sync_now();
}

void sync_busy_changed(void)
{
    if (busy_check)
        timer_within(busy_check, BUSY_SECONDS);
}

const char *sync_token(void)
{
    return token;
}

void sync_open(const char *url)
{
    own_url = url;
    beat = timer_new(on_beat, NULL);
    busy_check = timer_new(check_busy, NULL);
    sync_now();
}

void sync_close(void)
{
    timer_free(TAKE(beat));
    timer_free(TAKE(busy_check));
    json_decref(TAKE(reported_busy));
    json_decref(TAKE(postponed));
    free(TAKE(token));
}
