#include "worker/control/template_jobs.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "worker/base/job.h"
#include "worker/trees/template.h"
#include "worker/uplink/servers.h"

#include <string.h>
#include <unistd.h>

#define ANSWER_SECONDS 10
#define MAKE_SECONDS 3600

struct making {
    TAILQ_ENTRY(making) link;
    char id[ID_SIZE], tenant_id[ID_SIZE];
    const struct image *image; /* held */
    struct job *job;
};

static TAILQ_HEAD(, making) all = TAILQ_HEAD_INITIALIZER(all);
static struct job_queue queue = {.width = 4};

static int run(void *arg, json_t *result, struct error *err)
{
    const struct making *making = arg;
    AUTO_TREE_JOB struct tree_job job = {
        .tenant_id = making->tenant_id, .scope_id = making->id, .silent = true};
    struct template_source source = {.image = making->image};
    int without_workspace = 0;
    alarm(MAKE_SECONDS);
    json_auto_t *order = tree_job_ask(&job, "template_begin", NULL, NULL, 0, err);
    if (!order || json_parse(order, "the order to make a template", err, "{s?s,s?s,s?s,s?s,s?b}", "job_id",
                             &job.id, "tree", &source.tree, "base", &source.base, "template",
                             &source.template, "without_workspace", &without_workspace))
        return -1;
    source.without_workspace = without_workspace;
    return job.id ? template_make(&job, &source, err) : 0;
}

static void forget(struct making *making)
{
    job_cancel(making->job);
    image_release(making->image);
    TAILQ_REMOVE(&all, making, link);
    free(making);
}

/* If no server hears of a failure, the order is given again. */
static void on_done(void *arg, const json_t *result, const struct error *err)
{
    struct making *making = arg;
    making->job = NULL;
    if (err) {
        json_auto_t *head =
            json_pack("{s:s,s:s,s:s,s:o}", "op", "template_failed", "scope_id", making->id, "code", err->code,
                      "detail", json_from_bytes(err->detail, strlen(err->detail)));
        log_fields("error", json_pack("{s:s}", "template_id", making->id), "make a template: %s",
                   err->detail);
        servers_post("/internal/snapshot", head, ANSWER_SECONDS, NULL, NULL);
    }
    forget(making);
}

int template_jobs_obey(const json_t *order, struct error *err)
{
    const char *id, *tenant_id, *digest;
    struct making *making;
    if (json_parse(order, "it", err, "{s:s,s:s,s:s}", "id", &id, "tenant_id", &tenant_id, "image", &digest))
        return -1;
    if (!id_valid(id) || !id_valid(tenant_id))
        return fail(err, "internal", "an id is not a UUID");
    TAILQ_FOREACH (making, &all, link)
        if (!strcmp(making->id, id))
            return 0;
    const struct image *image = image_find(digest, err);
    if (!image)
        return -1;
    image_hold(image);
    making = xcalloc(sizeof *making);
    making->image = image;
    memcpy(making->id, id, ID_SIZE);
    memcpy(making->tenant_id, tenant_id, ID_SIZE);
    TAILQ_INSERT_TAIL(&all, making, link);
    making->job = job_start(&(struct job_spec){
        .queue = &queue, .tenant_id = tenant_id, .run = run, .on_done = on_done, .arg = making});
    return 0;
}

void template_jobs_close(void)
{
    TAILQ_FOREACH_SAFE (making, &all, link)
        forget(making);
}
