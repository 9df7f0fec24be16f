/* Names what an image asks for, and a sandbox does not give it. */
#include "worker/images/image_fetch.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#define QUOTED "%.200s"

static void add(json_t *warnings, const char *text)
{
    json_array_append_new(warnings, json_from_bytes(text, strlen(text)));
}

static void add_high_ids(json_t *warnings, const char *rootfs)
{
    char first[PATH_MAX] = "";
    long count = 0;
    FTS *walk = fts_open((char *[]){PATH("%s", rootfs), NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        const struct stat *status = entry->fts_statp;
        if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS ||
            (status->st_uid <= IMAGE_ID_MAX && status->st_gid <= IMAGE_ID_MAX))
            continue;
        if (!count++)
            file_path(first, QUOTED, entry->fts_path + strlen(rootfs));
    }
    if (walk)
        fts_close(walk);
    if (count)
        add(warnings,
            PATH("Ids above %d are not used: files that have one (%ld, such as %s) belong to nobody, "
                 "and cannot be changed.",
                 IMAGE_ID_MAX, count, first));
}

json_t *image_warnings(const json_t *settings, const char *rootfs)
{
    json_t *warnings = json_array();
    json_t *entrypoint = json_get(settings, "Entrypoint"), *volumes = json_get(settings, "Volumes");
    const char *folder = json_str(settings, "WorkingDir");
    if (json_string_length(json_array_get(entrypoint, 0))) {
        AUTO_FREE char *text = json_print(entrypoint);
        add(warnings,
            PATH("Entrypoint " QUOTED " is not run: a sandbox runs only the commands that it is sent.",
                 text));
    }
    if (*folder && strcmp(folder, "/") != 0 && strcmp(folder, "/workspace") != 0 &&
        strcmp(folder, "/workspace/") != 0)
        add(warnings,
            PATH("WorkingDir " QUOTED " is not used: commands start in /workspace, or in their cwd.",
                 folder));
    if (json_object_size(volumes))
        add(warnings, PATH("Volumes are not mounted: " QUOTED "%s is part of the root like any other folder.",
                           json_object_iter_key(json_object_iter(volumes)),
                           json_object_size(volumes) > 1 ? ", with the rest," : ""));
    add_high_ids(warnings, rootfs);
    return warnings;
}
