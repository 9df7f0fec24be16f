#include "worker/disks/stamp.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ATTRIBUTE "trusted.paddock.stamp"
#define TEXT_SIZE 24

json_int_t stamp_read(const char *path)
{
    char text[TEXT_SIZE] = "";
    return getxattr(path, ATTRIBUTE, text, sizeof text - 1) > 0 ? strtoll(text, NULL, 10) : -1;
}

void stamp_put(int fd, json_int_t revision)
{
    char text[TEXT_SIZE];
    snprintf(text, sizeof text, "%lld", revision);
    if (revision < 0 || fsetxattr(fd, ATTRIBUTE, text, strlen(text), 0))
        fremovexattr(fd, ATTRIBUTE);
}

int stamp_save(const char *path, json_int_t revision, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "open the disk");
    stamp_put(fd, revision);
    return fsync(fd) ? fail_errno(err, "sync the disk") : 0;
}
