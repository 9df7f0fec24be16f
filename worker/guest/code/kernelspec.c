#include "worker/guest/code/kernelspec.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *language, *cure;
} cures[] = {
    {"python", "install ipykernel, with `pip install ipykernel` or `apt install python3-ipykernel`"},
    {"bash", "run `pip install bash_kernel` and `python -m bash_kernel.install --user`"},
    {"javascript", "install a Jupyter kernel for it, such as the npm package ijavascript"},
    {"typescript", "install a Jupyter kernel for it, such as the npm package tslab"},
    {"r", "install IRkernel, with `apt install r-cran-irkernel`"},
};

static void add_each(json_t *folders, const char *list, const char *suffix)
{
    for (size_t size; list && *(list += strspn(list, ":")); list += size) {
        size = strcspn(list, ":");
        json_array_append_new(folders, json_string_nocheck(PATH("%.*s%s", (int)size, list, suffix)));
    }
}

/* A virtual environment or conda keeps its kernels beside its programs. */
static json_t *data_folders(void)
{
    json_t *folders = json_array();
    add_each(folders, getenv("JUPYTER_PATH"), "");
    add_each(folders, getenv("JUPYTER_DATA_DIR"), "");
    add_each(folders, getenv("HOME"), "/.local/share/jupyter");
    add_each(folders, getenv("PATH"), "/../share/jupyter");
    add_each(folders, "/usr/local:/usr", "/share/jupyter");
    return folders;
}

static json_t *load(const char *data_folder, const char *name)
{
    struct error ignored;
    const char *folder = PATH("%s/kernels/%s", data_folder, name);
    json_auto_t *spec = file_load_json(PATH("%s/kernel.json", folder), &ignored);
    if (!json_is_string(json_array_get(json_get(spec, "argv"), 0)))
        return NULL;
    json_object_set_new(spec, "folder", json_string_nocheck(folder));
    return json_incref(spec);
}

static json_t *find_in(const char *data_folder, const char *language)
{
    AUTO_FREE struct dirent **entries = NULL;
    json_t *found = load(data_folder, language);
    int count = scandir(PATH("%s/kernels", data_folder), &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        json_auto_t *spec = found ? NULL : load(data_folder, entry->d_name);
        if (!strcasecmp(json_str(spec, "language"), language))
            found = json_incref(spec);
    }
    return found;
}

json_t *kernelspec_find(const char *language, struct error *err)
{
    json_auto_t *folders = data_folders();
    const char *cure = "install a Jupyter kernel for it";
    json_t *spec = NULL;
    for (size_t i = 0; i < json_array_size(folders) && !spec; i++)
        spec = find_in(json_string_value(json_array_get(folders, i)), language);
    if (spec)
        return spec;
    for (size_t i = 0; i < COUNT(cures); i++)
        if (!strcmp(cures[i].language, language))
            cure = cures[i].cure;
    fail(err, "invalid_request",
         "The sandbox has no kernel for %s: %s. The starter image `analysis` has kernels for python, "
         "javascript, typescript, bash and r.",
         language, cure);
    return NULL;
}

/* Gives a copy of `text` with its first `mark` replaced. */
static char *replace(const char *text, const char *mark, const char *value)
{
    const char *at = strstr(text, mark);
    return at ? xprintf("%.*s%s%s", (int)(at - text), text, value, at + strlen(mark)) : xstrdup(text);
}

void kernelspec_exec(const json_t *spec, const char *connection_file)
{
    json_t *words = json_get(spec, "argv"), *value;
    const char *name, *folder = json_str(spec, "folder");
    size_t i;
    AUTO_FREE char **argv = (char **)xcalloc((json_array_size(words) + 1) * sizeof *argv);
    json_array_foreach (words, i, value) {
        AUTO_FREE char *word =
            replace(json_is_string(value) ? json_string_value(value) : "", "{resource_dir}", folder);
        argv[i] = replace(word, "{connection_file}", connection_file);
    }
    json_object_foreach (json_get(spec, "env"), name, value)
        if (json_is_string(value))
            setenv(name, json_string_value(value), true);
    if (!argv[0])
        return;
    /* ipykernel's own file says only "python", and means the one that it was installed with. */
    char *pythons[] = {PATH("%s/../../../../bin/python", folder), "python", "python3"};
    if (strcmp(argv[0], "python") != 0) {
        execvp(argv[0], argv);
        return;
    }
    for (i = 0; i < COUNT(pythons); i++) {
        argv[0] = pythons[i];
        execvp(argv[0], argv);
    }
}
