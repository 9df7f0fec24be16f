#include "worker/guest/files/metadata.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#define PREFIX "user.e2b." /* where programs written for E2B look */
#define READ_MAX (4 * KIB) /* of names and values together: all that ext4 holds */

static char names[XATTR_LIST_MAX];

/* NULL for an attribute that is not metadata. */
static const char *key_of(const char *name)
{
    return strncmp(name, PREFIX, strlen(PREFIX)) ? NULL : name + strlen(PREFIX);
}

json_t *metadata_read(const char *path)
{
    char value[READ_MAX];
    json_auto_t *metadata = json_object();
    ssize_t end = listxattr(path, names, sizeof names);
    size_t used = 0;
    for (const char *name = names; name - names < end; name += strlen(name) + 1) {
        ssize_t size = key_of(name) ? getxattr(path, name, value, sizeof value) : -1;
        if (size >= 0 && (used += strlen(name) + size) <= READ_MAX)
            json_object_set_new(metadata, key_of(name), json_from_bytes(value, size));
    }
    return json_object_size(metadata) ? TAKE(metadata) : NULL;
}

int metadata_replace(int file, const json_t *metadata)
{
    const char *key;
    json_t *value;
    ssize_t end = flistxattr(file, names, sizeof names);
    if (end < 0 && errno != ENOTSUP)
        return -1;
    for (const char *name = names; name - names < end; name += strlen(name) + 1)
        if (key_of(name) && fremovexattr(file, name))
            return -1;
    json_object_foreach ((json_t *)metadata, key, value)
        if (fsetxattr(file, PATH(PREFIX "%s", key), json_string_value(value), json_string_length(value), 0))
            return -1;
    return 0;
}
