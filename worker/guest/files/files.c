#include "worker/guest/files/files.h"

#include "worker/guest/files/attempt.h"
#include "worker/guest/files/entry.h"
#include "worker/guest/files/operations.h"
#include "worker/guest/files/path.h"
#include "worker/guest/files/readers.h"
#include "worker/guest/files/wire.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#define NO_CLOCK (-1) /* it only ever waits for the peer, and so notices it leave */
#define SEARCH_SECONDS 30

static const struct {
    const char *name;
    files_operation *run;
    const char *path; /* the member that holds it */
    int seconds;
} operations[] = {
    {"download", transfer_download, "path", NO_CLOCK},
    {"upload", transfer_upload, "path", NO_CLOCK},
    {"stat", names_stat, "path", NO_CLOCK},
    {"mkdir", names_mkdir, "path", NO_CLOCK},
    {"move", names_move, "from", 240},
    {"delete", names_delete, "path", 240},
    {"list", search_list, "path", SEARCH_SECONDS},
    {"glob", search_glob, "path", SEARCH_SECONDS},
    {"grep", search_grep, "path", SEARCH_SECONDS},
    {"read", lines_read, "path", SEARCH_SECONDS},
    {"edit", edit_file, "path", NO_CLOCK},
    {"archive_get", tar_get, "path", 0},
    {"archive_put", tar_put, "path", 0},
    {"watch", watch_folder, "path", NO_CLOCK},
};

static json_t *run(const json_t *request, struct error *err)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT(operations); i++) {
        if (!json_is(request, "op", operations[i].name))
            continue;
        if (path_from_request(request, operations[i].path, path, err))
            return NULL;
        int seconds = (int)json_int(request, "timeout_seconds");
        if (operations[i].seconds != NO_CLOCK)
            wire_start_clock(seconds > 0 && seconds < operations[i].seconds ? seconds
                                                                            : operations[i].seconds);
        return operations[i].run(request, path, err);
    }
    fail(err, "invalid_request", "There is no file operation '%s'.", json_str(request, "op"));
    return NULL;
}

bool files_serve(int fd, const json_t *request)
{
    struct error err;
    umask(022);
    wire_open(fd);
    entry_forget_accounts();
    json_t *result = attempt_enter(request, &err) ? NULL : attempt_leave(run(request, &err), &err);
    if (result)
        wire_send("end", result);
    else
        wire_send_error(&err);
    bool fit = wire_close();
    readers_leave();
    return fit;
}
