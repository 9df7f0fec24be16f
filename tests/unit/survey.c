/* A survey stops reading attributes once they pass the manifest's limit, and not after it has read them all.
 */
/* Links: worker/trees/survey.c worker/trees/attributes.c worker/trees/beneath.c worker/trees/content.c */
/* Links: worker/trees/attribute_room.c */
/* Links: worker/trees/parallel.c */
#include "worker/trees/survey.h"

#include "paddock/base/file.h"
#include "paddock/base/process.h"
#include "tests/unit/tap.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define FILES 2000
#define FITTING 10

void tree_job_progress(struct tree_job *job, const char *phase, uint64_t done, uint64_t total)
{
}

void tree_job_close(struct tree_job *job)
{
}

static bool add_file(int root, int number, struct manifest *manifest, struct error *err)
{
    static const char value[KIB];
    struct stat status;
    char *name = PATH("%04d", number);
    AUTO_CLOSE int fd = openat(root, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return !fsetxattr(fd, "user.large", value, sizeof value, 0) && !fstat(fd, &status) &&
           !manifest_add(
               manifest,
               &(struct manifest_entry){
                   .path = name, .kind = ENTRY_REGULAR, .inode = (uint32_t)status.st_ino, .changed = 1},
               err);
}

int main(void)
{
    char folder[] = "/var/tmp/paddock-survey-XXXXXX";
    struct error err = {0};
    struct manifest manifest = {0};
    if (!mkdtemp(folder))
        return 1;
    AUTO_CLOSE int root = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int made = 0, with_attributes = 0;
    while (made < FILES && add_file(root, made, &manifest, &err))
        made++;
    is_int(made, FILES, "/var/tmp takes files with attributes");

    manifest.name_bytes = MANIFEST_NAME_BYTES_MAX - FITTING * KIB;
    AUTO_SURVEY struct survey survey = {
        .job = &(struct tree_job){0}, .root = root, .kind = SCAN_DISK, .manifest = &manifest};
    survey_recall(&survey, &(struct manifest){0});
    is_str(survey_read(&survey, &err) ? err.code : NULL, "too_large", "too many attributes are refused");
    for (size_t i = 0; i < manifest.count; i++)
        with_attributes += manifest.entries[i].attributes_size > 0;
    ok(with_attributes < FILES / 2, "that was known after %d files", with_attributes);

    manifest_clear(&manifest);
    return process_remove_tree(folder, &err) ? 1 : tap_done();
}
