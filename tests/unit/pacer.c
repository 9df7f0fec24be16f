/* However many wait, a turn of the loop takes only a few, in their order. */
/* Links: server/base/pacer.c */
#include "server/base/pacer.h"
#include "paddock/base/loop.h"
#include "tap.h"

static struct pacer_waiter waiters[3 * PACER_STEPS + 2];
static size_t taken;
static const struct pacer_waiter *last;
static bool in_order = true;

static void on_turn(void *arg)
{
    in_order &= !last || last < (struct pacer_waiter *)arg;
    last = arg;
    taken++;
}

static size_t taken_in_a_turn(void)
{
    taken = 0;
    event_base_loop(loop, EVLOOP_ONCE);
    return taken;
}

int main(void)
{
    loop_open();
    struct pacer *flooded = pacer_new(), *other = pacer_new();
    struct pacer_waiter one = {0};
    for (size_t i = 0; i < COUNT(waiters); i++)
        taken += pacer_step(flooded, &waiters[i], on_turn, &waiters[i]);
    is_int(taken, PACER_STEPS, "the first steps are taken at once");
    ok(pacer_step(other, &one, on_turn, &one), "another tenant does not wait");
    pacer_cancel(&waiters[PACER_STEPS]);
    is_int(taken_in_a_turn(), PACER_STEPS, "the next turn takes as many");
    is_int(taken_in_a_turn(), PACER_STEPS, "and so does the third");
    is_int(taken_in_a_turn(), 1, "one that was cancelled is left out");
    ok(in_order, "they go in the order of asking");
    ok(pacer_step(flooded, &one, on_turn, &one), "after the flood nobody waits");
    pacer_free(flooded);
    pacer_free(other);
    loop_close();
    return tap_done();
}
