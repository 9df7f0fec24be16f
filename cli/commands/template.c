/* The verbs for templates. `build` prepares a scope of its own with a script, and makes a template of that.
 */
#include "cli/commands/attach.h"
#include "cli/commands/commands.h"
#include "cli/commands/verbs.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define SCRIPT "/tmp/.paddock-build"
#define RUN_PLAIN "command -v bash >/dev/null 2>&1 && exec bash -e " SCRIPT "; exec sh -e " SCRIPT
#define SCRIPT_MAX MIB
#define OUTPUT_MAX (256 * MIB)
#define SCOPE_SECONDS 86400 /* if this program is killed, its scope goes by itself */
#define SAVE_SECONDS (6 * 3600L)
#define RETRY_SECONDS 60

struct build {
    struct resource_call *call;
    const json_t *plan; /* the flags, as build_fields arranges them */
    const char *scope_path;
    char *script;
};

static int show_wait(void *began, struct error *err)
{
    if (interrupt_count())
        return fail(err, "interrupted", "interrupted; see `paddock template list` for whether it was made");
    output_status("saving  %.0f s", loop_now() - *(double *)began);
    return 0;
}

/* Takes the body. The key makes it safe to ask again when the server leaves. */
static int save(struct resource_call *call, json_t *body, struct error *err)
{
    json_auto_t *taken = body;
    AUTO_FREE char *text = json_print(taken);
    char key[ID_SIZE];
    double began = loop_now(), failed_at = 0;
    id_random(key);
    for (;; poll(NULL, 0, 500)) {
        struct client_transfer transfer = {
            .method = "POST",
            .path = "/v1/templates",
            .headers = {"Content-Type: application/json", PATH("Idempotency-Key: %s", key)},
            .body = text,
            .size = strlen(text),
            .tick = show_wait,
            .arg = &began,
            .quiet_seconds = SAVE_SECONDS};
        int failed = client_transfer(&call->session.client, &transfer, err);
        json_auto_t *record = transfer.answer;
        output_status_end();
        if (!failed) {
            resource_print(call, record);
            return 0;
        }
        failed_at = failed_at != 0 ? failed_at : loop_now();
        if (!client_transient(err) || interrupt_count() || loop_now() > failed_at + RETRY_SECONDS)
            return -1;
    }
}

static int create(struct resource_call *call, struct error *err)
{
    struct session *session = &call->session;
    session->thread = json_text(call->form.body, "thread");
    session->scope_id = json_text(call->form.body, "from_scope");
    session->subject = json_text(call->form.body, "subject");
    if (session_enter(session, SESSION_FIND, NULL, err))
        return -1;
    return save(call,
                json_pack("{s:O,s:O,s:O*}", "name", json_get(call->form.body, "name"), "from_scope",
                          json_get(session->scope, "id"), "env", json_get(call->form.body, "env")),
                err);
}

/* Takes the body. */
static int call_scope(struct build *build, const char *method, const char *rest, json_t *body,
                      struct error *err)
{
    json_auto_t *answer =
        client_call(&build->call->session.client, method, PATH("%s%s", build->scope_path, rest), body, err);
    return answer ? 0 : -1;
}

/* Without a byte-order mark, and with the line ends that a shell wants. */
static char *read_script(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    AUTO_FREE char *text = xcalloc(SCRIPT_MAX + 2);
    ssize_t size = fd < 0 ? -1 : file_read_all(fd, text, SCRIPT_MAX + 1);
    if (size < 0) {
        fail_errno(err, "read %s", path);
        return NULL;
    }
    if (size > (ssize_t)SCRIPT_MAX || strlen(text) != (size_t)size) {
        fail(err, "invalid_request", "%s must be UTF-8 text of at most 1 MiB; use --copy for other files",
             path);
        return NULL;
    }
    char *to = text;
    for (const char *from = text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3); *from; from++)
        if (from[0] != '\r' || from[1] != '\n')
            *to++ = *from;
    *to = '\0';
    return TAKE(text);
}

static int copy_files(struct build *build, struct error *err)
{
    const json_t *paths = json_get(build->plan, "copy");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        char *argv[] = {"cp", PATH("%s%s", *path == '/' ? "" : "./", path),
                        PATH("%s:", json_str(build->call->session.scope, "id")), NULL};
        output_line(stderr, "paddock: copying %s", path);
        if (copy_main(COUNT(argv) - 1, argv, err))
            return -1;
    }
    return 0;
}

/* Opens the hosts that only the script may reach, or puts the rules back. */
static int set_build_rules(struct build *build, bool on, struct error *err)
{
    json_t *more = json_get(build->plan, "build_allow");
    const json_t *network = json_get(build->call->session.scope, "network");
    if (!json_array_size(more))
        return 0;
    json_t *allow = json_copy(json_get(network, "allow"));
    if (on)
        json_array_extend(allow, more);
    const char *mode = on && json_is(network, "mode", "none") ? "allowlist" : json_str(network, "mode");
    return call_scope(build, "PATCH", "", json_pack("{s:{s:s,s:o}}", "network", "mode", mode, "allow", allow),
                      err);
}

/* Its output goes to standard error, which leaves standard output to the record. */
static int follow_script(struct client *client, const char *id, struct error *err)
{
    AUTO_CLOSE int out = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    int code = attach_command(client, id, (struct attach_mode){.owned = true}, err);
    dup2(out, STDOUT_FILENO);
    return code > 0
               ? fail(err, "conflict", "the script ended with the code %d, so no template was made", code)
               : code;
}

static int run_script(struct build *build, struct error *err)
{
    struct client *client = &build->call->session.client;
    struct client_transfer upload = {.method = "PUT",
                                     .path = PATH("%s/files?mode=755&path=" SCRIPT, build->scope_path),
                                     .headers = {"Content-Type: application/octet-stream"},
                                     .body = build->script,
                                     .size = strlen(build->script)};
    int failed = client_transfer(client, &upload, err);
    json_decref(upload.answer);
    json_auto_t *body =
        json_pack("{s:s,s:b,s:i,s:I}", "command", strncmp(build->script, "#!", 2) ? RUN_PLAIN : SCRIPT,
                  "background", true, "timeout_seconds", 0, "max_output_bytes", (json_int_t)OUTPUT_MAX);
    json_object_update(body, json_get(build->plan, "run"));
    json_auto_t *command =
        failed ? NULL
               : client_call(client, "POST", PATH("%s/commands", build->scope_path), json_incref(body), err);
    if (!command || follow_script(client, json_str(command, "id"), err))
        return -1;
    return call_scope(build, "DELETE", "/files?path=" SCRIPT, NULL, err);
}

static int start_service(struct build *build, struct error *err)
{
    json_t *service = json_get(build->plan, "service");
    if (!service)
        return 0;
    output_line(stderr, "paddock: starting the service");
    if (call_scope(build, "PUT", "/services/main", json_incref(service), err))
        return -1;
    json_auto_t *record = client_call(&build->call->session.client, "GET",
                                      PATH("%s/services/main?wait=100", build->scope_path), NULL, err);
    if (record && !json_is(record, "state", "ready") && !json_is(record, "state", "running"))
        return fail(err, "conflict", "the service is still %s; see `paddock command logs %s`",
                    json_str(record, "state"), json_str(record, "command_id"));
    return record ? 0 : -1;
}

/* The sandbox is stopped first, so that no process is caught halfway through a write. */
static int prepare(struct build *build, struct error *err)
{
    if (copy_files(build, err) || set_build_rules(build, true, err))
        return -1;
    output_line(stderr, "paddock: running %s", json_str(build->plan, "script"));
    if (run_script(build, err) || set_build_rules(build, false, err) || start_service(build, err))
        return -1;
    output_line(stderr, "paddock: saving the template");
    return call_scope(build, "POST", "/stop", NULL, err);
}

/* What would otherwise be refused only after the script has run. */
static int check_plan(struct client *client, const json_t *plan, struct error *err)
{
    json_auto_t *caller = client_call(client, "GET", "/v1/whoami", NULL, err);
    json_auto_t *same_name =
        caller ? client_call(client, "GET", PATH("/v1/templates?name=%s", ESCAPED(json_str(plan, "name"))),
                             NULL, err)
               : NULL;
    if (!same_name)
        return -1;
    if (!json_lists(json_get(caller, "actions"), "template:write"))
        return fail(err, "forbidden", "this needs the action template:write; use an admin or platform key");
    if (json_get(plan, "service") && !json_get(json_get(plan, "service"), "command"))
        return fail(err, "invalid_request", "--port is the port of --start; give that too");
    return 0;
}

static int enter_new_scope(struct session *session, const json_t *plan, char *thread, struct error *err)
{
    char unique[ID_SIZE];
    json_auto_t *settings = json_pack("{s:b,s:i,s:O*}", "private", true, "ttl_seconds", SCOPE_SECONDS,
                                      "network", json_get(plan, "network"));
    json_object_update(settings, json_get(plan, "scope"));
    id_random(unique);
    session->thread = file_path(thread, "template-build-%s", unique);
    session->subject = json_text(plan, "subject");
    return session_enter(session, SESSION_CREATE, settings, err);
}

static int build(struct resource_call *call, struct error *err)
{
    struct session *session = &call->session;
    const json_t *plan = call->form.body;
    char thread[PATH_MAX];
    struct error ignored; /* the scope expires anyway */
    AUTO_FREE char *script = read_script(json_str(plan, "script"), err);
    if (!script || check_plan(&session->client, plan, err))
        return -1;
    interrupt_catch();
    if (enter_new_scope(session, plan, thread, err))
        return -1;
    const char *id = json_str(session->scope, "id");
    struct build state = {call, plan, PATH("/v1/scopes/%s", id), script};
    bool failed =
        prepare(&state, err) || save(call,
                                     json_pack("{s:O,s:s,s:O*}", "name", json_get(plan, "name"), "from_scope",
                                               id, "env", json_get(json_get(plan, "scope"), "env")),
                                     err);
    if (json_flag(plan, "keep"))
        output_line(stderr, "paddock: the scope stays for a day: paddock shell --scope %s", id);
    else
        call_scope(&state, "DELETE", "", NULL, &ignored);
    return failed ? -1 : 0;
}

#define VARIABLE_HELP "; without a value, yours is sent; repeatable"

static const struct field build_fields[] = {
    {NULL, "name", "NAME"},
    {NULL, "script", "SCRIPT"},
    {"image", "scope.image", "NAME", "the image to start from"},
    {"from", "scope.template", "TEMPLATE", "the template to start from"},
    {"copy", "copy", "PATH", "a file or folder to put in /workspace first; repeatable", FIELD_LIST},
    {"user", "run.user", "NAME", "run the script as this user, such as root"},
    {"timeout", "run.timeout_seconds", "SECONDS", "for the script (default: the tenant's ceiling)",
     FIELD_JSON},
    {"env", "scope.env", "NAME[=VALUE]", "a variable of the script and the template" VARIABLE_HELP,
     FIELD_VARIABLES},
    {"build-env", "run.env", "NAME[=VALUE]", "a variable of the script alone" VARIABLE_HELP, FIELD_VARIABLES},
    {"build-allow", "build_allow", "RULE", "a host that only the script may reach; repeatable", FIELD_LIST},
    {"start", "service.command", "COMMAND", "a service for each scope, named main"},
    {"port", "service.port", "PORT", "that service is ready once this port answers", FIELD_JSON},
    {"subject", "subject", "NAME", "make it this end user's alone"},
    {"keep", "keep", NULL, "keep the scope that it was built in, also after a failure", FIELD_FLAG},
    {"profile", "scope.profile", "NAME", "standard or strict"},
    {"cpus", "scope.limits.cpus", "N", "its scopes' processors", FIELD_JSON},
    {"memory-mb", "scope.limits.memory_mb", "N", "their memory", FIELD_JSON},
    {"pids", "scope.limits.pids", "N", "their most processes and threads", FIELD_JSON},
    {"disk-mb", "scope.limits.disk_mb", "N", "their disk", FIELD_JSON},
    {.kind = FIELD_MORE, .more = verbs_network_fields},
    {0},
};

static const struct field named_fields[] = {
    {NULL, "/", "NAME[@VERSION]"},
    {"subject", "?subject", "NAME", "this end user's own"},
    {0},
};

const struct resource_verb verbs_template[] = {
    {"build", "Run SCRIPT (- for standard input) in a new scope, and make a template of the result", "POST",
     "/v1/templates", build_fields, .run = build},
    {"create", "Make a template of a scope; the same name again is a new version", "POST", "/v1/templates",
     FIELDS({NULL, "name", "NAME"}, {"thread", "thread", "NAME", "the thread whose scope to use"},
            {"subject", "subject", "NAME", "the end user whose thread it is"},
            {"scope", "from_scope", "ID", "the scope to use, by id"},
            {"env", "env", "NAME[=VALUE]", "a variable of the template" VARIABLE_HELP, FIELD_VARIABLES}),
     .run = create},
    {"list", "List every version of every template, newest first", "GET", "/v1/templates",
     FIELDS({"subject", "?subject", "NAME", "only those that this end user can use"},
            {"name", "?name", "NAME", "only this one's versions"}),
     "name version subject image.name size_bytes fetched created_at id"},
    {"get", "Show a template; a name alone is its newest version", "GET", "/v1/templates/{}", named_fields},
    {"delete", "Delete a version, or with a name alone all; scopes that started from it go on", "DELETE",
     "/v1/templates/{}", named_fields},
    {0},
};
