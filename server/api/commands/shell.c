#include "server/api/commands/shell.h"

#include "paddock/base/json.h"

json_t *shell_describe(const json_t *request)
{
    /* Only the guest knows where bash is. If it finds none, it runs argv as it stands. */
    bool needs_bash = json_is(request, "shell", "bash");
    return json_pack("{s:[s,s,O],s:b}", "argv", needs_bash ? "bash" : "/bin/sh",
                     json_flag(request, "login") ? "-lc" : "-c", json_get(request, "command"), "prefer_bash",
                     needs_bash || json_is(request, "shell", "auto"));
}
