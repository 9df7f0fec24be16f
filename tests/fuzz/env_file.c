/* Any bytes as a file of NAME=value lines give an object of one-line strings. */
/* Links: cli/admin/env_file.c */
#include "cli/admin/env_file.h"
#include "paddock/base/file.h"
#include "paddock/base/memory.h"

#include <string.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("env", MFD_CLOEXEC);
    if (file_write_all(fd, data, size))
        abort();
    json_auto_t *variables = must(env_file_load(PATH("/proc/self/fd/%d", fd), &(struct error){0}));
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value)
        if (strpbrk(name, "=\n") || strchr(json_string_value(value), '\n'))
            abort();
    return 0;
}
