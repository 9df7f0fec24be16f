#include "worker/runtime/own_layer.h"

#include "paddock/base/embedded.h"
#include "paddock/base/file.h"
#include "paddock/base/memory.h"

#include <sys/stat.h>
#include <unistd.h>

int own_layer_make(const char *path, const char *image, unsigned first_id, struct error *err)
{
    static const char *const folders[] = {"etc", "etc/profile.d"};
    if (file_make_folder(path, 0755, err))
        return -1;
    for (size_t i = 0; i < COUNT(folders); i++) {
        /* An overlay shows the top layer's owner and mode, and a folder there would hide the image's link. */
        struct stat like;
        if (lstat(PATH("%s/%s", image, folders[i]), &like))
            like = (struct stat){.st_mode = S_IFDIR | 0755, .st_uid = first_id, .st_gid = first_id};
        if (!S_ISDIR(like.st_mode))
            return 0;
        const char *folder = PATH("%s/%s", path, folders[i]);
        if (mkdir(folder, 0700) || chown(folder, like.st_uid, like.st_gid) ||
            chmod(folder, like.st_mode & ALLPERMS))
            return fail_errno(err, "make %s", folder);
    }
    const char *script = PATH("%s/etc/profile.d/00-paddock-path.sh", path);
    if (file_save(script, embedded_find("worker/runtime/login_path.sh")->data, 0644, err))
        return -1;
    return chown(script, first_id, first_id) ? fail_errno(err, "make %s", script) : 0;
}
