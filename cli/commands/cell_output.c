#include "cli/commands/cell_output.h"

#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <fcntl.h>
#include <string.h>

static const struct form {
    const char *type, *extension;
    bool is_binary;
} forms[] = {
    {"image/png", "png", true},       {"image/jpeg", "jpg", true},     {"image/gif", "gif", true},
    {"application/pdf", "pdf", true}, {"image/svg+xml", "svg", false}, {"text/html", "html", false},
};

static void print_lines(FILE *stream, const char *text)
{
    for (size_t size; *text; text += size + (text[size] == '\n')) {
        size = strcspn(text, "\n");
        output_line(stream, "%.*s", (int)size, text);
    }
    fflush(stream);
}

static int save(const json_t *content, const struct form *form, const char *folder, int number,
                struct error *err)
{
    const char *path = PATH("%s/result-%d.%s", folder, number, form->extension);
    size_t size = json_string_length(content);
    AUTO_FREE char *decoded = form->is_binary ? json_unbase64(content, &size) : NULL;
    if (form->is_binary && !decoded)
        return fail(err, "invalid_request", "the cell gave a %s that is not base64", form->type);
    if (file_make_folder(folder, 0777, err))
        return -1;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0 || file_write_all(fd, decoded ? decoded : json_string_value(content), size))
        return fail_errno(err, "write %s", path);
    output_line(stderr, "paddock: saved %s", path);
    return 0;
}

int cell_output_result(const json_t *event, const char *folder, int number, struct error *err)
{
    const json_t *data = json_get(event, "data");
    print_lines(stdout, json_str(data, "text/plain"));
    for (const struct form *form = forms; form < forms + COUNT(forms); form++) {
        if (!json_text(data, form->type))
            continue;
        if (folder)
            return save(json_get(data, form->type), form, folder, number, err);
        if (form->is_binary || !json_text(data, "text/plain"))
            output_line(stderr, "paddock: this result is %s; `paddock code --save` keeps it", form->type);
        break;
    }
    return 0;
}

void cell_output_exception(const json_t *exception)
{
    const char *name = json_str(exception, "name"), *traceback = json_str(exception, "traceback");
    print_lines(stderr, traceback);
    if (!strstr(traceback, name))
        output_line(stderr, "%s: %s", name, json_str(exception, "value"));
}
