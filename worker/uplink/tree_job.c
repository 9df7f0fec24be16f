#include "worker/uplink/tree_job.h"

#include "paddock/base/backoff.h"
#include "paddock/base/loop.h"
#include "paddock/http/aws.h"
#include "paddock/protocol/frame.h"
#include "worker/base/job.h"
#include "worker/base/settings.h"

#include <string.h>
#include <unistd.h>

#define BACKOFF_SERVER(now) ((struct backoff){.first = 0.1, .longest = 1, .give_up_at = (now) + 10})
#define PROGRESS_SECONDS 0.1

void tree_job_close(struct tree_job *job)
{
    http_session_close(&job->session);
}

/* Gives 0, or 1 for a failure that is worth another try, or -1. */
static int attempt(struct tree_job *job, const char *url, struct http_fetch *fetch, struct error *err)
{
    bool server = *url == '/';
    AUTO_FREE char *whole =
        xprintf("%s%s", server ? json_string_value(json_array_get(settings.servers, job->server)) : "", url);
    fetch->url = whole;
    fetch->ca_file = server ? settings.ca_file : NULL;
    int failed = http_fetch(&job->session, fetch, err);
    fetch->url = NULL;
    if (failed) {
        fail(err, "store_unavailable", "The worker cannot reach %s: %s. Try again.",
             server ? "a server" : "the store", err->detail);
        return 1;
    }
    if (fetch->status / 100 == 2)
        return 0;
    json_auto_t *problem =
        server && fetch->reply ? json_loadb(fetch->reply, fetch->reply_size, 0, NULL) : NULL;
    if (json_text(problem, "code") && fetch->status != 401 && fetch->status != 403)
        fail(err, json_str(problem, "code"), "%s", json_str(problem, "detail"));
    else
        fail(err, "store_unavailable", "The store answered %s to a %s. Tell the operator.",
             aws_outcome(fetch, (char[AWS_OUTCOME_SIZE]){0}), fetch->method);
    if (!json_text(problem, "code"))
        return aws_is_transient(fetch) ? 1 : -1;
    if (json_is(problem, "code", "rate_limited"))
        return 1;
    /* These two codes mean a fault in the server's own disk or code. Such a fault lasts longer than a job
     * would wait, so it is not retried. */
    return fetch->status >= 500 && !json_is(problem, "code", "store_unavailable") &&
                   !json_is(problem, "code", "internal")
               ? 1
               : -1;
}

int tree_job_transfer(struct tree_job *job, const char *url, struct http_fetch *fetch, struct error *err)
{
    bool server = *url == '/';
    struct backoff backoff = server ? BACKOFF_SERVER(loop_now()) : BACKOFF_STORE(loop_now());
    int result;
    while ((result = attempt(job, url, fetch, err)) > 0) {
        double wait = backoff_next(&backoff, loop_now(), server ? 0 : fetch->retry_after);
        if (wait < 0)
            break;
        job->server = (job->server + server) % json_array_size(settings.servers);
        usleep((useconds_t)(wait * 1e6));
    }
    return result ? -1 : 0;
}

json_t *tree_job_ask(struct tree_job *job, const char *op, json_t *members, const struct digest *digests,
                     size_t count, struct error *err)
{
    json_auto_t *head = json_pack("{s:s,s:s*,s:s*,s:s*}", "op", op, "tenant_id", job->tenant_id, "scope_id",
                                  job->scope_id, "job_id", job->id);
    if (job->about)
        json_object_update_new(head, json_deep_copy(job->about));
    if (members)
        json_object_update_new(head, members);
    struct evbuffer *body = must(evbuffer_new());
    frame_add(body, head, digests, count * sizeof *digests);
    struct http_fetch fetch = {.method = "POST",
                               .token = settings.key,
                               .body = evbuffer_pullup(body, -1),
                               .size = evbuffer_get_length(body)};
    json_t *answer = NULL;
    if (!tree_job_transfer(job, "/internal/snapshot", &fetch, err) &&
        !(answer = json_loadb(fetch.reply, fetch.reply_size, 0, NULL)))
        fail(err, "internal", "a server's answer to %s is not JSON", op);
    free(fetch.reply);
    evbuffer_free(body);
    return answer;
}

void tree_job_progress(struct tree_job *job, const char *phase, uint64_t done, uint64_t total)
{
    if (job->silent || (phase == job->phase && loop_now() < job->phase_at + PROGRESS_SECONDS))
        return;
    job->phase = phase;
    job->phase_at = loop_now();
    job_progress(
        json_pack("{s:s,s:I,s:I}", "phase", phase, "done", (json_int_t)done, "total", (json_int_t)total));
}
