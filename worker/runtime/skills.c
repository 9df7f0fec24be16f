#include "worker/runtime/skills.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "paddock/http/fetch.h"
#include "paddock/protocol/frame.h"
#include "worker/base/job.h"
#include "worker/runtime/record.h"

#include <archive.h>
#include <archive_entry.h>
#include <dirent.h>
#include <grp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNPACKED_MAX (256 * MIB)
#define ENTRIES_MAX 20000
#define UNPACK_SECONDS 60
#define NOBODY 65534

struct unpacking {
    void *tar;
    size_t size;
    const char *folder;
};

static int fetch_from(const char *server, struct evbuffer *body, struct unpacking *unpacking,
                      struct error *err)
{
    AUTO_HTTP_SESSION struct http_session session = {0};
    struct http_fetch request = {.method = "POST",
                                 .url = PATH("%s/internal/skill", server),
                                 .token = settings.key,
                                 .ca_file = settings.ca_file,
                                 .body = evbuffer_pullup(body, -1),
                                 .size = evbuffer_get_length(body)};
    int failed = http_fetch(&session, &request, err);
    AUTO_FREE char *reply = request.reply;
    if (failed)
        return fail(err, "worker_unavailable", "%s", err->detail);
    json_auto_t *answer = request.status == 200 ? json_loadb(reply, request.reply_size, 0, NULL) : NULL;
    unpacking->tar = json_unbase64(json_get(answer, "tar"), &unpacking->size);
    return unpacking->tar
               ? 0
               : fail(err, "worker_unavailable",
                      "the server answered %ld without it; it may have changed just now, so try again",
                      request.status);
}

static int fetch(const char *scope_id, const char *digest, struct unpacking *unpacking, struct error *err)
{
    json_auto_t *head = json_pack("{s:s,s:s}", "scope_id", scope_id, "digest", digest);
    struct evbuffer *body = must(evbuffer_new());
    int result = -1;
    frame_add(body, head, NULL, 0);
    for (size_t i = 0; result && i < json_array_size(settings.servers); i++)
        result = fetch_from(json_string_value(json_array_get(settings.servers, i)), body, unpacking, err);
    evbuffer_free(body);
    return result;
}

static int extract(struct archive *archive, struct error *err)
{
    struct archive_entry *entry;
    size_t entries = 0, bytes = 0;
    int status;
    while ((status = archive_read_next_header(archive, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN) {
        mode_t kind = archive_entry_filetype(entry);
        if ((size_t)archive_entry_size(entry) > UNPACKED_MAX - bytes || ++entries > ENTRIES_MAX)
            return fail(err, "conflict", "it unpacks to more than %zu MiB or %d files", UNPACKED_MAX / MIB,
                        ENTRIES_MAX);
        bytes += archive_entry_size(entry);
        if (kind != AE_IFREG && kind != AE_IFDIR && kind != AE_IFLNK && !archive_entry_hardlink(entry))
            return fail(err, "conflict", "it holds a special file");
        archive_entry_set_perm(entry, kind == AE_IFDIR || archive_entry_perm(entry) & 0111 ? 0755 : 0644);
        if (archive_read_extract(archive, entry,
                                 ARCHIVE_EXTRACT_SECURE_NODOTDOT | ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                                     ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS) != ARCHIVE_OK)
            break;
    }
    const char *reason = archive_error_string(archive);
    return status == ARCHIVE_EOF ? 0 : fail(err, "conflict", "%s", reason ? reason : "it is damaged");
}

/* The tar is a tenant's, so it is read by a process that has no privileges and sees only the new folder. */
static int unpack(void *arg, json_t *result, struct error *err)
{
    const struct unpacking *unpacking = arg;
    alarm(UNPACK_SECONDS);
    if (mkdir(unpacking->folder, 0755) || chown(unpacking->folder, NOBODY, NOBODY) ||
        chroot(unpacking->folder) || chdir("/") || setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY))
        return fail_errno(err, "make its folder");
    struct archive *archive = must(archive_read_new());
    archive_read_support_filter_gzip(archive);
    archive_read_support_format_tar(archive);
    int failed = archive_read_open_memory(archive, unpacking->tar, unpacking->size)
                     ? fail(err, "conflict", "it is not a tar")
                     : extract(archive, err);
    archive_read_free(archive);
    return failed;
}

static int add(const char *scope_id, const struct skill *skill, struct error *err)
{
    const char *name = skill->name;
    struct unpacking unpacking = {.folder = RECORD_PATH(scope_id, PATH("spare/new/%s", name))};
    json_auto_t *unpacked =
        fetch(scope_id, skill->digest, &unpacking, err) ? NULL : job_wait(unpack, &unpacking, err);
    free(unpacking.tar);
    if (!unpacked)
        return fail(
            err, err->code, "The skill %s could not be put in /skills: %s.%s", name, err->detail,
            strcmp(err->code, "conflict") ? "" : " Store it again, or leave it out of the scope's skills.");
    return rename(unpacking.folder, RECORD_PATH(scope_id, PATH("skills/%s", name)))
               ? fail_errno(err, "show the skill %s", name)
               : 0;
}

static bool is_in_both(const struct skill_list *shown, const struct skill_list *wanted, const char *name)
{
    const char *has = skill_list_find(shown, name), *needs = skill_list_find(wanted, name);
    return has && needs && !strcmp(has, needs);
}

static int hide_others(const char *scope_id, const struct skill_list *shown, const struct skill_list *wanted,
                       struct error *err)
{
    DIR *folder = opendir(RECORD_PATH(scope_id, "skills"));
    int result = 0;
    if (!folder)
        return fail_errno(err, "list the skills");
    for (const struct dirent *entry; !result && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && !is_in_both(shown, wanted, name) &&
            rename(RECORD_PATH(scope_id, PATH("skills/%s", name)),
                   RECORD_PATH(scope_id, PATH("spare/old/%s", name))))
            result = fail_errno(err, "hide the skill %s", name);
    }
    closedir(folder);
    return result;
}

int skills_update(const char *scope_id, const struct skill_list *shown, const struct skill_list *wanted,
                  struct error *err)
{
    struct error late;
    const char *spare = RECORD_PATH(scope_id, "spare");
    if ((!shown->source && process_remove_tree(spare, err)) ||
        file_make_folder(PATH("%s/new", spare), 0700, err) ||
        file_make_folder(PATH("%s/old", spare), 0700, err))
        return -1;
    /* First what must go, so that a later failure leaves too little and never too much. */
    int result = hide_others(scope_id, shown, wanted, err);
    for (size_t i = 0; !result && i < wanted->count; i++)
        if (!is_in_both(shown, wanted, wanted->items[i].name))
            result = add(scope_id, &wanted->items[i], err);
    return process_remove_tree(spare, result ? &late : err) ? -1 : result;
}
