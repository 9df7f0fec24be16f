/* The verbs for scopes and for what happens in them. */
#include "cli/commands/verbs.h"

#define SCOPE_FIELDS                                                                                         \
    {.kind = FIELD_MORE, .more = verbs_scope_fields},                                                        \
    {                                                                                                        \
        .kind = FIELD_MORE, .more = verbs_network_fields                                                     \
    }
#define HOLDER_HELP "which run holds it"

static const struct field command_filters[] = {
    {"state", "?state", "STATE", "only running, exited, timed_out, cancelled, failed or lost ones"},
    {"nonzero", "?nonzero_exit", NULL, "only those whose exit code is not 0", FIELD_FLAG},
    {"since", "?started_since", "TIME", "only those started since, as 2030-01-31T12:00:00Z"},
    {"before", "?started_before", "TIME", "only those started before"},
    {0},
};

const struct field verbs_network_fields[] = {
    {"network", "network.mode", "MODE", "none, allowlist or open"},
    {"allow", "network.allow", "RULE",
     "a host that may be reached, as name, *.suffix, name:port, or a set such as @pypi; repeatable",
     FIELD_LIST},
    {"deny", "network.deny", "RULE", "a host that may never be reached; repeatable", FIELD_LIST},
    {"request", "network.requests", "RULE",
     "as 'prompt POST example.com /api/**'; repeatable, in order; '' for none", FIELD_LINES},
    {"approval", "network.approval", "WORD", "for any other host: prompt or deny"},
    {"hold", "network.hold_seconds", "SECONDS", "how long a connection waits for a decision", FIELD_JSON},
    {"temporary", "network.temporary_seconds", "SECONDS", "how long a temporary grant lasts", FIELD_JSON},
    {0},
};

const struct field verbs_scope_fields[] = {
    {"image", "image", "NAME", "its image"},
    {"profile", "profile", "NAME", "standard or strict"},
    {"sudo", "sudo", "BOOLEAN", "whether its commands may use sudo", FIELD_JSON},
    {"cpus", "limits.cpus", "N", "its processors", FIELD_JSON},
    {"memory-mb", "limits.memory_mb", "N", "its memory", FIELD_JSON},
    {"pids", "limits.pids", "N", "its most processes and threads", FIELD_JSON},
    {"disk-mb", "limits.disk_mb", "N", "its disk, which can grow but not shrink", FIELD_JSON},
    {"env", "env", "NAME[=VALUE]", "a variable; without a value, yours is sent; repeatable", FIELD_VARIABLES},
    {"skill", "skills", "NAME", "a skill that it may see; repeatable; '' for none", FIELD_LIST},
    {"secret", "secrets", "NAME", "a secret that its requests may carry; repeatable; '' for none",
     FIELD_LIST},
    {"metadata", "metadata", "OBJECT", "any JSON object", FIELD_JSON},
    {"idle", "idle_seconds", "SECONDS", "how long an idle sandbox stays up", FIELD_JSON},
    {"ttl", "ttl_seconds", "SECONDS", "delete the scope after this long", FIELD_JSON},
    {"on-expiry", "on_expiry", "ACTION", "what --ttl does: delete, pause, or freeze to keep processes"},
    {"auto-resume", "auto_resume", "BOOLEAN", "whether using it ends a pause", FIELD_JSON},
    {"headers", "headers", "ARRAY", "as JSON, headers that the proxy sets on its requests", FIELD_JSON},
    {0},
};

const struct resource_verb verbs_scope[] = {
    {"create", "Make a thread's scope, or show the one that it has", "POST", "/v1/scopes",
     FIELDS({"thread", "thread_id", "NAME", "its thread; required"},
            {"subject", "subject", "NAME", "its end user"},
            {"template", "template", "NAME", "the template to start from, perhaps with @VERSION"},
            {"memories", "memories", NULL, "mount the end user's /memories", FIELD_FLAG}, SCOPE_FIELDS)},
    {"list", "List scopes, newest first", "GET", "/v1/scopes",
     FIELDS(FIELD_OF_SUBJECT, FIELD_OF_THREAD,
            {"secret", "?secret", "NAME", "only those that have this secret"},
            {"template", "?template", "NAME", "only those that started from this template"},
            {"state", "?state", "STATE", "only provisioning, active, deleting or deleted ones"}),
     "id thread_id subject state sandbox.state sandbox.asleep paused image.name profile created_at"},
    {"get", "Show a scope", "GET", "/v1/scopes/{scope}"},
    {"update", "Change a scope; a list that you give replaces the old one", "PATCH", "/v1/scopes/{scope}",
     FIELDS(SCOPE_FIELDS, {"unset-env", "env", "NAME", "remove a variable; repeatable", FIELD_UNSET})},
    {"metrics", "List recent samples of a sandbox's CPU, memory, processes and disk", "GET",
     "/v1/scopes/{scope}/metrics", FIELDS({"last", "?limit", "N", "only this many of the newest"}),
     .run = usage_list_samples},
    {"stop", "Stop a scope's sandbox; its files stay", "POST", "/v1/scopes/{scope}/stop"},
    {"pause", "Stop a scope's sandbox, and refuse its use until it is resumed", "POST",
     "/v1/scopes/{scope}/pause",
     FIELDS({"keep-processes", "keep_processes", NULL, "freeze the sandbox in place of stopping it",
             FIELD_FLAG})},
    {"resume", "End a pause", "POST", "/v1/scopes/{scope}/resume",
     FIELDS({"ttl", "ttl_seconds", "SECONDS", "its time to live from now, if it has one", FIELD_JSON})},
    {"recover", "Bring a scope whose worker is gone up elsewhere, from its last checkpoint", "POST",
     "/v1/scopes/{scope}/recover",
     FIELDS(
         {"empty", "empty", NULL, "accept an empty scope if there is no checkpoint or snapshot", FIELD_FLAG}),
     .discards = true},
    {"delete", "Delete a scope and its files", "DELETE", "/v1/scopes/{scope}", .discards = true},
    {0},
};

const struct resource_verb verbs_owner[] = {
    {"add", "Add an owner; KIND is subagent, borrower or primary", "POST", "/v1/scopes/{scope}/owners",
     FIELDS({NULL, "kind", "KIND"}, {NULL, "thread_id", "ITS_THREAD"})},
    {"list", "List a scope's live owners", "GET", "/v1/scopes/{scope}/owners",
     .columns = "id kind thread_id created_at"},
    {"delete", "Retire an owner, and its leases", "DELETE", "/v1/scopes/{scope}/owners/{}", FIELDS(FIELD_ID)},
    {0},
};

const struct resource_verb verbs_lease[] = {
    {"take", "Take or renew a lease, which keeps the sandbox up", "PUT", "/v1/scopes/{scope}/lease",
     FIELDS({"holder", "holder", "NAME", HOLDER_HELP},
            {"ttl", "ttl_seconds", "SECONDS", "how long it lasts (default 120)", FIELD_JSON})},
    {"release", "Release a lease", "DELETE", "/v1/scopes/{scope}/lease",
     FIELDS({"holder", "?holder", "NAME", HOLDER_HELP})},
    {0},
};

const struct resource_verb verbs_context[] = {
    {"list", "List the contexts in which a scope's cells run", "GET", "/v1/scopes/{scope}/contexts",
     .columns = "name language cwd user created_at"},
    {"get", "Show a context", "GET", "/v1/scopes/{scope}/contexts/{}", FIELDS(FIELD_NAME)},
    {"restart", "Kill a context's kernel, so that its next cell starts with no variables", "POST",
     "/v1/scopes/{scope}/contexts/{}/restart", FIELDS(FIELD_NAME)},
    {"delete", "Remove a context, and kill its kernel", "DELETE", "/v1/scopes/{scope}/contexts/{}",
     FIELDS(FIELD_NAME)},
    {0},
};

const struct resource_verb verbs_service[] = {
    {"put", "Run COMMAND now and whenever the sandbox starts, and restart it when it ends", "PUT",
     "/v1/scopes/{scope}/services/{}",
     FIELDS(FIELD_NAME, {NULL, "command", "COMMAND"},
            {"port", "port", "PORT", "it is ready once this port answers", FIELD_JSON},
            {"cwd", "cwd", "PATH", "its working directory"}, {"user", "user", "NAME", "who it runs as"},
            {"shell", "shell", "NAME", "sh (default), bash, or auto for bash if the image has it"},
            {"env", "env", "NAME[=VALUE]", "a variable; without a value, yours is sent; repeatable",
             FIELD_VARIABLES})},
    {"list", "List a scope's services", "GET", "/v1/scopes/{scope}/services",
     .columns = "name state port restarts command_id command"},
    {"get", "Show a service; `paddock command logs` takes its command_id", "GET",
     "/v1/scopes/{scope}/services/{}",
     FIELDS(FIELD_NAME, {"wait", "?wait", "SECONDS", "wait this long for it to be ready, up to 100"})},
    {"delete", "Remove a service, and end its run", "DELETE", "/v1/scopes/{scope}/services/{}",
     FIELDS(FIELD_NAME)},
    {0},
};

const struct resource_verb verbs_command[] = {
    {"list", "List the tenant's commands, newest first", "GET", "/v1/commands",
     FIELDS(FIELD_OF_SUBJECT, FIELD_OF_THREAD, FIELD_OF_SCOPE, {.kind = FIELD_MORE, .more = command_filters}),
     "id thread_id state exit_code started_at command", .limit = 100},
    {"history", "List one scope's commands, newest first", "GET", "/v1/scopes/{scope}/commands",
     command_filters, "id state exit_code started_at command", .limit = 100},
    {"get", "Show a command", "GET", "/v1/commands/{}",
     FIELDS(FIELD_ID, {"wait", "?wait", "SECONDS", "wait this long for its end, up to 100"})},
    {"logs", "Stream a command's output from its start, and exit with its code", "GET",
     "/v1/commands/{}/events", FIELDS(FIELD_ID), .run = run_attach},
    {"signal", "Send a signal, such as TERM, to a command", "POST", "/v1/commands/{}/signal",
     FIELDS(FIELD_ID, {NULL, "signal", "SIGNAL"})},
    {"cancel", "Kill a command and every descendant", "POST", "/v1/commands/{}/cancel", FIELDS(FIELD_ID)},
    {0},
};

const struct resource_verb verbs_approvals[] = {
    {"list", "List approvals, newest first", "GET", "/v1/approvals",
     FIELDS(FIELD_OF_SUBJECT, FIELD_OF_SCOPE,
            {"state", "?state", "STATE", "only pending, decided, expired or stale ones"},
            {"order", "?order", "WORD", "decided: only decided ones, the latest decision first"}),
     "id state decision host port method path secrets subject thread_id command", .limit = 100},
    {"watch", "Print pending approvals, then each new one; with --json, one object a line", "GET",
     "/v1/approvals?state=pending", FIELDS(FIELD_OF_SUBJECT, FIELD_OF_SCOPE), .run = watch_approvals},
    {"get", "Show an approval", "GET", "/v1/approvals/{}", FIELDS(FIELD_ID)},
    {"decide",
     "Decide an approval; DECISION is deny, allow_once (for a request), allow_temporary or allow_sandbox",
     "POST", "/v1/approvals/{}/decision",
     FIELDS(FIELD_ID, {NULL, "decision", "DECISION"}, {"reason", "reason", "TEXT", "why, for the record"},
            {"on-behalf-of", "on_behalf_of", "NAME", "the person for whom you decide"},
            {"scope", "scope_id", "ID", "refuse unless it is this scope's"},
            {"path", "path", "PATH", "refuse unless it is for this path"})},
    {0},
};

const struct resource_verb verbs_grants[] = {
    {"list", "List a scope's live grants", "GET", "/v1/scopes/{scope}/grants",
     .columns = "id host port method path created_at expires_at", .for_approvers = true},
    {"revoke", "End a grant, and the connections under it", "DELETE", "/v1/grants/{}", FIELDS(FIELD_ID)},
    {0},
};
