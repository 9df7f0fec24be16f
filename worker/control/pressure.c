#include "worker/control/pressure.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "worker/runtime/host_memory.h"
#include "worker/sandbox/instance.h"
#include "worker/sandbox/pool.h"

#include <string.h>
#include <sys/param.h>

#define FASTEST_MB_A_SECOND 8192.0 /* checks are timed so that this rate could not use up what is free */
#define SOONEST_SECONDS 0.01
#define LATEST_SECONDS 0.5
#define ASK_SECONDS 0.2
#define RELEASE_SECONDS 0.2 /* for a sandbox that was killed to give its memory back */
#define WORTH_STOPPING_MB 8

static struct timer *look;
static void (*ask_for_sync)(void);
static double asked_at;

/* With less than this free, parked sandboxes are stopped. */
static long long low_mb(const struct host_memory *memory)
{
    return MIN(memory->total_mb / 6, 4096);
}

/* This much is kept free for the host, even if sandboxes must be killed for it. */
static long long reserve_mb(const struct host_memory *memory)
{
    return MIN(memory->total_mb / 16, 1536);
}

static long long used_mb(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_READY ? host_memory_used_mb(sandbox->record) : 0;
}

/* The sandboxes that could be stopped for memory. The database chooses among them, since only it knows about
 * leases. */
static json_t *list_parked(void)
{
    json_t *list = json_array();
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &sandboxes, link) {
        long long mb = sandbox_in_use(sandbox) ? 0 : used_mb(sandbox);
        /* A small sandbox that is awake is left out, since it will soon stop as idle. Sleeping ones stay for
         * a day and add up, so all are listed. */
        if (mb >= (sandbox->asleep ? 1 : WORTH_STOPPING_MB))
            json_array_append_new(list, json_pack("{s:s,s:I}", "scope_id", sandbox->scope_id, "mb", mb));
    }
    return list;
}

json_t *pressure_describe(void)
{
    struct host_memory memory = host_memory_read();
    long long short_mb = MAX(0, low_mb(&memory) - memory.free_mb);
    return json_pack("{s:I,s:I,s:I,s:o}", "most_mb", memory.total_mb - reserve_mb(&memory), "free_mb",
                     memory.free_mb, "short_mb", short_mb, "parked", short_mb ? list_parked() : json_array());
}

/* The largest sandbox of the tenant that uses the most. NULL if that tenant uses less than `least_mb`: it is
 * then not what has made the host short. */
static struct sandbox *choose_victim(long long least_mb)
{
    struct use {
        char tenant_id[ID_SIZE];
        long long mb, largest_mb;
        struct sandbox *largest;
    };
    AUTO_FREE struct use *uses = xcalloc((sandbox_count() + 1) * sizeof *uses);
    struct use *end = uses, *most = uses, *use;
    struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &sandboxes, link) {
        long long mb = used_mb(sandbox);
        if (!mb)
            continue;
        for (use = uses; use < end && strcmp(use->tenant_id, sandbox->record->tenant_id) != 0;)
            use++;
        if (use == end)
            memcpy(end++->tenant_id, sandbox->record->tenant_id, ID_SIZE);
        use->mb += mb;
        if (mb > use->largest_mb) {
            use->largest_mb = mb;
            use->largest = sandbox;
        }
        most = use->mb > most->mb ? use : most;
    }
    return most->mb >= least_mb ? most->largest : NULL;
}

struct sleeper {
    struct sandbox *sandbox;
    long long mb;
};

static int larger_first(const void *a, const void *b)
{
    long long first = ((const struct sleeper *)a)->mb, second = ((const struct sleeper *)b)->mb;
    return (first < second) - (first > second);
}

/* Ends sleeping sandboxes, largest first, without waiting for the database. They always go before any sandbox
 * that is at work. Returns how many MiB this frees. */
static long long end_sleepers(long long wanted_mb)
{
    AUTO_FREE struct sleeper *sleepers = xcalloc((sandbox_count() + 1) * sizeof *sleepers);
    struct sandbox *sandbox;
    size_t count = 0;
    long long freed_mb = 0;
    TAILQ_FOREACH (sandbox, &sandboxes, link)
        if (sandbox->asleep && !sandbox_in_use(sandbox))
            sleepers[count++] = (struct sleeper){sandbox, used_mb(sandbox)};
    qsort(sleepers, count, sizeof *sleepers, larger_first);
    for (size_t i = 0; i < count && freed_mb < wanted_mb && sleepers[i].mb; i++) {
        log_fields("warning", json_pack("{s:s}", "scope_id", sleepers[i].sandbox->scope_id),
                   "almost no memory is free: ending a sandbox that is asleep");
        instance_end_for_memory(sleepers[i].sandbox);
        freed_mb += sleepers[i].mb;
    }
    return freed_mb;
}

static void on_look(void *arg)
{
    struct host_memory memory = host_memory_read();
    long long spare_mb = memory.free_mb - reserve_mb(&memory);
    bool too_little = spare_mb < 0 && end_sleepers(reserve_mb(&memory) - spare_mb) < -spare_mb;
    struct sandbox *victim = too_little ? choose_victim(reserve_mb(&memory)) : NULL;
    if (victim) {
        log_fields("warning", json_pack("{s:s}", "scope_id", victim->scope_id),
                   "%lld MiB of memory are free: ending the largest sandbox of the tenant that uses the most",
                   memory.free_mb);
        instance_end_for_memory(victim);
    }
    if (memory.free_mb < low_mb(&memory) && loop_now() > asked_at + ASK_SECONDS) {
        asked_at = loop_now();
        pool_shrink();
        ask_for_sync();
    }
    double seconds = MAX(SOONEST_SECONDS, MIN(LATEST_SECONDS, (double)spare_mb / FASTEST_MB_A_SECOND));
    timer_set(look, spare_mb < 0 ? RELEASE_SECONDS : seconds);
}

void pressure_open(void (*on_short)(void))
{
    ask_for_sync = on_short;
    look = timer_new(on_look, NULL);
    timer_set(look, 0);
}

void pressure_close(void)
{
    timer_free(TAKE(look));
}
