#include "worker/trees/attribute_room.h"

#include <string.h>

/* The room in an inode of 256 bytes and in a block of 4,096, which is how worker/disks/disk.c makes a disk.
 */
#define INODE_BYTES 88
#define BLOCK_BYTES 4060
#define HEAD_BYTES 16 /* of each attribute */
#define ACL_PREFIX "system.posix_acl_"

/* The attributes that fill the inode best. */
struct filling {
    size_t bytes, count;
    size_t indexes[INODE_BYTES / HEAD_BYTES]; /* the highest first */
};

static size_t in_words(size_t bytes)
{
    return (bytes + 3) / 4 * 4;
}

/* ext4 stores a number in place of a name's prefix. Of an ACL's entries of 8 bytes, it halves the three or
 * four that name no user or group. */
static size_t stored_size(const struct attribute *attribute)
{
    size_t acl_entries = attribute->size / 8;
    if (!strncmp(attribute->name, ACL_PREFIX, strlen(ACL_PREFIX)))
        return HEAD_BYTES + attribute->size - 4 * (acl_entries < 4 ? acl_entries : 4);
    return HEAD_BYTES + in_words(strlen(strchr(attribute->name, '.') + 1)) + in_words(attribute->size);
}

static size_t total_size(const struct attribute *all, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += stored_size(&all[i]);
    return total;
}

static struct filling fill_inode(const struct attribute *all, size_t count)
{
    /* last[sum] is 1 + the index of the last attribute in a set whose sizes add up to `sum`, or 0 if there is
     * no such set. */
    size_t last[INODE_BYTES + 1] = {0};
    struct filling best = {0};
    for (size_t i = 0; i < count; i++) {
        size_t size = stored_size(&all[i]);
        for (size_t sum = INODE_BYTES; sum >= size; sum--) {
            if (!last[sum] && (sum == size || last[sum - size])) {
                last[sum] = i + 1;
                best.bytes = sum > best.bytes ? sum : best.bytes;
            }
        }
    }
    for (size_t left = best.bytes; left; left -= stored_size(&all[last[left] - 1]))
        best.indexes[best.count++] = last[left] - 1;
    return best;
}

bool attribute_room_is_ample(const struct attribute *all, size_t count)
{
    return total_size(all, count) <= BLOCK_BYTES;
}

bool attribute_room_suffices(const struct attribute *all, size_t count)
{
    return total_size(all, count) - fill_inode(all, count).bytes <= BLOCK_BYTES;
}

void attribute_room_order(struct attribute *all, size_t count)
{
    struct filling filling = fill_inode(all, count);
    for (size_t front = 0; front < filling.count; front++) {
        size_t index = filling.indexes[filling.count - 1 - front]; /* the lowest first, so none moves twice */
        struct attribute displaced = all[front];
        all[front] = all[index];
        all[index] = displaced;
    }
}
