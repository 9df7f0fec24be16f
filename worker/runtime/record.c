#include "worker/runtime/record.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/secret.h"
#include "paddock/protocol/guest.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define BACKLOG 512
#define UUID_VERSION 14 /* the place of that digit */

void record_blank_id(char id[ID_SIZE])
{
    id_random(id);
    id[UUID_VERSION] = 'b';
}

bool record_is_blank(const char *id)
{
    return id[UUID_VERSION] == 'b';
}

json_t *record_new(const char *scope_id, json_int_t generation, const char *image)
{
    char token[SECRET_HEX_SIZE];
    secret_random_hex(token);
    return json_pack("{s:s,s:s,s:I,s:s,s:s,s:s,s:[]}", "scope_id", scope_id, "started_as", scope_id,
                     "generation", generation, "image", image, "runtime", settings.runtime, "token", token,
                     "skills");
}

int record_create(const json_t *record, struct error *err)
{
    const char *scope_id = json_str(record, "scope_id");
    if (file_make_folder(RECORD_PATH(scope_id, "socket"), 0700, err) ||
        file_make_folder(RECORD_PATH(scope_id, "skills"), 0755, err))
        return -1;
    return record_save(record, err);
}

int record_save(const json_t *record, struct error *err)
{
    return file_save_json(RECORD_PATH(json_str(record, "scope_id"), "record.json"), record, err);
}

json_t *record_load(const char *scope_id)
{
    struct error err;
    json_auto_t *record = file_load_json(RECORD_PATH(scope_id, "record.json"), &err);
    /* The folder's name is right: a blank's is renamed before its record is saved. */
    json_object_set_new(record, "scope_id", json_string(scope_id));
    return json_text(record, "started_as") ? json_incref(record) : record_new(scope_id, 0, "");
}

json_t *record_list(struct error *err)
{
    const char *path = PATH("%s/run", settings.state_dir);
    if (file_make_folder(path, 0700, err))
        return NULL;
    DIR *folder = opendir(path);
    if (!folder) {
        fail_errno(err, "list %s", path);
        return NULL;
    }
    json_t *scopes = json_array();
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (id_valid(entry->d_name))
            json_array_append_new(scopes, json_string(entry->d_name));
    closedir(folder);
    return scopes;
}

int record_listen(const char *scope_id, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int folder = open(RECORD_PATH(scope_id, "socket"), O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* The folder's own path may be too long for an address. */
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" GUEST_SOCKET_NAME, folder);
    if (folder >= 0)
        unlinkat(folder, GUEST_SOCKET_NAME, 0);
    if (folder < 0 || fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) ||
        fchmodat(folder, GUEST_SOCKET_NAME, 0666, 0) || listen(fd, BACKLOG))
        return fail_errno(err, "listen for the guest");
    return TAKE_FD(fd);
}
