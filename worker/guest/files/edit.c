/* Replaces text in a file. Every byte outside a match stays as it was, and the new text takes the line ends
 * and the encoding of the place where it goes. */
#include "worker/guest/files/operations.h"
#include "worker/guest/files/path.h"
#include "worker/guest/files/save.h"
#include "worker/guest/files/text.h"
#include "worker/guest/files/wire.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <unistr.h>

#define FILE_SIZE_MAX (64 * MIB)
#define STRINGS_SIZE_MAX (16 * MIB)

struct span {
    char *bytes;
    size_t size;
};

struct edit {
    const char *path;
    struct span old, new, file;
    struct span view;        /* what is searched: the file, or a copy with LF for CRLF */
    size_t view_at, file_at; /* one place, in both */
    const char *newline;     /* the line end that was used for the last match */
    bool past_newlines;
};

static const char *find(const struct edit *edit, size_t from)
{
    return memmem(edit->view.bytes + from, edit->view.size - from, edit->old.bytes, edit->old.size);
}

static size_t count_matches(const struct edit *edit)
{
    size_t count = 0;
    for (const char *match = find(edit, 0); match; count++)
        match = find(edit, match - edit->view.bytes + edit->old.size);
    return count;
}

/* Where an offset of the view lies in the file. Offsets come in rising order. */
static size_t locate(struct edit *edit, size_t offset)
{
    if (edit->view.size == edit->file.size)
        return offset;
    for (; edit->view_at < offset; edit->view_at++)
        edit->file_at += edit->file.bytes[edit->file_at] == edit->view.bytes[edit->view_at] ? 1 : 2;
    return edit->file_at;
}

/* Whether the line at this offset ends with CRLF. A last line with no end goes by the one before it. */
static bool ends_with_crlf(struct edit *edit, size_t offset)
{
    const char *start = edit->file.bytes;
    if (!edit->newline || (edit->newline < start + offset && !edit->past_newlines)) {
        const char *next = memchr(start + offset, '\n', edit->file.size - offset);
        edit->past_newlines = !next;
        edit->newline = next ? next : memrchr(start, '\n', edit->file.size);
    }
    return edit->newline && edit->newline > start && edit->newline[-1] == '\r';
}

static void write_new(const struct span *new, bool crlf, FILE *out)
{
    for (size_t i = 0; i < new->size; i++) {
        if (crlf && new->bytes[i] == '\n' && (!i || new->bytes[i - 1] != '\r'))
            putc_unlocked('\r', out);
        putc_unlocked(new->bytes[i], out);
    }
}

static int write_edited(struct edit *edit, int draft, struct error *err)
{
    FILE *out = fdopen(fcntl(draft, F_DUPFD_CLOEXEC, 0), "w");
    size_t copied = 0;
    if (!out)
        return path_fail(err, "write", edit->path);
    for (const char *match = find(edit, 0); match && !ferror(out);) {
        size_t offset = match - edit->view.bytes, start = locate(edit, offset);
        fwrite(edit->file.bytes + copied, 1, start - copied, out);
        write_new(&edit->new, edit->view.size != edit->file.size && ends_with_crlf(edit, start), out);
        copied = locate(edit, offset + edit->old.size);
        match = find(edit, offset + edit->old.size);
    }
    fwrite(edit->file.bytes + copied, 1, edit->file.size - copied, out);
    int failed = ferror(out);
    return fclose(out) || failed ? path_fail(err, "write", edit->path) : 0;
}

static bool is_latin1(const struct span *file)
{
    if (text_is_binary(file->bytes, file->size) || text_is_utf8(file->bytes, file->size))
        return false;
    /* A stray byte in a file that has UTF-8 lines too does not make it Latin-1. */
    for (const char *line = file->bytes, *end = line + file->size, *next; line < end; line = next) {
        const char *newline = memchr(line, '\n', end - line);
        next = newline ? newline + 1 : end;
        if (text_is_utf8(line, next - line) &&
            u8_mbsnlen((const uint8_t *)line, next - line) < (size_t)(next - line))
            return false;
    }
    return true;
}

/* Settles how the strings are spelled in this file. `spare` has room for a copy of it. */
static int adapt(struct edit *edit, char *spare, struct error *err)
{
    edit->view = edit->file;
    /* Carriage returns that the caller wrote, and the file has, are meant literally. */
    if (!text_is_binary(edit->file.bytes, edit->file.size) &&
        !(memchr(edit->old.bytes, '\r', edit->old.size) && find(edit, 0))) {
        size_t size = edit->old.size;
        memcpy(spare, edit->file.bytes, edit->file.size);
        edit->view = (struct span){spare, text_to_lf(spare, edit->file.size)};
        edit->old.size = text_to_lf(edit->old.bytes, size);
        if (edit->old.size != size)
            edit->new.size = text_to_lf(edit->new.bytes, edit->new.size);
    }
    if (!is_latin1(&edit->file) && find(edit, 0))
        return 0;
    if (text_is_utf8(edit->file.bytes, edit->file.size) ||
        !text_to_latin1(edit->old.bytes, &edit->old.size) || !find(edit, 0))
        return fail(err, "string_not_found",
                    "The text of 'old' is not in %.400s. Read the file and copy it exactly, with its spaces.",
                    edit->path);
    if (!text_to_latin1(edit->new.bytes, &edit->new.size))
        return fail(
            err, "invalid_request",
            "%.400s is in Latin-1, which lacks a character of 'new'. Convert the file to UTF-8 first.",
            edit->path);
    return 0;
}

/* The file's bytes, to be freed. */
static char *load(const char *path, size_t *size, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd = path_open_file(path, &status, err);
    if (fd < 0)
        return NULL;
    if ((size_t)status.st_size > FILE_SIZE_MAX) {
        fail(err, "too_large",
             "%.400s is larger than the 64 MiB that can be edited. Use a command such as sed.", path);
        return NULL;
    }
    AUTO_FREE char *bytes = xcalloc(status.st_size + 1);
    ssize_t got = file_read_all(fd, bytes, status.st_size);
    if (got < 0) {
        path_fail(err, "read", path);
        return NULL;
    }
    *size = got;
    return TAKE(bytes);
}

static json_t *apply(struct edit *edit, struct save *save, bool replace_all, struct error *err)
{
    AUTO_FREE char *spare = xcalloc(edit->file.size + 1);
    if (adapt(edit, spare, err))
        return NULL;
    size_t count = count_matches(edit);
    if (count > 1 && !replace_all) {
        fail(err, "multiple_occurrences",
             "The text of 'old' occurs %zu times in %.400s. Add lines around it, or set replace_all.", count,
             edit->path);
        return NULL;
    }
    if (write_edited(edit, save->draft.fd, err) || save_replace(save, -1, err))
        return NULL;
    return json_pack("{s:I}", "occurrences", (json_int_t)count);
}

static int receive_strings(struct edit *edit, size_t old_size, struct error *err)
{
    char *room = edit->old.bytes;
    size_t size = 0;
    wire_begin();
    for (ssize_t got; (got = wire_receive(room + size, STRINGS_SIZE_MAX + 1 - size, err));) {
        if (got < 0)
            return -1;
        size += got;
        if (size > STRINGS_SIZE_MAX)
            return fail(err, "too_large",
                        "'old' and 'new' may have 16 MiB together. Upload the file instead.");
    }
    if (!old_size || old_size > size)
        return fail(err, "invalid_request",
                    "'old' is empty. Give the text to replace, or upload the whole file.");
    edit->old.size = old_size;
    edit->new = (struct span){room + old_size, size - old_size};
    return 0;
}

json_t *edit_file(const json_t *request, const char *path, struct error *err)
{
    AUTO_SAVE struct save save = SAVE_NONE;
    AUTO_FREE char *strings = must(malloc(STRINGS_SIZE_MAX + 1));
    struct edit edit = {.path = path, .old.bytes = strings};
    if (access(path, F_OK)) {
        path_fail(err, "edit", path);
        return NULL;
    }
    /* Locked from before the reading, so that concurrent edits all take effect. */
    if (save_open(&save, path, err) || receive_strings(&edit, json_int(request, "old_size"), err) ||
        save_lock(&save, err))
        return NULL;
    AUTO_FREE char *bytes = load(path, &edit.file.size, err);
    edit.file.bytes = bytes;
    return bytes ? apply(&edit, &save, json_flag(request, "replace_all"), err) : NULL;
}
