/* Every route. To add one: a row here, its operation in docs/openapi.yaml, and its function in schema `op`.
 */
#include "server/route.h"

#include "server/commands/commands.h"
#include "server/files/files.h"
#include "server/keys.h"
#include "server/mcp/mcp.h"
#include "server/metrics.h"
#include "server/pages.h"
#include "server/polls.h"
#include "server/scopes.h"
#include "server/skills.h"
#include "server/snapshots/snapshots.h"

#define OPERATOR "operator:manage"
#define EXECUTE "sandbox:execute"

enum {
    READ = 0,
    WRITE = ROUTE_AUDIT,
    USE = ROUTE_AUDIT | ROUTE_GATED | ROUTE_OWNED,
    PRIMARY = ROUTE_AUDIT | ROUTE_PRIMARY,
};

// clang-format off
const struct route routes[] = {
    {"POST",   "/v1/scopes/{scope}/commands",      "command_create",     EXECUTE, USE, commands_create, NULL},
    {"GET",    "/v1/scopes/{scope}/commands",      "scope_command_list", "scope:read", READ, NULL, "command_list"},
    {"GET",    "/v1/commands",                     "command_list",       "scope:read", READ, NULL, NULL},
    {"GET",    "/v1/commands/{id}",                "command_get",        "scope:read", READ, commands_get, NULL},
    {"GET",    "/v1/commands/{id}/events",         "command_events",     EXECUTE, READ, commands_events, NULL},
    {"POST",   "/v1/commands/{id}/stdin",          "command_stdin",      EXECUTE, USE | ROUTE_RAW, commands_stdin, "command_control"},
    {"POST",   "/v1/commands/{id}/signal",         "command_signal",     EXECUTE, WRITE, commands_signal, "command_control"},
    {"POST",   "/v1/commands/{id}/resize",         "command_resize",     EXECUTE, USE, commands_resize, "command_control"},
    {"POST",   "/v1/commands/{id}/cancel",         "command_cancel",     EXECUTE, WRITE, commands_cancel, NULL},

    {"POST",   "/v1/scopes",                       "scope_create",       "scope:write", WRITE | ROUTE_GATED, scopes_write, NULL},
    {"GET",    "/v1/scopes",                       "scope_list",         "scope:read", READ, NULL, NULL},
    {"GET",    "/v1/scopes/{scope}",               "scope_get",          "scope:read", READ, scopes_get, NULL},
    {"PATCH",  "/v1/scopes/{scope}",               "scope_update",       "scope:write", PRIMARY | ROUTE_GATED, scopes_write, NULL},
    {"DELETE", "/v1/scopes/{scope}",               "scope_delete",       "scope:write", PRIMARY, NULL, NULL},
    {"POST",   "/v1/scopes/{scope}/stop",          "scope_stop",         "scope:write", PRIMARY, scopes_stop, NULL},
    {"POST",   "/v1/scopes/{scope}/recover",       "scope_recover",      "scope:write", PRIMARY | ROUTE_GATED, NULL, NULL},
    {"POST",   "/v1/scopes/{scope}/owners",        "owner_create",       "scope:write", WRITE, NULL, NULL},
    {"GET",    "/v1/scopes/{scope}/owners",        "owner_list",         "scope:read", READ, NULL, NULL},
    {"DELETE", "/v1/scopes/{scope}/owners/{id}",   "owner_delete",       "scope:write", WRITE, NULL, NULL},
    {"PUT",    "/v1/scopes/{scope}/lease",         "lease_put",          EXECUTE, USE, scopes_lease, NULL},
    {"DELETE", "/v1/scopes/{scope}/lease",         "lease_delete",       EXECUTE, WRITE | ROUTE_OWNED, NULL, NULL},

    {"GET",    "/v1/scopes/{scope}/files",         "file_download",      EXECUTE, USE, files_download, "sandbox_use"},
    {"PUT",    "/v1/scopes/{scope}/files",         "file_upload",        EXECUTE, USE | ROUTE_UPLOAD, files_upload, "sandbox_use"},
    {"DELETE", "/v1/scopes/{scope}/files",         "file_delete",        EXECUTE, USE, files_delete, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/stat",    "file_stat",          EXECUTE, USE, files_stat, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/mkdir",   "file_mkdir",         EXECUTE, USE, files_mkdir, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/move",    "file_move",          EXECUTE, USE, files_move, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/list",    "file_list",          EXECUTE, USE, files_list, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/read",    "file_read",          EXECUTE, USE, files_read, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/edit",    "file_edit",          EXECUTE, USE, files_edit, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/glob",    "file_glob",          EXECUTE, USE, files_glob, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/grep",    "file_grep",          EXECUTE, USE, files_grep, "sandbox_use"},
    {"GET",    "/v1/scopes/{scope}/files/watch",   "file_watch",         EXECUTE, USE, files_watch, "sandbox_use"},
    {"GET",    "/v1/scopes/{scope}/archive",       "archive_download",   EXECUTE, USE, files_archive_download, "sandbox_use"},
    {"PUT",    "/v1/scopes/{scope}/archive",       "archive_upload",     EXECUTE, USE | ROUTE_UPLOAD, files_archive_upload, "sandbox_use"},
    {"GET",    "/v1/scopes/{scope}/ports/{port}",  "port_open",          EXECUTE, USE, files_port_open, "sandbox_use"},
    {"POST",   "/mcp",                             "mcp",                "self:read", ROUTE_RAW | ROUTE_FOREIGN, mcp_handle, NULL},

    {"POST",   "/v1/scopes/{scope}/snapshots",     "snapshot_create",    "snapshot:write", WRITE | ROUTE_GATED, snapshots_run, NULL},
    {"GET",    "/v1/snapshots",                    "snapshot_list",      "scope:read", READ, NULL, NULL},
    {"GET",    "/v1/snapshots/{id}",               "snapshot_get",       "scope:read", READ, NULL, NULL},
    {"DELETE", "/v1/snapshots/{id}",               "snapshot_delete",    "snapshot:write", WRITE | ROUTE_GATED, NULL, NULL},
    {"GET",    "/v1/snapshots/{id}/entries",       "snapshot_entries",   "scope:read", READ, snapshots_entries, NULL},
    {"GET",    "/v1/scopes/{scope}/changes",       "scope_changes",      EXECUTE, WRITE | ROUTE_GATED, snapshots_changes, NULL},
    {"POST",   "/v1/scopes/{scope}/merge",         "scope_merge",        EXECUTE, PRIMARY | ROUTE_GATED, snapshots_run, NULL},
    {"POST",   "/v1/scopes/{scope}/restore",       "scope_restore",      EXECUTE, PRIMARY | ROUTE_GATED, snapshots_run, NULL},

    {"GET",    "/v1/approvals",                    "approval_list",      "approval:read", READ, polls_approvals, NULL},
    {"GET",    "/v1/approvals/{id}",               "approval_get",       "approval:read", READ, NULL, NULL},
    {"POST",   "/v1/approvals/{id}/decision",      "approval_decide",    "approval:decide", WRITE, NULL, NULL},
    {"GET",    "/v1/scopes/{scope}/grants",        "grant_list",         "approval:read", READ, NULL, NULL},
    {"DELETE", "/v1/grants/{id}",                  "grant_delete",       "grant:revoke", WRITE, NULL, NULL},

    {"GET",    "/v1/skills",                       "skill_list",         "scope:read", READ, NULL, NULL},
    {"PUT",    "/v1/skills/{name}",                "skill_put",          "skill:write", WRITE | ROUTE_RAW, skills_put, NULL},
    {"PATCH",  "/v1/skills/{name}",                "skill_update",       "skill:write", WRITE, NULL, NULL},
    {"DELETE", "/v1/skills/{name}",                "skill_delete",       "skill:write", WRITE, NULL, NULL},

    {"GET",    "/v1/whoami",                       "whoami",             "self:read", READ, NULL, NULL},
    {"GET",    "/v1/tenant",                       "settings_get",       "tenant:read", READ, NULL, NULL},
    {"PATCH",  "/v1/tenant",                       "settings_update",    "tenant:write", WRITE, NULL, NULL},
    {"POST",   "/v1/keys",                         "key_create",         "key:write", WRITE, keys_create, NULL},
    {"GET",    "/v1/keys",                         "key_list",           "key:read", READ, NULL, NULL},
    {"GET",    "/v1/keys/{id}",                    "key_get",            "key:read", READ, NULL, NULL},
    {"DELETE", "/v1/keys/{id}",                    "key_delete",         "key:write", WRITE, NULL, NULL},
    {"GET",    "/v1/roles",                        "role_list",          "tenant:read", READ, NULL, NULL},
    {"GET",    "/v1/roles/{name}",                 "role_get",           "tenant:read", READ, NULL, NULL},
    {"PUT",    "/v1/roles/{name}",                 "role_put",           "role:write", WRITE, NULL, NULL},
    {"DELETE", "/v1/roles/{name}",                 "role_delete",        "role:write", WRITE, NULL, NULL},
    {"GET",    "/v1/subjects",                     "subject_list",       "tenant:read", READ, NULL, NULL},
    {"GET",    "/v1/subjects/{subject}",           "subject_get",        "tenant:read", READ, NULL, NULL},
    {"PUT",    "/v1/subjects/{subject}",           "subject_put",        "role:write", WRITE, NULL, NULL},
    {"DELETE", "/v1/subjects/{subject}",           "subject_delete",     "subject:delete", WRITE, NULL, NULL},
    {"GET",    "/v1/locks",                        "lock_list",          "tenant:read", READ, NULL, NULL},
    {"PUT",    "/v1/locks/{name}",                 "lock_put",           "lock:write", WRITE, NULL, NULL},
    {"DELETE", "/v1/locks/{name}",                 "lock_delete",        "lock:write", WRITE, NULL, NULL},
    {"GET",    "/v1/audit",                        "audit_list",         "audit:read", READ, NULL, NULL},
    {"GET",    "/v1/events",                       "event_list",         "event:read", READ, polls_events, NULL},

    {"POST",   "/v1/tenants",                      "tenant_create",      OPERATOR, WRITE, keys_create, NULL},
    {"GET",    "/v1/tenants",                      "tenant_list",        OPERATOR, READ, NULL, NULL},
    {"GET",    "/v1/tenants/{id}",                 "tenant_get",         OPERATOR, READ, NULL, NULL},
    {"PATCH",  "/v1/tenants/{id}",                 "tenant_update",      OPERATOR, WRITE, NULL, NULL},
    {"DELETE", "/v1/tenants/{id}",                 "tenant_delete",      OPERATOR, WRITE, NULL, NULL},
    {"POST",   "/v1/tenants/{id}/keys",            "tenant_key_create",  OPERATOR, WRITE, keys_create, NULL},
    {"POST",   "/v1/images",                       "image_create",       OPERATOR, WRITE, NULL, NULL},
    {"GET",    "/v1/images",                       "image_list",         "image:read", READ, NULL, NULL},
    {"GET",    "/v1/images/{id}",                  "image_get",          "image:read", READ, NULL, NULL},
    {"PATCH",  "/v1/images/{id}",                  "image_update",       OPERATOR, WRITE, NULL, NULL},
    {"DELETE", "/v1/images/{id}",                  "image_delete",       OPERATOR, WRITE, NULL, NULL},
    {"GET",    "/v1/workers",                      "worker_list",        OPERATOR, READ, NULL, NULL},
    {"POST",   "/v1/workers",                      "worker_create",      OPERATOR, WRITE, keys_create, NULL},
    {"GET",    "/v1/workers/{id}",                 "worker_get",         OPERATOR, READ, NULL, NULL},
    {"DELETE", "/v1/workers/{id}",                 "worker_delete",      OPERATOR, WRITE, NULL, NULL},
    {"POST",   "/v1/workers/{id}/keys",            "worker_key_create",  OPERATOR, WRITE, keys_create, NULL},
    {"POST",   "/v1/workers/{id}/drain",           "worker_drain",       OPERATOR, WRITE, NULL, NULL},
    {"POST",   "/v1/workers/{id}/resume",          "worker_resume",      OPERATOR, WRITE, NULL, NULL},
    {"GET",    "/metrics",                         "metrics",            OPERATOR, READ, metrics_serve, NULL},

    {"GET",    "/healthz",                         "health",             NULL, READ, pages_health, NULL},
    {"GET",    "/readyz",                          "ready",              NULL, READ, pages_ready, NULL},
    {"GET",    "/openapi.yaml",                    "openapi",            NULL, READ, pages_openapi, NULL},
    {"GET",    "/",                                "console",            NULL, ROUTE_FOREIGN, pages_console, NULL},
    {"GET",    "/console/{file}",                  "console_file",       NULL, ROUTE_FOREIGN, pages_console, NULL},
    {0},
};
// clang-format on
