#include "worker/base/precedence.h"

#include <sched.h>
#include <sys/resource.h>

#define LOOP_NICENESS (-10)

void precedence_take(void)
{
    if (!sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0}))
        setpriority(PRIO_PROCESS, 0, LOOP_NICENESS);
}
