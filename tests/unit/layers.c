/* A template records a renamed folder's whole old path, where the disk has only its old name. If that no
 * longer fits beside the folder's attributes, the template is refused, since a worker on ext4 could not
 * unpack it. */
/* Links: worker/trees/layers.c worker/trees/beneath.c */
/* Links: worker/trees/attributes.c worker/trees/attribute_room.c */
#include "worker/trees/layers.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "tests/unit/tap.h"
#include "worker/trees/layout.h"

#include <string.h>

#define UPPER LAYOUT_ROOTS "/0/" LAYOUT_UPPER

/* The repository stands for the image, and tests/fuzz/request_path for the folder that was renamed. */
static int flatten(size_t value_size, struct error *err)
{
    static const char value[4096];
    static char *const parents[] = {"",    LAYOUT_ROOTS,   LAYOUT_ROOTS "/0",
                                    UPPER, UPPER "/tests", UPPER "/tests/fuzz"};
    AUTO_MANIFEST struct manifest disk = {0}, none = {0}, merged = {0};
    for (size_t i = 0; i < COUNT(parents); i++)
        if (manifest_add(&disk, &(struct manifest_entry){.path = parents[i]}, err))
            return -1;
    struct manifest_entry moved = {.path = UPPER "/tests/fuzz/moved", .target = "request_path"};
    manifest_add_attribute(&moved, &(struct attribute){"user.a", value, 24});
    manifest_add_attribute(&moved, &(struct attribute){"user.b", value, value_size});
    AUTO_FREE void *attributes = moved.attributes;
    struct image image = {.digest = "sha256:0", .rootfs = "."};
    return manifest_add(&disk, &moved, err) ||
           layers_flatten(&(struct layers){&disk, &none, NULL, &none, &image}, &merged, err);
}

int main(void)
{
    struct error err = {0};
    is_int(flatten(3996, &err), 0, "a folder with just enough room is kept");
    ok(flatten(4000, &err) != 0, "one with too little is refused");
    ok(strstr(err.detail, "folder /tests/fuzz/moved has no room"), "and named: %s", err.detail);
    return tap_done();
}
