#include "worker/uplink/unsent.h"

#include "paddock/base/file.h"
#include "paddock/base/log.h"
#include "paddock/base/memory.h"
#include "worker/base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define FRAME_MAX MIB
#define UNSENT_PATH PATH("%s/unsent-reports", settings.state_dir)

static int write_file(const char *path, struct evbuffer *frames, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    while (fd >= 0 && evbuffer_get_length(frames))
        if (evbuffer_write(frames, fd) < 0)
            return fail_errno(err, "write %s", path);
    return fd < 0 || fsync(fd) ? fail_errno(err, "write %s", path) : 0;
}

int unsent_save(struct evbuffer *frames, struct error *err)
{
    const char *draft = PATH("%s.new", UNSENT_PATH);
    if (write_file(draft, frames, err)) {
        unlink(draft);
        return -1;
    }
    return rename(draft, UNSENT_PATH) ? fail_errno(err, "rename %s", draft)
                                      : file_sync(settings.state_dir, err);
}

int unsent_load(void (*on_frame)(const struct frame *frame), struct error *err)
{
    AUTO_CLOSE int fd = open(UNSENT_PATH, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "open %s", UNSENT_PATH);
    for (;;) {
        AUTO_FRAME struct frame frame = {0};
        int got = frame_read(fd, FRAME_MAX, &frame, err);
        if (got != 1)
            return got;
        on_frame(&frame);
    }
}

void unsent_remove(void)
{
    struct error err;
    if (unlink(UNSENT_PATH) && fail_errno(&err, "remove %s", UNSENT_PATH))
        log_error("%s", err.detail);
}
