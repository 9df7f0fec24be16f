#include "server/workers/admission.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

int admission_parse(const json_t *more, json_t *cached, struct admission *admission, struct error *err)
{
    struct admission parsed = {0};
    json_t *worker;
    if (json_parse(more, "the admission", err, "{s:o,s:I,s?s,s?o}", "worker", &worker, "as_of", &parsed.as_of,
                   "stamp", &parsed.stamp, "sandbox", &parsed.sandbox) ||
        worker_address_parse(worker, &parsed.worker, err))
        return -1;
    if (!parsed.stamp != !parsed.sandbox)
        return fail(err, "internal", "the admission has only one of \"stamp\" and \"sandbox\"");
    if (!parsed.sandbox && !cached)
        return fail(err, "internal", "the admission has no \"sandbox\", and none is cached");
    if (!parsed.sandbox)
        parsed.sandbox = cached;
    /* The server unseals the variables, and needs nothing else of the description. */
    if (json_parse(parsed.sandbox, "the admission's sandbox", err, "{s:{}}", "env"))
        return -1;
    *admission = parsed;
    return 0;
}

struct admission *admission_copy(const struct admission *admission)
{
    const struct worker_address *worker = &admission->worker;
    struct admission *copy = xcalloc(sizeof *copy);
    *copy = (struct admission){
        .worker = {xstrdup(worker->key_id), worker->url ? xstrdup(worker->url) : NULL, worker->up},
        .as_of = admission->as_of,
        .sandbox = json_incref(admission->sandbox)};
    return copy;
}

void admission_free(struct admission *copy)
{
    if (!copy)
        return;
    free((char *)copy->worker.key_id);
    free((char *)copy->worker.url);
    json_decref(copy->sandbox);
    free(copy);
}
