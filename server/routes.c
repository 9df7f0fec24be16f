#include "server/routes.h"

#include "server/adapters/e2b/e2b.h"
#include "server/adapters/mcp/mcp.h"
#include "server/api/commands/commands.h"
#include "server/api/files/files.h"
#include "server/api/keys.h"
#include "server/api/metrics.h"
#include "server/api/polls.h"
#include "server/api/scopes.h"
#include "server/api/services.h"
#include "server/api/skills.h"
#include "server/api/snapshots/snapshots.h"
#include "server/pages.h"

#define OPERATOR "operator:manage"
#define EXECUTE "sandbox:execute"

enum {
    READ = 0,
    WRITE = ROUTE_AUDIT,
    USE = ROUTE_AUDIT | ROUTE_GATED | ROUTE_OWNED,
    PRIMARY = ROUTE_AUDIT | ROUTE_PRIMARY,
    PRIVATE = ROUTE_PRIVATE_BODY,
    E2B = ROUTE_FOREIGN | ROUTE_E2B, /* the action is that of the operation behind it, which checks it */
};

// clang-format off
const struct route routes[] = {
    {"POST",   "/v1/scopes/{scope}/commands",      "command_create",     EXECUTE, USE, commands_create, NULL},
    {"GET",    "/v1/scopes/{scope}/commands",      "scope_command_list", "scope:read", READ, NULL, "command_list"},
    {"GET",    "/v1/commands",                     "command_list",       "scope:read", READ, NULL, NULL},
    {"GET",    "/v1/commands/{id}",                "command_get",        "scope:read", READ, commands_get, NULL},
    {"GET",    "/v1/commands/{id}/events",         "command_events",     EXECUTE, READ, commands_events, NULL},
    {"GET",    "/v1/commands/{id}/output",         "command_output",     EXECUTE, READ, commands_output, "command_events"},
    {"POST",   "/v1/commands/{id}/stdin",          "command_stdin",      EXECUTE, USE | ROUTE_RAW | PRIVATE, commands_stdin, "command_control"},
    {"POST",   "/v1/commands/{id}/signal",         "command_signal",     EXECUTE, WRITE | PRIVATE, commands_signal, "command_control"},
    {"GET",    "/v1/commands/{id}/pid",            "command_pid",        EXECUTE, READ | PRIVATE, commands_pid, "command_control"},
    {"POST",   "/v1/commands/{id}/resize",         "command_resize",     EXECUTE, USE | PRIVATE, commands_resize, "command_control"},
    {"POST",   "/v1/commands/{id}/cancel",         "command_cancel",     EXECUTE, WRITE, commands_cancel, NULL},

    {"POST",   "/v1/scopes",                       "scope_create",       "scope:write", WRITE | ROUTE_GATED, scopes_write, NULL},
    {"GET",    "/v1/scopes",                       "scope_list",         "scope:read", READ, NULL, NULL},
    {"GET",    "/v1/scopes/{scope}",               "scope_get",          "scope:read", READ, scopes_get, NULL},
    {"PATCH",  "/v1/scopes/{scope}",               "scope_update",       "scope:write", PRIMARY | ROUTE_GATED, scopes_write, NULL},
    {"DELETE", "/v1/scopes/{scope}",               "scope_delete",       "scope:write", PRIMARY, NULL, NULL},
    {"POST",   "/v1/scopes/{scope}/stop",          "scope_stop",         "scope:write", PRIMARY, scopes_stop, NULL},
    {"POST",   "/v1/scopes/{scope}/recover",       "scope_recover",      "scope:write", USE | PRIMARY, NULL, NULL},
    {"POST",   "/v1/scopes/{scope}/pause",         "scope_pause",        "scope:write", PRIMARY, scopes_stop, NULL},
    {"POST",   "/v1/scopes/{scope}/resume",        "scope_resume",       "scope:write", PRIMARY | ROUTE_GATED, scopes_write, NULL},
    {"POST",   "/v1/scopes/{scope}/owners",        "owner_create",       "scope:write", WRITE, NULL, NULL},
    {"GET",    "/v1/scopes/{scope}/owners",        "owner_list",         "scope:read", READ, NULL, NULL},
    {"DELETE", "/v1/scopes/{scope}/owners/{id}",   "owner_delete",       "scope:write", WRITE, NULL, NULL},
    {"PUT",    "/v1/scopes/{scope}/lease",         "lease_put",          EXECUTE, USE, scopes_lease, NULL},
    {"DELETE", "/v1/scopes/{scope}/lease",         "lease_delete",       EXECUTE, WRITE | ROUTE_OWNED, NULL, NULL},

    {"GET",    "/v1/scopes/{scope}/services",        "service_list",     "scope:read", READ, NULL, NULL},
    {"PUT",    "/v1/scopes/{scope}/services/{name}", "service_put",      EXECUTE, USE, services_put, NULL},
    {"GET",    "/v1/scopes/{scope}/services/{name}", "service_get",      "scope:read", READ, services_get, NULL},
    {"DELETE", "/v1/scopes/{scope}/services/{name}", "service_delete",   EXECUTE, WRITE | ROUTE_OWNED, services_delete, NULL},

    {"GET",    "/v1/scopes/{scope}/files",         "file_download",      EXECUTE, USE | PRIVATE, files_download, "sandbox_use"},
    {"PUT",    "/v1/scopes/{scope}/files",         "file_upload",        EXECUTE, USE | ROUTE_UPLOAD | PRIVATE, files_upload, "sandbox_use"},
    {"DELETE", "/v1/scopes/{scope}/files",         "file_delete",        EXECUTE, USE | PRIVATE, files_delete, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/stat",    "file_stat",          EXECUTE, USE | PRIVATE, files_stat, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/mkdir",   "file_mkdir",         EXECUTE, USE | PRIVATE, files_mkdir, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/move",    "file_move",          EXECUTE, USE | PRIVATE, files_move, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/list",    "file_list",          EXECUTE, USE | PRIVATE, files_list, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/read",    "file_read",          EXECUTE, USE | PRIVATE, files_read, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/edit",    "file_edit",          EXECUTE, USE | PRIVATE, files_edit, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/glob",    "file_glob",          EXECUTE, USE | PRIVATE, files_glob, "sandbox_use"},
    {"POST",   "/v1/scopes/{scope}/files/grep",    "file_grep",          EXECUTE, USE | PRIVATE, files_grep, "sandbox_use"},
    {"GET",    "/v1/scopes/{scope}/files/watch",   "file_watch",         EXECUTE, USE | PRIVATE, files_watch, "sandbox_use"},
    {"GET",    "/v1/scopes/{scope}/archive",       "archive_download",   EXECUTE, USE | PRIVATE, files_archive_download, "sandbox_use"},
    {"PUT",    "/v1/scopes/{scope}/archive",       "archive_upload",     EXECUTE, USE | ROUTE_UPLOAD | PRIVATE, files_archive_upload, "sandbox_use"},
    {"GET",    "/v1/scopes/{scope}/ports/{port}",  "port_open",          EXECUTE, USE | PRIVATE, files_port_open, "sandbox_use"},
    {"POST",   "/mcp",                             "mcp",                "self:read", ROUTE_RAW | ROUTE_FOREIGN, mcp_handle, NULL},

    {"POST",   "/v1/scopes/{scope}/snapshots",     "snapshot_create",    "snapshot:write", USE, snapshots_run, NULL},
    {"GET",    "/v1/snapshots",                    "snapshot_list",      "scope:read", READ, NULL, NULL},
    {"GET",    "/v1/snapshots/{id}",               "snapshot_get",       "scope:read", READ, NULL, NULL},
    {"DELETE", "/v1/snapshots/{id}",               "snapshot_delete",    "snapshot:write", WRITE | ROUTE_GATED, NULL, NULL},
    {"GET",    "/v1/snapshots/{id}/entries",       "snapshot_entries",   "scope:read", READ, snapshots_entries, NULL},
    {"GET",    "/v1/scopes/{scope}/changes",       "scope_changes",      EXECUTE, USE, snapshots_changes, NULL},
    {"POST",   "/v1/scopes/{scope}/merge",         "scope_merge",        EXECUTE, USE | PRIMARY, snapshots_run, NULL},
    {"POST",   "/v1/scopes/{scope}/restore",       "scope_restore",      EXECUTE, USE | PRIMARY, snapshots_run, NULL},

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
    {"PATCH",  "/v1/tenant",                       "settings_update",    "tenant:write", WRITE, scopes_write_defaults, NULL},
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
    {"POST",   "/v1/pins",                         "pin_create",         OPERATOR, WRITE, NULL, NULL},
    {"GET",    "/v1/pins",                         "pin_list",           OPERATOR, READ, NULL, NULL},
    {"GET",    "/v1/pins/{id}",                    "pin_get",            OPERATOR, READ, NULL, NULL},
    {"PATCH",  "/v1/pins/{id}",                    "pin_update",         OPERATOR, WRITE, NULL, NULL},
    {"DELETE", "/v1/pins/{id}",                    "pin_delete",         OPERATOR, WRITE, NULL, NULL},
    {"GET",    "/v1/workers",                      "worker_list",        OPERATOR, READ, NULL, NULL},
    {"POST",   "/v1/workers",                      "worker_create",      OPERATOR, WRITE, keys_create, NULL},
    {"GET",    "/v1/workers/{id}",                 "worker_get",         OPERATOR, READ, NULL, NULL},
    {"DELETE", "/v1/workers/{id}",                 "worker_delete",      OPERATOR, WRITE, NULL, NULL},
    {"POST",   "/v1/workers/{id}/keys",            "worker_key_create",  OPERATOR, WRITE, keys_create, NULL},
    {"POST",   "/v1/workers/{id}/drain",           "worker_drain",       OPERATOR, WRITE, NULL, NULL},
    {"POST",   "/v1/workers/{id}/resume",          "worker_resume",      OPERATOR, WRITE, NULL, NULL},
    {"GET",    "/metrics",                         "metrics",            OPERATOR, ROUTE_DURING_OUTAGE, metrics_serve, NULL},

    {"POST",   "/sandboxes",                              "e2b_create",         "scope:write", E2B, e2b_create, NULL},
    {"POST",   "/v2/sandboxes",                           "e2b_create_v2",      "scope:write", E2B, e2b_create, NULL},
    {"GET",    "/v2/sandboxes",                           "e2b_list",           "scope:read", E2B, e2b_list, NULL},
    {"GET",    "/sandboxes/{sandbox}",                    "e2b_info",           "scope:read", E2B, e2b_info, NULL},
    {"DELETE", "/sandboxes/{sandbox}",                    "e2b_kill",           "scope:write", E2B, e2b_kill, NULL},
    {"POST",   "/sandboxes/{sandbox}/connect",            "e2b_connect",        "scope:write", E2B, e2b_connect, NULL},
    {"POST",   "/v2/sandboxes/{sandbox}/connect",         "e2b_connect_v2",     "scope:write", E2B, e2b_connect, NULL},
    {"POST",   "/sandboxes/{sandbox}/timeout",            "e2b_timeout",        "scope:write", E2B, e2b_timeout, NULL},
    {"POST",   "/sandboxes/{sandbox}/pause",              "e2b_pause",          "scope:write", E2B, e2b_pause, NULL},
    {"GET",    "/templates/aliases/{name}",               "e2b_template",       "image:read", E2B, e2b_template, NULL},
    {"GET",    "/health",                                 "e2b_health",         "scope:read", E2B, e2b_health, NULL},
    {"GET",    "/files",                                  "e2b_download",       EXECUTE, E2B, e2b_download, NULL},
    {"POST",   "/files",                                  "e2b_upload",         EXECUTE, E2B | ROUTE_UPLOAD, e2b_upload, NULL},
    {"POST",   "/process.Process/Start",                  "e2b_start",          EXECUTE, E2B | ROUTE_RAW, e2b_start, NULL},
    {"POST",   "/process.Process/Connect",                "e2b_attach",         EXECUTE, E2B | ROUTE_RAW, e2b_attach, NULL},
    {"POST",   "/process.Process/List",                   "e2b_processes",      "scope:read", E2B, e2b_processes, NULL},
    {"POST",   "/process.Process/SendInput",              "e2b_input",          EXECUTE, E2B, e2b_input, NULL},
    {"POST",   "/process.Process/StreamInput",            "e2b_stream_input",   EXECUTE, E2B | ROUTE_UPLOAD, e2b_stream_input, NULL},
    {"POST",   "/process.Process/CloseStdin",             "e2b_close_stdin",    EXECUTE, E2B, e2b_close_stdin, NULL},
    {"POST",   "/process.Process/Update",                 "e2b_resize",         EXECUTE, E2B, e2b_resize, NULL},
    {"POST",   "/process.Process/SendSignal",             "e2b_signal",         EXECUTE, E2B, e2b_signal, NULL},
    {"POST",   "/filesystem.Filesystem/Stat",             "e2b_stat",           EXECUTE, E2B, e2b_stat, NULL},
    {"POST",   "/filesystem.Filesystem/ListDir",          "e2b_list_dir",       EXECUTE, E2B, e2b_list_dir, NULL},
    {"POST",   "/filesystem.Filesystem/MakeDir",          "e2b_make_dir",       EXECUTE, E2B, e2b_make_dir, NULL},
    {"POST",   "/filesystem.Filesystem/Move",             "e2b_move",           EXECUTE, E2B, e2b_move, NULL},
    {"POST",   "/filesystem.Filesystem/Remove",           "e2b_remove",         EXECUTE, E2B, e2b_remove, NULL},
    {"POST",   "/filesystem.Filesystem/WatchDir",         "e2b_watch",          EXECUTE, E2B | ROUTE_RAW, e2b_watch, NULL},
    {"POST",   "/filesystem.Filesystem/CreateWatcher",    "e2b_watcher_create", EXECUTE, E2B, e2b_watcher_create, NULL},
    {"POST",   "/filesystem.Filesystem/GetWatcherEvents", "e2b_watcher_poll",   "scope:read", E2B, e2b_watcher_poll, NULL},
    {"POST",   "/filesystem.Filesystem/RemoveWatcher",    "e2b_watcher_remove", "scope:read", E2B, e2b_watcher_remove, NULL},

    {"GET",    "/healthz",                         "health",             NULL, READ, pages_health, NULL},
    {"GET",    "/readyz",                          "ready",              NULL, READ, pages_ready, NULL},
    {"GET",    "/openapi.yaml",                    "openapi",            NULL, READ, pages_openapi, NULL},
    {"GET",    "/",                                "console",            NULL, ROUTE_FOREIGN, pages_console, NULL},
    {"GET",    "/console/{file}",                  "console_file",       NULL, ROUTE_FOREIGN, pages_console, NULL},
    {"GET",    "/console/views/{view}",            "console_view",       NULL, ROUTE_FOREIGN, pages_console, NULL},
    {0},
};
// clang-format on
