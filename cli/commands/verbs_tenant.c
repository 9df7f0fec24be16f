/* The verbs of an operator, and of a tenant's admin. */
#include "cli/commands/verbs.h"

#define QUOTA_FIELD                                                                                          \
    {                                                                                                        \
        "quota", "quotas", "NAME=NUMBER", "a quota, such as max_scopes=100; null lifts it", FIELD_SETTINGS   \
    }
#define IMAGE_FIELDS                                                                                         \
    {"default", "default", NULL, "make it the image of tenants that name none", FIELD_FLAG},                 \
    {                                                                                                        \
        "tenant", "tenants", "NAME", "limit it to this tenant; repeatable", FIELD_LIST                       \
    }
#define NETWORK_FIELDS                                                                                       \
    {                                                                                                        \
        .kind = FIELD_MORE, .more = verbs_network_fields                                                     \
    }
#define SKILL_SUBJECT                                                                                        \
    {                                                                                                        \
        "subject", "?subject", "NAME", "this end user's copy, not the tenant's"                              \
    }

const struct resource_verb verbs_tenant[] = {
    {"create", "Make a tenant, and show its first admin key (operator)", "POST", "/v1/tenants",
     FIELDS({NULL, "name", "NAME"}, QUOTA_FIELD, NETWORK_FIELDS), .key = SESSION_OPERATOR},
    {"list", "List tenants (operator)", "GET", "/v1/tenants",
     .columns = "id name isolation image profile created_at", .key = SESSION_OPERATOR},
    {"get", "Show a tenant (operator)", "GET", "/v1/tenants/{}", FIELDS(FIELD_NAME), .key = SESSION_OPERATOR,
     .by_name = true},
    {"update", "Change a tenant's name, quotas or network (operator)", "PATCH", "/v1/tenants/{}",
     FIELDS(FIELD_NAME, {"name", "name", "NAME", "its new name"}, QUOTA_FIELD, NETWORK_FIELDS),
     .key = SESSION_OPERATOR, .by_name = true},
    {"key", "Make another admin key for a tenant (operator)", "POST", "/v1/tenants/{}/keys",
     FIELDS(FIELD_NAME, {"name", "name", "TEXT", "what the key is for"}), .key = SESSION_OPERATOR,
     .by_name = true},
    {"delete", "Delete a tenant and all that it stored (operator)", "DELETE", "/v1/tenants/{}",
     FIELDS(FIELD_NAME), .key = SESSION_OPERATOR, .by_name = true},
    {"show", "Show your own tenant", "GET", "/v1/tenant"},
    {"set", "Change your tenant's defaults for new scopes; `paddock cutover` moves old ones too", "PATCH",
     "/v1/tenant",
     FIELDS({"isolation", "isolation", "MODE", "legacy, optional or required"},
            {"image", "image", "NAME", "the image; '' for the installation's", FIELD_OR_NULL},
            {"profile", "profile", "NAME", "standard or strict; '' for the isolation mode's", FIELD_OR_NULL},
            {"cpus", "defaults.limits.cpus", "N", "processors; null resets any of these numbers", FIELD_JSON},
            {"memory-mb", "defaults.limits.memory_mb", "N", "memory", FIELD_JSON},
            {"pids", "defaults.limits.pids", "N", "the most processes and threads", FIELD_JSON},
            {"disk-mb", "defaults.limits.disk_mb", "N", "disk", FIELD_JSON},
            {"env", "defaults.env", "NAME[=VALUE]", "a variable; without a value, yours is sent; repeatable",
             FIELD_VARIABLES},
            {"unset", "defaults.env", "NAME", "remove a variable; repeatable", FIELD_UNSET},
            {"idle", "defaults.idle_seconds", "SECONDS", "how long an idle sandbox stays up", FIELD_JSON},
            {"ttl", "defaults.ttl_seconds", "SECONDS", "delete each scope after this long", FIELD_JSON},
            {"public-ports", "public_ports", "BOOLEAN", "whether E2B's getHost names answer with no token",
             FIELD_JSON},
            {"auto-recover", "auto_recover_seconds", "SECONDS",
             "recover any scope this long after its worker fell silent; null never does", FIELD_JSON},
            NETWORK_FIELDS)},
    {0},
};

const struct resource_verb verbs_image[] = {
    {"add",
     "Add an image from REGISTRY/NAME or oci:PATH, by :TAG or @DIGEST, or move a name to it (operator)",
     "POST", "/v1/images", FIELDS({NULL, "name", "NAME"}, {NULL, "source", "SOURCE"}, IMAGE_FIELDS),
     .key = SESSION_OPERATOR, .run = watch_image},
    {"list", "List images", "GET", "/v1/images", .columns = "id name state default digest replaced_at error",
     .key = SESSION_EITHER},
    {"get", "Show an image", "GET", "/v1/images/{}", FIELDS(FIELD_NAME), .key = SESSION_EITHER,
     .by_name = true},
    {"update", "Change who may use an image (operator)", "PATCH", "/v1/images/{}",
     FIELDS(FIELD_NAME, IMAGE_FIELDS,
            {"all-tenants", "tenants", NULL, "let every tenant use it", FIELD_RESET}),
     .key = SESSION_OPERATOR, .by_name = true},
    {"delete", "Remove an image that nothing uses (operator)", "DELETE", "/v1/images/{}", FIELDS(FIELD_NAME),
     .key = SESSION_OPERATOR, .by_name = true},
    {0},
};

static const struct field pin_fields[] = {
    {"port", "port", "N", "send every connection to this port; null for the one that was asked for",
     FIELD_JSON},
    {"tenant", "tenants", "NAME", "limit it to this tenant; repeatable", FIELD_LIST},
    {0},
};

const struct resource_verb verbs_pin[] = {
    {"add", "Send a name to an IP address, which may be internal (operator)", "POST", "/v1/pins",
     FIELDS({NULL, "host", "NAME"}, {NULL, "address", "ADDRESS"}, {.kind = FIELD_MORE, .more = pin_fields}),
     .key = SESSION_OPERATOR},
    {"list", "List pins (operator)", "GET", "/v1/pins", FIELDS({"host", "?host", "NAME", "only this name's"}),
     .columns = "id host address port tenants", .key = SESSION_OPERATOR},
    {"get", "Show a pin (operator)", "GET", "/v1/pins/{}", FIELDS(FIELD_ID), .key = SESSION_OPERATOR},
    {"update", "Change a pin (operator)", "PATCH", "/v1/pins/{}",
     FIELDS(FIELD_ID, {"address", "address", "ADDRESS", "the IP address"},
            {.kind = FIELD_MORE, .more = pin_fields},
            {"all-tenants", "tenants", NULL, "make it every tenant's", FIELD_RESET}),
     .key = SESSION_OPERATOR},
    {"delete", "Remove a pin, and close the connections that used it (operator)", "DELETE", "/v1/pins/{}",
     FIELDS(FIELD_ID), .key = SESSION_OPERATOR},
    {0},
};

const struct resource_verb verbs_worker[] = {
    {"list", "List workers (operator)", "GET", "/v1/workers",
     .columns =
         "id name state draining leaving runtime sandboxes capacity disks unsaved_disks seen_at protocol "
         "protocol_mismatch",
     .key = SESSION_OPERATOR},
    {"add", "Enrol a worker; its key is shown only now", "POST", "/v1/workers",
     FIELDS({NULL, "name", "NAME"}), .key = SESSION_OPERATOR},
    {"get", "Show a worker", "GET", "/v1/workers/{}", FIELDS({NULL, "/", "WORKER"}), .key = SESSION_OPERATOR,
     .by_name = true},
    {"drain", "Move its disks to other workers; done when `disks` is 0", "POST", "/v1/workers/{}/drain",
     FIELDS({NULL, "/", "WORKER"}), .key = SESSION_OPERATOR, .by_name = true},
    {"resume", "End a drain", "POST", "/v1/workers/{}/resume", FIELDS({NULL, "/", "WORKER"}),
     .key = SESSION_OPERATOR, .by_name = true},
    {"recover", "Give up the changes that only a dead worker has, and say how far back each disk goes",
     "POST", "/v1/workers/{}/recover",
     FIELDS({NULL, "/", "WORKER"}, {"dry-run", "dry_run", NULL, "only say what would happen", FIELD_FLAG},
            {"empty", "empty", NULL, "accept empty scopes where there is no checkpoint or snapshot",
             FIELD_FLAG}),
     .key = SESSION_OPERATOR, .by_name = true, .run = checkpoint_recover_worker},
    {"rekey", "Replace its key", "POST", "/v1/workers/{}/keys", FIELDS({NULL, "/", "WORKER"}),
     .key = SESSION_OPERATOR, .by_name = true},
    {"revoke", "Revoke its key", "DELETE", "/v1/workers/{}", FIELDS({NULL, "/", "WORKER"}),
     .key = SESSION_OPERATOR, .by_name = true},
    {0},
};

const struct resource_verb verbs_enrolment_token[] = {
    {"create", "Make a token; its `key`, for PADDOCK_ENROLMENT_TOKEN, is shown only now (operator)", "POST",
     "/v1/enrolment-tokens",
     FIELDS({NULL, "name", "NAME"},
            {"expires-at", "expires_at", "TIME", "when it ends, as 2030-01-31T12:00:00Z"}),
     .key = SESSION_OPERATOR},
    {"list", "List tokens (operator)", "GET", "/v1/enrolment-tokens",
     .columns = "id name expires_at created_at", .key = SESSION_OPERATOR},
    {"get", "Show a token's record (operator)", "GET", "/v1/enrolment-tokens/{}", FIELDS(FIELD_ID),
     .key = SESSION_OPERATOR},
    {"delete", "End a token; the workers that it enrolled go on (operator)", "DELETE",
     "/v1/enrolment-tokens/{}", FIELDS(FIELD_ID), .key = SESSION_OPERATOR},
    {0},
};

const struct resource_verb verbs_key[] = {
    {"create", "Make a key, which is shown only now", "POST", "/v1/keys",
     FIELDS({"role", "role", "NAME", "admin, platform, agent, approver, viewer or a custom role; required"},
            {"name", "name", "TEXT", "what it is for"},
            {"subject", "subject", "NAME", "bind it to this end user"},
            {"scope", "scope_id", "ID", "bind it to this scope"},
            {"owner", "owner_id", "ID", "bind it to this owner"},
            {"expires-at", "expires_at", "TIME", "when it ends, as 2030-01-31T12:00:00Z"})},
    {"list", "List live keys", "GET", "/v1/keys", FIELDS(FIELD_OF_SUBJECT),
     "id role name subject scope_id expires_at"},
    {"get", "Show a key's record", "GET", "/v1/keys/{}", FIELDS(FIELD_ID)},
    {"whoami", "Show what your own key is, and may do", "GET", "/v1/whoami"},
    {"delete", "Revoke a key", "DELETE", "/v1/keys/{}", FIELDS(FIELD_ID)},
    {0},
};

const struct resource_verb verbs_role[] = {
    {"set", "Define or replace a custom role", "PUT", "/v1/roles/{}",
     FIELDS(FIELD_NAME,
            {"allow", "allow", "ACTION", "such as scope:write, scope:* or *; repeatable", FIELD_LIST},
            {"deny", "deny", "ACTION", "wins over --allow; repeatable", FIELD_LIST})},
    {"list", "List roles", "GET", "/v1/roles", .columns = "name builtin deny allow"},
    {"get", "Show a role", "GET", "/v1/roles/{}", FIELDS(FIELD_NAME)},
    {"delete", "Remove a custom role", "DELETE", "/v1/roles/{}", FIELDS(FIELD_NAME)},
    {0},
};

const struct resource_verb verbs_subject[] = {
    {"set", "Give an end user a role", "PUT", "/v1/subjects/{}",
     FIELDS(FIELD_NAME, {"role", "role", "NAME", "the role; '' for none", FIELD_OR_NULL})},
    {"list", "List end users", "GET", "/v1/subjects", .columns = "name role created_at"},
    {"get", "Show an end user", "GET", "/v1/subjects/{}", FIELDS(FIELD_NAME)},
    {"delete", "Offboard an end user: revoke their keys and erase their data", "DELETE", "/v1/subjects/{}",
     FIELDS(FIELD_NAME)},
    {0},
};

const struct resource_verb verbs_lock[] = {
    {"take", "Take or renew a lock", "PUT", "/v1/locks/{}",
     FIELDS(FIELD_NAME, {"operation", "operation_id", "ID", "who holds it; required"},
            {"ttl", "ttl_seconds", "SECONDS", "how long it lasts; required", FIELD_JSON})},
    {"list", "List live locks", "GET", "/v1/locks", .columns = "name fencing_token expires_at"},
    {"release", "Release a lock", "DELETE", "/v1/locks/{}",
     FIELDS(FIELD_NAME, {"operation", "?operation_id", "ID", "who holds it; required"})},
    {0},
};

const struct resource_verb verbs_audit[] = {
    {"list", "List authorization decisions, newest first", "GET", "/v1/audit",
     FIELDS(FIELD_OF_SUBJECT, FIELD_OF_THREAD, FIELD_OF_SCOPE, {"key", "?key_id", "ID", "only this key's"},
            {"action", "?action", "ACTION", "only this action, such as sandbox:execute"},
            {"decision", "?decision", "WORD", "only allow, or only deny"}),
     "created_at role subject action resource decision reason", .limit = 100},
    {0},
};

const struct resource_verb verbs_events[] = {
    {"list", "Print the tenant's changes, oldest first; with --json, one object a line", "GET", "/v1/events",
     FIELDS(FIELD_OF_SUBJECT, FIELD_OF_SCOPE,
            {"after", "after", "CURSOR", "start after this event's id, or `now`"},
            {"follow", "follow", NULL, "go on waiting for more", FIELD_FLAG}),
     .run = watch_events},
    {0},
};

#define WEBHOOK_TYPES                                                                                        \
    {                                                                                                        \
        "type", "types", "PATTERN", "the events to send, such as approval.*; repeatable", FIELD_LIST         \
    }

const struct resource_verb verbs_webhook[] = {
    {"create", "Have events posted to a URL; the secret is shown only now", "POST", "/v1/webhooks",
     FIELDS({NULL, "url", "URL"}, WEBHOOK_TYPES)},
    {"list", "List webhooks", "GET", "/v1/webhooks",
     .columns = "id enabled types last_delivered_at last_error url"},
    {"get", "Show a webhook", "GET", "/v1/webhooks/{}", FIELDS(FIELD_ID)},
    {"deliveries", "List a webhook's attempts, newest first", "GET", "/v1/webhooks/{}/deliveries",
     FIELDS(FIELD_ID), "attempted_at type event_id attempt status error seconds", .limit = 100},
    {"update", "Change a webhook's events, or disable or enable it", "PATCH", "/v1/webhooks/{}",
     FIELDS(FIELD_ID, WEBHOOK_TYPES,
            {"enabled", "enabled", "BOOLEAN", "true has it tried at once", FIELD_JSON})},
    {"delete", "Delete a webhook", "DELETE", "/v1/webhooks/{}", FIELDS(FIELD_ID)},
    {0},
};

const struct resource_verb verbs_skill[] = {
    {"put", "Store a skill, from a folder or a tar", "PUT", "/v1/skills/{}",
     FIELDS(FIELD_NAME, {NULL, "source", "PATH"}, SKILL_SUBJECT,
            {"enabled", "?enabled", "BOOLEAN", "false keeps it from scopes"}),
     .run = copy_skill},
    {"list", "List skills", "GET", "/v1/skills", FIELDS(FIELD_OF_SUBJECT),
     "name subject enabled size created_at unpacked_size error"},
    {"update", "Enable or disable a skill", "PATCH", "/v1/skills/{}",
     FIELDS(FIELD_NAME, SKILL_SUBJECT, {"enabled", "enabled", "BOOLEAN", "true or false", FIELD_JSON})},
    {"delete", "Remove a skill", "DELETE", "/v1/skills/{}", FIELDS(FIELD_NAME, SKILL_SUBJECT)},
    {0},
};
