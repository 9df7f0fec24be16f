#include "server/call/call_offload.h"

struct step {
    struct call *call;
    int (*run)(void *context, struct error *err);
    call_step *next;
};

static int run_step(void *arg, struct error *err)
{
    const struct step *step = arg;
    return step->run(step->call->context, err);
}

static void end_step(void *arg, const struct error *err)
{
    AUTO_FREE struct step *step = arg;
    if (err)
        call_fail(step->call, err);
    else
        step->next(step->call);
    call_release(step->call);
}

void call_offload(struct call *call, enum offload_kind kind, int (*run)(void *context, struct error *err),
                  call_step *next)
{
    struct step *step = xcalloc(sizeof *step);
    *step = (struct step){call, run, next};
    call_hold(call);
    offload_start(kind, call->tenant_id, run_step, end_step, step);
}
