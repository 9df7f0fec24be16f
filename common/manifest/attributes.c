/* An entry's extended attributes. Each is a name, a NUL, a size in four big-endian bytes, and a value. */
#include "paddock/manifest/manifest.h"

#include <endian.h>
#include <string.h>

bool manifest_keeps_attribute(const char *name)
{
    return !strncmp(name, "user.", strlen("user.")) || !strcmp(name, "system.posix_acl_access") ||
           !strcmp(name, "system.posix_acl_default") || !strcmp(name, "security.capability");
}

void manifest_add_attribute(struct manifest_entry *entry, const struct attribute *attribute)
{
    uint32_t size = htobe32(attribute->size);
    size_t name = strlen(attribute->name) + 1, before = entry->attributes_size;
    entry->attributes_size += name + sizeof size + attribute->size;
    entry->attributes = must(realloc(entry->attributes, entry->attributes_size));
    memcpy(mempcpy(mempcpy(entry->attributes + before, attribute->name, name), &size, sizeof size),
           attribute->value, attribute->size);
}

bool manifest_next_attribute(const struct manifest_entry *entry, size_t *at, struct attribute *attribute)
{
    uint32_t size;
    size_t left = entry->attributes_size - *at;
    if (!left)
        return false;
    const char *name = (const char *)entry->attributes + *at;
    size_t head = strnlen(name, left) + 1 + sizeof size;
    if (head > left)
        return false;
    memcpy(&size, name + head - sizeof size, sizeof size);
    *attribute = (struct attribute){name, name + head, be32toh(size)};
    if (attribute->size > left - head)
        return false;
    *at += head + attribute->size;
    return true;
}
