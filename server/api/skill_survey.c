#include "server/api/skill_survey.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/skill/skill_tar.h"
#include "server/base/offload.h"
#include "server/database/database.h"

#include <string.h>

#define RETRY_SECONDS 1
#define IDLE_SECONDS 60 /* an older server may still store an unmeasured skill */

struct survey {
    json_t *skill; /* names the row, and goes back to the database as it came */
    off_t room;
    size_t size;
    char tar[];
};

static struct timer *timer; /* NULL once closed */

static void on_answer(void *arg, const struct error *err, const struct result *result);

/* Takes the request. */
static void exchange(json_t *request)
{
    database_call(DATABASE_LANE_SYSTEM, "skill_survey", request, NULL, 0, on_answer, NULL);
}

static int measure(void *arg, struct error *err)
{
    struct survey *survey = arg;
    return skill_tar_measure(survey->tar, survey->size, &survey->room, err);
}

static void on_measured(void *arg, const struct error *err)
{
    AUTO_FREE struct survey *survey = arg;
    json_auto_t *skill = survey->skill;
    if (!timer)
        return;
    if (err && !skill_tar_is_at_fault(err))
        timer_set(timer, RETRY_SECONDS);
    else
        exchange(json_pack("{s:O,s:I,s:o*}", "skill", skill, "unpacked_size", (json_int_t)survey->room,
                           "error", err ? json_from_bytes(err->detail, strlen(err->detail)) : NULL));
}

static void on_answer(void *arg, const struct error *err, const struct result *result)
{
    if (!timer)
        return;
    if (err || !json_is_object(result->body)) {
        timer_set(timer, err ? RETRY_SECONDS : IDLE_SECONDS);
        return;
    }
    struct survey *survey = xcalloc(sizeof *survey + result->size);
    survey->skill = json_incref(result->body);
    survey->size = result->size;
    if (result->size)
        memcpy(survey->tar, result->data, result->size);
    offload_start(OFFLOAD_COMPUTE, DATABASE_LANE_SYSTEM, measure, on_measured, survey);
}

static void ask(void *arg)
{
    exchange(json_object());
}

void skill_survey_open(void)
{
    timer = timer_new(ask, NULL);
    timer_set(timer, 0);
}

void skill_survey_close(void)
{
    timer_free(TAKE(timer));
}
