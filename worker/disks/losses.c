#include "worker/disks/losses.h"

#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/memory.h"
#include "worker/base/settings.h"
#include "worker/uplink/report.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#define FOLDER PATH("%s/losses", settings.state_dir)
#define MARK_PATH(id) PATH("%s/losses/%s", settings.state_dir, id)

static void on_durable(void *arg, const json_t *item)
{
    unlink(MARK_PATH(json_text(item, "id")));
}

void losses_report(const char *disk_id)
{
    AUTO_CLOSE int mark = open(MARK_PATH(disk_id), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    report_add(&(struct report){.item = json_pack("{s:s,s:s}", "kind", "writes_lost", "id", disk_id),
                                .journaled = mark >= 0,
                                .on_durable = on_durable});
}

void losses_open(void)
{
    struct error err;
    if (file_make_folder(FOLDER, 0700, &err)) /* a worker must start on a full host too */
        log_error("%s", err.detail);
    DIR *folder = opendir(FOLDER);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (id_valid(entry->d_name))
            losses_report(entry->d_name);
    if (folder)
        closedir(folder);
}
