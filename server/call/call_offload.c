#include "server/call/call_offload.h"

#include "server/call/body.h"

struct step {
    struct call *call;
    int (*run)(void *context, struct error *err);
    call_step *next;
    int (*run_on_call)(struct call *call, struct error *err); /* in place of `run` */
};

static int run_step(void *arg, struct error *err)
{
    const struct step *step = arg;
    return step->run ? step->run(step->call->context, err) : step->run_on_call(step->call, err);
}

static void end_step(void *arg, const struct error *err)
{
    AUTO_FREE struct step *step = arg;
    if (err)
        call_fail(step->call, err);
    else if (step->run || !call_is_over(step->call))
        step->next(step->call);
    call_release(step->call);
}

void call_offload(struct call *call, enum offload_kind kind, int (*run)(void *context, struct error *err),
                  call_step *next)
{
    struct step *step = xcalloc(sizeof *step);
    *step = (struct step){.call = call, .run = run, .next = next};
    call_hold(call);
    offload_start(kind, call->tenant_id, run_step, end_step, step);
}

void call_offload_body(struct call *call, size_t size, int (*run)(struct call *call, struct error *err),
                       call_step *next)
{
    struct step *step = xcalloc(sizeof *step);
    struct error err;
    *step = (struct step){.call = call, .run_on_call = run, .next = next};
    call_hold(call);
    if (body_is_large(size))
        offload_start(OFFLOAD_COMPUTE, call->tenant_id, run_step, end_step, step);
    else
        end_step(step, run(call, &err) ? &err : NULL);
}
