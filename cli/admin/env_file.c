#include "cli/admin/env_file.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <libgen.h>
#include <string.h>

json_t *env_file_load(const char *path, struct error *err)
{
    AUTO_FREE char *text = file_load(path, err);
    if (!text)
        return NULL;
    json_t *variables = json_object();
    for (char *rest = text, *value; (value = strsep(&rest, "\n"));) {
        char *name = options_trim(strsep(&value, "="));
        if (value && *name != '#')
            json_object_set_new(variables, name, json_string(options_trim(value)));
    }
    return variables;
}

int env_file_save(const char *path, json_t *variables, struct error *err)
{
    AUTO_FREE char *text = xstrdup("");
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value) {
        AUTO_FREE char *before = text;
        text = xprintf("%s%s=%s\n", before, name, json_string_value(value));
    }
    AUTO_FREE char *copy = xstrdup(path);
    return file_save(path, text, 0600, err) || file_sync(path, err) || file_sync(dirname(copy), err) ? -1 : 0;
}
