#include "server/workers/admission.h"

#include "paddock/base/json.h"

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
