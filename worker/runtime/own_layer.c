#include "worker/runtime/own_layer.h"

#include "paddock/base/embedded.h"
#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/guest.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct layer {
    const char *path, *image;
    unsigned root; /* the host's id for the sandbox's root */
};

/* Makes the folders that lead to a file. Gives 1, or 0 if the image has something else in the place of one,
 * or -1. Each folder copies the image's owner and mode, because an overlay shows the top layer's. Where the
 * image has a link, no folder is made, since it would hide the link. */
static int make_parents(const struct layer *layer, const char *file, struct error *err)
{
    for (const char *slash = file; (slash = strchr(slash + 1, '/'));) {
        int length = (int)(slash - file);
        struct stat like;
        if (lstat(PATH("%s%.*s", layer->image, length, file), &like))
            like = (struct stat){.st_mode = S_IFDIR | 0755, .st_uid = layer->root, .st_gid = layer->root};
        if (!S_ISDIR(like.st_mode))
            return 0;
        const char *folder = PATH("%s%.*s", layer->path, length, file);
        if (access(folder, F_OK) && (mkdir(folder, 0700) || chown(folder, like.st_uid, like.st_gid) ||
                                     chmod(folder, like.st_mode & ALLPERMS)))
            return fail_errno(err, "make %s", folder);
    }
    return 1;
}

static int add_text(const struct layer *layer, const char *file, const char *text, struct error *err)
{
    const char *path = PATH("%s%s", layer->path, file);
    int has_place = make_parents(layer, file, err);
    if (has_place < 1)
        return has_place;
    if (file_save(path, text, 0644, err))
        return -1;
    return chown(path, layer->root, layer->root) ? fail_errno(err, "make %s", path) : 0;
}

static int add_link(const struct layer *layer, const char *file, const char *target, struct error *err)
{
    const char *path = PATH("%s%s", layer->path, file);
    int has_place = make_parents(layer, file, err);
    if (has_place < 1)
        return has_place;
    return symlink(target, path) || lchown(path, layer->root, layer->root) ? fail_errno(err, "make %s", path)
                                                                           : 0;
}

int own_layer_make(const char *path, const char *image, unsigned first_id, bool with_sudo, struct error *err)
{
    struct layer layer = {path, image, first_id};
    if (file_make_folder(path, 0755, err) || add_text(&layer, "/etc/resolv.conf", GUEST_RESOLV_CONF, err) ||
        add_text(&layer, "/etc/hostname", GUEST_HOSTNAME "\n", err) ||
        add_text(&layer, "/etc/profile.d/00-paddock-path.sh",
                 embedded_find("worker/runtime/login_path.sh")->data, err))
        return -1;
    /* The first hides the image's own sudo. The second comes before one that is installed later. */
    if (with_sudo && (add_link(&layer, "/usr/bin/sudo", GUEST_PROGRAM, err) ||
                      add_link(&layer, "/usr/local/bin/sudo", GUEST_PROGRAM, err)))
        return -1;
    return 0;
}
