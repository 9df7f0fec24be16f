#include "worker/control/leaving.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "worker/base/settings.h"
#include "worker/control/snapshot_jobs.h"
#include "worker/runtime/record.h"
#include "worker/sandbox/sandbox.h"
#include "worker/uplink/report.h"

#define COMMANDS_SHARE 0.25 /* of the time, in which running commands may finish; the rest is for saving */

static void (*tell_over)(void);
static struct timer *deadline; /* NULL unless it is waiting */
static double began_at;

static void end(void)
{
    timer_free(TAKE(deadline));
    tell_over();
}

void leaving_give_up(const char *why)
{
    if (!deadline)
        return;
    log_error("stopping before every scope is saved, because %s; their changes stay in %s", why,
              settings.state_dir);
    end();
}

static void on_deadline(void *arg)
{
    leaving_give_up("the time of --save-on-stop is up");
}

void leaving_begin(void (*on_over)(void))
{
    log_info("saving every scope before stopping");
    tell_over = on_over;
    began_at = loop_now();
    deadline = timer_new(on_deadline, NULL);
    timer_set(deadline, (double)settings.save_on_stop);
}

bool leaving_has_begun(void)
{
    return tell_over;
}

void leaving_close(void)
{
    timer_free(TAKE(deadline));
}

json_t *leaving_describe(void)
{
    bool force = loop_now() > began_at + COMMANDS_SHARE * (double)settings.save_on_stop;
    return leaving_has_begun() ? json_pack("{s:b}", "force", force) : NULL;
}

/* A call that was admitted just before the worker began to leave may be missing from the database's count. */
static bool has_work(void)
{
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &sandboxes, link)
        if (!record_is_blank(sandbox->scope_id) &&
            (sandbox->state != SANDBOX_STOPPED || sandbox_in_use(sandbox)))
            return true;
    return snapshot_jobs_any() || report_backlog();
}

void leaving_note(const json_t *remaining)
{
    json_int_t running, unsaved;
    struct error err;
    if (!deadline || !remaining)
        return;
    if (json_parse(remaining, "what remains", &err, "{s:I,s:I}", "sandboxes", &running, "unsaved",
                   &unsaved)) {
        log_error("%s", err.detail);
    } else if (!running && !unsaved && !has_work()) {
        log_info("every scope is saved");
        end();
    }
}
