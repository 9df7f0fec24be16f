#include "worker/runtime/record.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/guest.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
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

struct record *record_new(const char *scope_id, json_int_t generation, const char *image)
{
    struct record *record = xcalloc(sizeof *record);
    *record = (struct record){.generation = generation,
                              .runtime = xstrdup(settings.runtime),
                              .skills = skill_list_empty(),
                              .devices = {-1, -1}};
    snprintf(record->scope_id, sizeof record->scope_id, "%s", scope_id);
    snprintf(record->started_as, sizeof record->started_as, "%s", scope_id);
    snprintf(record->image, sizeof record->image, "%s", image);
    secret_random_hex(record->token);
    return record;
}

void record_free(struct record *record)
{
    if (!record)
        return;
    skill_list_clear(&record->skills);
    free(record->runtime);
    free(record->oom_file);
    free(record);
}

void record_free_local(struct record **record)
{
    record_free(*record);
}

int record_note_launch(struct record *record, const json_t *launched, struct error *err)
{
    int pid;
    const char *oom_file;
    if (json_parse(launched, "the outcome of a launch", err, "{s:i,s:s,s?[i,i]}", "pid", &pid, "oom_file",
                   &oom_file, "devices", &record->devices.disk, &record->devices.memories))
        return -1;
    record->pid = pid;
    record->oom_file = xstrdup(oom_file);
    return 0;
}

int record_create(const struct record *record, struct error *err)
{
    const char *scope_id = record->scope_id;
    if (file_make_folder(RECORD_PATH(scope_id, "socket"), 0700, err) ||
        file_make_folder(RECORD_PATH(scope_id, "skills"), 0755, err))
        return -1;
    return record_save(record, err);
}

int record_save(const struct record *record, struct error *err)
{
    json_auto_t *saved =
        json_pack("{s:s,s:s,s:s,s:s,s:I,s:s,s:s,s:s,s:O?}", "scope_id", record->scope_id, "tenant_id",
                  record->tenant_id, "memories_id", record->memories_id, "started_as", record->started_as,
                  "generation", record->generation, "image", record->image, "runtime", record->runtime,
                  "token", record->token, "skills", record->skills.source);
    json_object_set_new(saved, "kind", json_string(record->kind));
    json_object_set_new(saved, "lacks_memories", json_boolean(record->lacks_memories));
    if (record->pid)
        json_object_update_new(saved, json_pack("{s:i,s:s,s:[i,i]}", "pid", record->pid, "oom_file",
                                                record->oom_file, "devices", record->devices.disk,
                                                record->devices.memories));
    /* An exchange, because ext4 writes a file out at once when it is renamed over another. */
    const char *path = RECORD_PATH(record->scope_id, "record.json"), *draft = PATH("%s.new", path);
    if (file_save_json(draft, saved, err))
        return -1;
    return (renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_EXCHANGE) ? rename(draft, path) : unlink(draft))
               ? fail_errno(err, "write %s", path)
               : 0;
}

struct record *record_load(const char *scope_id)
{
    struct error ignored;
    const char *started_as, *image, *runtime, *token, *tenant_id = "", *memories_id = "";
    json_int_t generation;
    json_t *skills;
    json_auto_t *saved = file_load_json(RECORD_PATH(scope_id, "record.json"), &ignored);
    if (json_parse(saved, "the record", &ignored, "{s?s,s?s,s:s,s:I,s:s,s:s,s:s,s:o}", "tenant_id",
                   &tenant_id, "memories_id", &memories_id, "started_as", &started_as, "generation",
                   &generation, "image", &image, "runtime", &runtime, "token", &token, "skills", &skills))
        return record_new(scope_id, 0, "");
    /* The scope is the folder's name: a blank's folder is renamed before its record is saved. */
    struct record *record = xcalloc(sizeof *record);
    *record = (struct record){.generation = generation, .runtime = xstrdup(runtime), .devices = {-1, -1}};
    snprintf(record->scope_id, sizeof record->scope_id, "%s", scope_id);
    snprintf(record->started_as, sizeof record->started_as, "%s", started_as);
    snprintf(record->image, sizeof record->image, "%s", image);
    snprintf(record->kind, sizeof record->kind, "%s", json_str(saved, "kind"));
    snprintf(record->token, sizeof record->token, "%s", token);
    snprintf(record->tenant_id, sizeof record->tenant_id, "%s", tenant_id);
    snprintf(record->memories_id, sizeof record->memories_id, "%s", memories_id);
    record->lacks_memories = json_flag(saved, "lacks_memories");
    /* These fail if its skills were being changed, or if it had not been launched. Those members stay
     * unknown. */
    (void)!skill_list_parse(skills, &record->skills, &ignored);
    (void)!record_note_launch(record, saved, &ignored);
    return record;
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
