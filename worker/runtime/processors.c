#include "worker/runtime/processors.h"

#include <math.h>
#include <unistd.h>

int processors_count(double cpus)
{
    static long host;
    if (!host)
        host = sysconf(_SC_NPROCESSORS_ONLN);
    return (int)fmax(1, fmin(ceil(cpus), (double)host));
}

json_t *processors_variables(double cpus)
{
    json_auto_t *count = json_sprintf("%d", processors_count(cpus));
    /* OpenBLAS and MKL fall back to the first. Their own variables would overrule a user who sets only that.
     */
    return json_pack("{s:O,s:O,s:O}", "OMP_NUM_THREADS", count, "GOMAXPROCS", count, "PYTHON_CPU_COUNT",
                     count);
}
