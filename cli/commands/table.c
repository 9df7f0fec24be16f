/* The table of the commands that work through the public API. */
#include "cli/commands/table.h"

#include "cli/commands/commands.h"
#include "cli/commands/verbs.h"

#define NOUN(noun)                                                                                           \
    static int noun##_main(int argc, char **argv, struct error *err)                                         \
    {                                                                                                        \
        return resource_run(verbs_##noun, argc, argv, err);                                                  \
    }
#define VERB(verb)                                                                                           \
    static int verb##_main(int argc, char **argv, struct error *err)                                         \
    {                                                                                                        \
        return resource_run_verb(#verb, &verb_##verb, argc, argv, err);                                      \
    }

VERB(fork)
VERB(diff)
VERB(merge)
VERB(restore)
NOUN(checkpoint)
NOUN(snapshot)
NOUN(template)
NOUN(scope)
NOUN(command)
NOUN(context)
NOUN(service)
NOUN(preview)
NOUN(link)
NOUN(approvals)
NOUN(grants)
NOUN(owner)
NOUN(lease)
NOUN(secret)
NOUN(skill)
NOUN(key)
NOUN(role)
NOUN(subject)
NOUN(audit)
NOUN(events)
NOUN(webhook)
NOUN(usage)
NOUN(lock)
NOUN(tenant)
NOUN(image)
NOUN(worker)
NOUN(enrolment_token)
NOUN(pin)

const struct cli_command cli_api_commands[] = {
    {"run", "run a command in a sandbox", run_main},
    {"shell", "open a terminal in a sandbox", run_shell_main},
    {"code", "run code in a kernel that keeps its variables", run_code_main},
    {"cp", "copy files and folders to or from a sandbox", copy_main},
    {"ls", "list a sandbox's folder", browse_ls_main},
    {"cat", "print a sandbox's files", browse_cat_main},
    {"grep", "search a sandbox's files", browse_grep_main},
    {"forward", "put a sandbox's port on this machine", forward_main},
    {"scope", "create, list, change, stop, pause, recover and delete scopes", scope_main},
    {"context", "list, restart and delete the contexts of `paddock code`", context_main},
    {"service", "keep dev servers and databases running in a sandbox", service_main},
    {"preview", "give a sandbox's port a URL that a browser can open", preview_main},
    {"link", "give a file a URL that downloads or uploads it", link_main},
    {"checkpoint", "take, list, restore and delete checkpoints of whole sandboxes", checkpoint_main},
    {"template", "prepare a sandbox once, and start scopes from it", template_main},
    {"snapshot", "take, list and delete snapshots of workspaces", snapshot_main},
    {"fork", "make a scope from a snapshot", fork_main},
    {"diff", "print what changed in a fork", diff_main},
    {"merge", "merge a fork's changes into a scope", merge_main},
    {"restore", "put a workspace back to a snapshot", restore_main},
    {"command", "list, follow, signal and cancel commands", command_main},
    {"approvals", "list, watch and decide what sandboxes ask to reach", approvals_main},
    {"grants", "list and revoke what was allowed", grants_main},
    {"owner", "say who may act in a scope", owner_main},
    {"lease", "keep a sandbox up", lease_main},
    {"secret", "store credentials that sandboxes use but cannot read", secret_main},
    {"skill", "store the skills that scopes see", skill_main},
    {"key", "make and revoke keys", key_main},
    {"role", "define roles", role_main},
    {"subject", "give end users roles, and offboard them", subject_main},
    {"audit", "list what was allowed and refused", audit_main},
    {"events", "print or follow the tenant's changes", events_main},
    {"webhook", "have those changes posted to a URL", webhook_main},
    {"usage", "add up what sandboxes have used", usage_main},
    {"lock", "take and release named locks", lock_main},
    {"cutover", "move a tenant to another isolation mode or image", cutover_main},
    {"tenant", "manage tenants, and your own tenant's defaults", tenant_main},
    {"image", "add, list and delete images", image_main},
    {"worker", "enrol, list, drain, recover and revoke workers", worker_main},
    {"enrolment-token", "let new hosts enrol themselves as workers", enrolment_token_main},
    {"pin", "send a name to an internal address", pin_main},
    {0},
};
