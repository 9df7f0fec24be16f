/* Prints a line each millisecond, as a build's log might. Each starts with the monotonic clock's seconds. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define BILLION 1000000000L

int main(int argc, char **argv)
{
    struct timespec due, now;
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (long line = 0; line < count; line++) {
        due.tv_nsec += BILLION / 1000;
        due.tv_sec += due.tv_nsec / BILLION;
        due.tv_nsec %= BILLION;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (printf("%ld.%09ld step %ld of %ld is done\n", (long)now.tv_sec, now.tv_nsec, line, count) < 0 ||
            fflush(stdout))
            return 1;
    }
    return 0;
}
