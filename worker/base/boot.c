#include "worker/base/boot.h"

#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/memory.h"

#include <fcntl.h>
#include <stdlib.h>

const char *boot_id(void)
{
    static char id[ID_SIZE];
    AUTO_CLOSE int fd = *id ? -1 : open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (!*id && (fd < 0 || file_read_all(fd, id, sizeof id - 1) < 0))
        abort();
    return id;
}
