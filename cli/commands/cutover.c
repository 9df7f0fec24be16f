/* `paddock cutover`: moves a tenant and its scopes under the workspace-cutover lock. It keeps no state: each
 * run changes whatever still differs from the goal, so one that was killed is finished by the next. */
#include "cli/client/session.h"
#include "cli/commands/commands.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/base/secret.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

#define LOCK_PATH "/v1/locks/workspace-cutover"
#define LOCK_SECONDS 60
#define RENEW_SECONDS 5
#define WAIT_PAUSE_MS 200

struct cutover {
    struct session session;
    const char *isolation, *image_name;
    bool dry_run;
    long timeout;
    char operation[SECRET_HEX_SIZE];
    json_t *image, *lock;
    const char *profile; /* the one that scopes move to, or NULL */
    bool required;       /* the tenant's isolation, afterwards */
    double renewed_at;
    json_t *changes;
    size_t moved, seen;
};

static void cutover_clear(struct cutover *self)
{
    session_close(&self->session);
    json_decref(self->image);
    json_decref(self->lock);
    json_decref(self->changes);
}

static int renew(struct cutover *self, struct error *err)
{
    json_auto_t *lock = client_call(
        &self->session.client, "PUT", LOCK_PATH,
        json_pack("{s:s,s:i}", "operation_id", self->operation, "ttl_seconds", LOCK_SECONDS), err);
    if (!lock && !strcmp(err->code, "lock_held"))
        return fail(
            err, "lock_held",
            "another operation holds the workspace-cutover lock; `paddock lock list` shows until when");
    if (!lock)
        return -1;
    if (self->lock && json_int(self->lock, "fencing_token") != json_int(lock, "fencing_token"))
        return fail(err, "conflict", "the lock lapsed, so commands may have started");
    json_decref(self->lock);
    self->lock = TAKE(lock);
    self->renewed_at = loop_now();
    return 0;
}

static int hold(struct cutover *self, struct error *err)
{
    if (interrupt_count())
        return fail(err, "interrupted", "interrupted");
    return self->lock && loop_now() - self->renewed_at > RENEW_SECONDS ? renew(self, err) : 0;
}

static int await_commands(struct cutover *self, struct error *err)
{
    double started = loop_now();
    for (long running, told = 0; (running = (long)json_int(self->lock, "running_commands")); told = running) {
        if (loop_now() - started >= (double)self->timeout)
            return fail(err, "conflict",
                        "%ld commands still run after %ld s; see `paddock command list --state running`, or "
                        "raise --timeout",
                        running, self->timeout);
        output_status("Waiting for running commands: %ld (%.0f s)", running, loop_now() - started);
        if (running != told && !isatty(STDERR_FILENO))
            output_line(stderr, "Waiting for running commands: %ld", running);
        poll(NULL, 0, WAIT_PAUSE_MS);
        if (hold(self, err) || renew(self, err))
            return -1;
    }
    output_status_end();
    return 0;
}

static void note(struct cutover *self, const json_t *scope, const char *setting, const char *from,
                 const char *to)
{
    json_array_append_new(self->changes, json_pack("{s:s,s:s?,s:s,s:s?,s:s}", "target",
                                                   scope ? json_str(scope, "id") : "tenant", "thread_id",
                                                   json_text(scope, "thread_id"), "setting", setting, "from",
                                                   from, "to", to));
}

static int move_tenant(struct cutover *self, struct error *err)
{
    struct client *client = &self->session.client;
    json_auto_t *tenant = client_call(client, "GET", "/v1/tenant", NULL, err);
    json_auto_t *change = json_object();
    if (!tenant)
        return -1;
    const char *const goals[][2] = {{"isolation", self->isolation},
                                    {"image", json_text(self->image, "name")}};
    for (size_t i = 0; i < COUNT(goals); i++) {
        if (goals[i][1] && !json_is(tenant, goals[i][0], goals[i][1])) {
            note(self, NULL, goals[i][0], json_text(tenant, goals[i][0]), goals[i][1]);
            json_object_set_new(change, goals[i][0], json_string(goals[i][1]));
        }
    }
    self->required = !strcmp(self->isolation ? self->isolation : json_str(tenant, "isolation"), "required");
    if (self->isolation && self->required)
        self->profile = json_is(tenant, "named_profile", "standard") ? "standard" : "strict";
    if (self->dry_run || !json_object_size(change))
        return 0;
    json_auto_t *answer = client_call(client, "PATCH", "/v1/tenant", TAKE(change), err);
    return answer ? 0 : -1;
}

static int move_scope(void *arg, json_t *scope, struct error *err)
{
    struct cutover *self = arg;
    const json_t *image = json_get(scope, "image");
    json_auto_t *change = json_object();
    if (hold(self, err))
        return -1;
    output_status("Scopes: %zu seen, %zu to move", ++self->seen, self->moved);
    /* Under `required` nothing reaches the shared scope. It keeps its files, for a way back. */
    if (json_is(scope, "state", "deleting") || (self->required && json_flag(scope, "shared")))
        return 0;
    if (self->image && !json_is(image, "id", json_str(self->image, "id"))) {
        note(self, scope, "image", json_text(image, "name"), json_str(self->image, "name"));
        json_object_set(change, "image", json_get(self->image, "id"));
    }
    if (self->profile && !json_is(scope, "profile", self->profile)) {
        note(self, scope, "profile", json_text(scope, "profile"), self->profile);
        json_object_set_new(change, "profile", json_string(self->profile));
    }
    self->moved += json_object_size(change) > 0;
    if (self->dry_run || !json_object_size(change))
        return 0;
    const char *id = json_str(scope, "id");
    json_auto_t *answer =
        client_call(&self->session.client, "PATCH", PATH("/v1/scopes/%s", id), TAKE(change), err);
    return answer || !strcmp(err->code, "scope_deleted")
               ? 0
               : fail(err, err->code, "scope %s: %s", id, err->detail);
}

static int move(struct cutover *self, struct error *err)
{
    return move_tenant(self, err) ||
                   client_each(&self->session.client, "/v1/scopes", 0, move_scope, self, err)
               ? -1
               : 0;
}

static int move_under_lock(struct cutover *self, struct error *err)
{
    struct client *client = &self->session.client;
    /* The lock's operation id is derived from the goal and the key. A second run then gets the same id, and
     * nobody without the key can guess it and get past the lock. */
    AUTO_FREE char *goal = xprintf("cutover %s %s %s", self->isolation ? self->isolation : "-",
                                   json_str(self->image, "id"), client->key);
    secret_hash(goal, self->operation);
    client->lock_operation = self->operation;
    interrupt_catch();
    if (renew(self, err))
        return -1;
    int failed = await_commands(self, err) || move(self, err) || renew(self, err);
    struct error unreleased;
    json_auto_t *released =
        client_call(client, "DELETE", PATH(LOCK_PATH "?operation_id=%s", self->operation), NULL, &unreleased);
    if (failed)
        return fail(err, err->code, "%s. %s; run the same command again to finish", err->detail,
                    released ? "The lock is released" : "The lock lapses within a minute");
    return released ? 0
                    : fail(err, unreleased.code, "all was moved, but the lock stays for up to a minute: %s",
                           unreleased.detail);
}

static int check_goal(struct cutover *self, struct error *err)
{
    static const char *const modes[] = {"legacy", "optional", "required"};
    const char *given = TAKE(self->isolation);
    for (size_t i = 0; given && i < COUNT(modes); i++)
        if (!strcasecmp(given, modes[i]))
            self->isolation = modes[i];
    if (given && !self->isolation)
        return fail(err, "invalid_request", "--isolation takes legacy, optional or required");
    if (!self->image_name)
        return 0;
    json_auto_t *images =
        client_list(&self->session.client, PATH("/v1/images?name=%s", ESCAPED(self->image_name)), 2, err);
    /* A newer one of that name may be on its way. */
    self->image = json_incref(json_array_get(images, json_is(json_array_get(images, 0), "state", "pulling")));
    if (images && (!json_is(self->image, "state", "ready") || json_get(self->image, "replaced_at")))
        return fail(err, "not_found", "this tenant has no ready image \"%s\"; see `paddock image list`",
                    self->image_name);
    return images ? 0 : -1;
}

static void print_outcome(const struct cutover *self)
{
    json_auto_t *outcome = json_pack("{s:b,s:I,s:O}", "dry_run", self->dry_run, "scopes",
                                     (json_int_t)self->moved, "changes", self->changes);
    output_status_end();
    if (self->session.json) {
        output_json(outcome, false);
    } else if (!json_array_size(self->changes)) {
        output_line(stdout, "Nothing to change.");
    } else {
        output_table(self->changes, "target thread_id setting from to");
        output_line(stdout, "Scopes %s: %zu. Workspaces are kept%s.",
                    self->dry_run ? "that would move" : "moved", self->moved,
                    self->image ? "; a new image starts with a fresh root" : "");
    }
}

int cutover_main(int argc, char **argv, struct error *err)
{
    __attribute__((cleanup(cutover_clear))) struct cutover self = {.timeout = 3600, .changes = json_array()};
    const struct option_spec options[] = {
        {.name = "isolation",
         .argument = "MODE",
         .help = "legacy, optional or required; with required, scopes take the tenant's profile",
         .text = &self.isolation},
        {.name = "image",
         .argument = "NAME",
         .help = "the image of the tenant and of every scope",
         .text = &self.image_name},
        {.name = "dry-run", .help = "say what would change, and take no lock", .flag = &self.dry_run},
        {.name = "timeout",
         .argument = "SECONDS",
         .help = "how long to wait for running commands",
         .number = &self.timeout,
         .max = INT_MAX},
        SESSION_JSON_OPTION(&self.session),
        {0}};
    int count =
        options_parse("usage: paddock cutover [--isolation MODE] [--image NAME] [OPTIONS]\n\n"
                      "Lock the tenant, wait for its running commands, move it and its scopes, and unlock.\n"
                      "Workspaces are kept. If it is cut short, run it again with the same key.",
                      options, argc, argv, err);
    if (count < 0)
        return -1;
    if (count || (!self.isolation && !self.image_name))
        return fail(err, "invalid_request", "say where to: --isolation MODE, --image NAME, or both");
    if (session_open(&self.session, SESSION_TENANT, err) || check_goal(&self, err) ||
        (self.dry_run ? move(&self, err) : move_under_lock(&self, err))) {
        output_status_end();
        return -1;
    }
    print_outcome(&self);
    return 0;
}
