/* The verbs for checkpoints, and the recovery of a whole worker. */
#include "cli/commands/verbs.h"
#include "cli/terminal/output.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <string.h>

#define ANSWER_SECONDS 7200L /* a first checkpoint stores a whole disk */

static json_t *post(struct resource_call *call, struct error *err)
{
    AUTO_FREE char *body = json_print(call->form.body);
    struct client_transfer transfer = {.method = "POST",
                                       .path = call->path,
                                       .headers = {"Content-Type: application/json"},
                                       .body = body,
                                       .size = strlen(body),
                                       .quiet_seconds = ANSWER_SECONDS};
    int failed = client_transfer(&call->session.client, &transfer, err);
    json_auto_t *answer = transfer.answer;
    return failed ? NULL : TAKE(answer);
}

static int take(struct resource_call *call, struct error *err)
{
    json_auto_t *checkpoint = post(call, err);
    if (!checkpoint)
        return -1;
    resource_print(call, checkpoint);
    return 0;
}

/* Gathers the items of as many calls as it takes. One that cannot be recovered is in each answer, and is kept
 * once. */
static int gather(struct resource_call *call, json_t *result, struct error *err)
{
    for (bool again = true; again;) {
        json_auto_t *answer = post(call, err);
        if (!answer)
            return -1;
        json_t *items = json_get(answer, "items");
        json_auto_t *refused = json_array();
        for (size_t i = 0; i < json_array_size(items); i++) {
            json_t *item = json_array_get(items, i);
            json_array_append(json_flag(item, "recovered") ? json_get(result, "items") : refused, item);
        }
        again = json_flag(answer, "more") && !json_flag(answer, "dry_run") &&
                json_array_size(refused) < json_array_size(items);
        json_object_set(result, "more", json_get(answer, "more"));
        if (!again)
            json_array_extend(json_get(result, "items"), refused);
    }
    return 0;
}

int checkpoint_recover_worker(struct resource_call *call, struct error *err)
{
    bool dry_run = json_flag(call->form.body, "dry_run");
    json_auto_t *result = json_pack("{s:[],s:b,s:b}", "items", "dry_run", dry_run, "more", true);
    json_t *items = json_get(result, "items");
    int failed = gather(call, result, err);
    if (failed && !json_array_size(items))
        return -1;
    if (call->session.json)
        output_json(result, false);
    else
        output_table(
            items, "tenant_id scope_id subject recovered lost_since checkpoint_taken_at snapshot_created_at");
    fflush(stdout);
    if (failed)
        return -1;
    if (dry_run) {
        output_line(stderr, "paddock: this was a dry run, and changed nothing%s",
                    json_flag(result, "more") ? "; the worker has more than is listed" : "");
        return 0;
    }
    const json_t *last = json_array_get(items, json_array_size(items) - 1);
    if (last && !json_flag(last, "recovered"))
        return fail(err, "conflict",
                    "not all was recovered; --empty accepts empty scopes. Of the last one: %s",
                    json_str(last, "error"));
    return 0;
}

const struct resource_verb verbs_checkpoint[] = {
    {"create", "Save all of a scope's files now, and keep that until it is deleted", "POST",
     "/v1/scopes/{scope}/checkpoints", .run = take},
    {"list", "List a scope's checkpoints, newest first", "GET", "/v1/scopes/{scope}/checkpoints",
     .columns = "id automatic size_bytes taken_at"},
    {"get", "Show a checkpoint", "GET", "/v1/checkpoints/{}", FIELDS(FIELD_ID)},
    {"restore", "Put all of a scope's files back as they were; later changes are lost", "POST",
     "/v1/scopes/{scope}/restore", FIELDS({NULL, "checkpoint_id", "CHECKPOINT"}), .discards = true},
    {"delete", "Delete a checkpoint", "DELETE", "/v1/checkpoints/{}", FIELDS(FIELD_ID)},
    {0},
};
