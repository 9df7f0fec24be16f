#include "worker/control/prefetch.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "worker/base/job.h"
#include "worker/disks/holdings.h"
#include "worker/disks/host_room.h"
#include "worker/disks/loan.h"
#include "worker/images/image.h"
#include "worker/trees/base.h"
#include "worker/uplink/servers.h"

#include <unistd.h>

#define ASK_SECONDS 2.5
#define ANSWER_SECONDS 10
#define FETCH_SECONDS 1800
#define RETRY_SECONDS 300
#define TENANT_SHARE 8 /* one tenant's bases may take an eighth of the free room */

struct wanted {
    const char *id, *tenant_id, *tree;
    json_int_t size_bytes, entries;
    struct image_user user;
};

static struct job_queue queue = {.width = 1};
static struct job *fetching;
static json_t *answer; /* holds the strings of `chosen` */
static struct wanted chosen;
static json_t *failed_at; /* by tenant, so that one whose templates fail cannot keep the others waiting */
static double asked_at;
static bool asking, closed;

static int fetch(void *arg, json_t *result, struct error *err)
{
    AUTO_TREE_JOB struct tree_job job = {.tenant_id = chosen.tenant_id,
                                         .scope_id = chosen.id,
                                         .uid = chosen.user.uid,
                                         .gid = chosen.user.gid,
                                         .silent = true};
    char folder[PATH_MAX];
    alarm(FETCH_SECONDS);
    return base_fetch(&job, chosen.tree, folder, err);
}

static void on_fetched(void *arg, const json_t *result, const struct error *err)
{
    fetching = NULL;
    if (err) {
        log_fields("error", json_pack("{s:s}", "template_id", chosen.id), "fetch a template ahead: %s",
                   err->detail);
        failed_at = failed_at ? failed_at : json_object();
        json_object_set_new(failed_at, chosen.tenant_id, json_real(loop_now()));
    }
    json_decref(TAKE(answer));
    holdings_recount();
    asked_at = 0;
    prefetch_consider();
}

static bool has_failed_lately(const char *tenant_id)
{
    const json_t *when = json_get(failed_at, tenant_id);
    if (when && loop_now() < json_real_value(when) + RETRY_SECONDS)
        return true;
    json_object_del(failed_at, tenant_id);
    return false;
}

/* Twice the template's size must be free, or it would be evicted again as soon as anything else grew. */
static bool has_room_for(const struct wanted *wanted)
{
    off_t bytes = base_room(wanted->entries, wanted->size_bytes), free_room = loan_free_room();
    return host_room_is_ample(free_room - 2 * bytes) &&
           base_holdings(wanted->tenant_id) + bytes <= free_room / TENANT_SHARE;
}

static bool choose(const json_t *item)
{
    struct error err;
    const char *digest;
    if (json_parse(item, "a template to fetch", &err, "{s:s,s:s,s:s,s:s,s:I,s:I}", "id", &chosen.id,
                   "tenant_id", &chosen.tenant_id, "tree", &chosen.tree, "image", &digest, "size_bytes",
                   &chosen.size_bytes, "entries", &chosen.entries)) {
        log_error("%s", err.detail);
        return false;
    }
    const struct image *image = image_find(digest, &err);
    if (image)
        chosen.user = image->user;
    return image && !has_failed_lately(chosen.tenant_id) && has_room_for(&chosen);
}

static void on_answer(void *arg, const struct http_reply *reply)
{
    size_t i;
    json_t *item;
    asking = false;
    json_array_foreach (json_get(reply->body, "fetch"), i, item) {
        if (closed || !choose(item))
            continue;
        answer = json_incref(reply->body);
        fetching = job_start(&(struct job_spec){.queue = &queue, .run = fetch, .on_done = on_fetched});
        return;
    }
}

void prefetch_consider(void)
{
    if (closed || asking || fetching || loop_now() < asked_at + ASK_SECONDS)
        return;
    json_auto_t *head = json_pack("{s:s,s:o}", "op", "templates_ahead", "trees", base_list_fetched());
    asking = true;
    asked_at = loop_now();
    servers_post("/internal/snapshot", head, ANSWER_SECONDS, on_answer, NULL);
}

void prefetch_close(void)
{
    closed = true;
    job_cancel(TAKE(fetching));
    json_decref(TAKE(answer));
    json_decref(TAKE(failed_at));
}
