/* Tells programs how many processors a sandbox is good for. Its CPU limit is a quota, so they would otherwise
 * start a thread for each of the host's. Binding it to some processors would say so too, but it could then
 * not use idle ones.
 */
#pragma once

#include <jansson.h>

/* `cpus` rounded up, and no more than the host has. */
int processors_count(double cpus);
/* The variables by which OpenMP, OpenBLAS, nproc, Go and Python learn that number. The JVM reads the cgroup.
 */
json_t *processors_variables(double cpus);
