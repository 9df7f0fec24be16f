/* Replaces text in a file. Every byte outside a match stays as it was, and the new text takes the line ends
 * and the encoding of the place where it goes. */
#include "worker/guest/files/attempt.h"
#include "worker/guest/files/document.h"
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
#include <sys/mman.h>
#include <unistd.h>

#define FILE_SIZE_MAX (64 * MIB)
#define STRINGS_SIZE_MAX (16 * MIB)

struct edit {
    const char *path;
    struct span old, new;
    struct document *document;
    struct span view;        /* what is searched: the document's text, or a copy with LF for CRLF */
    size_t view_at, text_at; /* the same place, as offsets into each */
    const char *newline;     /* the line end that was used for the last match */
    bool past_newlines;
    size_t text_size; /* of the edited text, in UTF-8 */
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

/* Where an offset of the view lies in the text. Offsets come in rising order. */
static size_t locate(struct edit *edit, size_t offset)
{
    const struct span *text = &edit->document->text;
    if (edit->view.size == text->size)
        return offset;
    for (; edit->view_at < offset; edit->view_at++)
        edit->text_at += text->bytes[edit->text_at] == edit->view.bytes[edit->view_at] ? 1 : 2;
    return edit->text_at;
}

/* Whether the line at this offset ends with CRLF. A last line with no end goes by the one before it. */
static bool ends_with_crlf(struct edit *edit, size_t offset)
{
    const char *start = edit->document->text.bytes;
    size_t size = edit->document->text.size;
    if (!edit->newline || (edit->newline < start + offset && !edit->past_newlines)) {
        const char *next = memchr(start + offset, '\n', size - offset);
        edit->past_newlines = !next;
        edit->newline = next ? next : memrchr(start, '\n', size);
    }
    return edit->newline && edit->newline > start && edit->newline[-1] == '\r';
}

/* Returns false if the encoding lacks one of its characters. */
static bool write_new(struct edit *edit, const struct encoding *encoding, bool crlf, FILE *out)
{
    const struct span *new = &edit->new;
    size_t written = 0;
    for (size_t i = 0; crlf && i < new->size; i++) {
        if (new->bytes[i] != '\n' || (i && new->bytes[i - 1] == '\r'))
            continue;
        if (!encoding_write(encoding, new->bytes + written, i - written, out) ||
            !encoding_write(encoding, "\r", 1, out))
            return false;
        written = i;
        edit->text_size++;
    }
    edit->text_size += new->size;
    return encoding_write(encoding, new->bytes + written, new->size - written, out);
}

static int write_edited(struct edit *edit, FILE *out, struct error *err)
{
    struct document *document = edit->document;
    size_t copied = 0;
    edit->text_size = document->text.size;
    for (const char *match = find(edit, 0); match && !ferror(out);) {
        size_t offset = match - edit->view.bytes;
        size_t start = locate(edit, offset), end = locate(edit, offset + edit->old.size);
        fwrite(document->file.bytes + copied, 1, document_locate(document, start) - copied, out);
        const struct encoding *encoding = document_encoding_after(document);
        copied = document_locate(document, end);
        if (document_encoding_before(document) == &encoding_latin1)
            encoding = &encoding_latin1;
        edit->text_size -= end - start;
        if (!write_new(edit, encoding, edit->view.size != document->text.size && ends_with_crlf(edit, start),
                       out))
            return fail(
                err, "invalid_request",
                "%.400s is in Latin-1, which lacks a character of 'new'. Convert the file to UTF-8 first.",
                edit->path);
        match = find(edit, offset + edit->old.size);
    }
    fwrite(document->file.bytes + copied, 1, document->file.size - copied, out);
    return 0;
}

/* A line that joins UTF-8 and Latin-1 would be read as Latin-1 throughout, and so as more text than was
 * meant.
 */
static int check_mixed(const struct edit *edit, int draft, struct error *err)
{
    off_t size = lseek(draft, 0, SEEK_END);
    if (!size)
        return 0;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, draft, 0);
    if (bytes == MAP_FAILED)
        return path_fail(err, "write", edit->path);
    size_t text_size = size;
    free(text_to_utf8(bytes, &text_size));
    munmap(bytes, size);
    if (text_size > edit->text_size)
        return fail(
            err, "invalid_request",
            "%.400s has lines in UTF-8 and lines in Latin-1, and this edit would mix both in one line. "
            "Convert the file to UTF-8 first.",
            edit->path);
    return 0;
}

static int write_draft(struct edit *edit, int draft, struct error *err)
{
    FILE *out = fdopen(fcntl(draft, F_DUPFD_CLOEXEC, 0), "w");
    if (!out)
        return path_fail(err, "write", edit->path);
    int refused = write_edited(edit, out, err), failed = ferror(out);
    if (fclose(out) || failed)
        return path_fail(err, "write", edit->path);
    return refused || (edit->document->mixed && check_mixed(edit, draft, err)) ? -1 : 0;
}

/* Settles how line ends are matched. `spare` has room for a copy of the text. */
static void choose_view(struct edit *edit, char *spare)
{
    const struct span *text = &edit->document->text;
    size_t size = edit->old.size;
    edit->view = *text;
    /* Carriage returns that the caller wrote, and the file has, are meant literally. */
    if (memchr(edit->old.bytes, '\r', size) && find(edit, 0))
        return;
    memcpy(spare, text->bytes, text->size);
    edit->view = (struct span){spare, text_to_lf(spare, text->size)};
    edit->old.size = text_to_lf(edit->old.bytes, size);
    if (edit->old.size != size)
        edit->new.size = text_to_lf(edit->new.bytes, edit->new.size);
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
    AUTO_FREE char *spare = xcalloc(edit->document->text.size + 1);
    choose_view(edit, spare);
    size_t count = count_matches(edit);
    if (!count) {
        fail(err, "string_not_found",
             "The text of 'old' is not in %.400s. Read the file and copy it exactly, with its spaces.",
             edit->path);
        return NULL;
    }
    if (count > 1 && !replace_all) {
        fail(err, "multiple_occurrences",
             "The text of 'old' occurs %zu times in %.400s. Add lines around it, or set replace_all.", count,
             edit->path);
        return NULL;
    }
    if (write_draft(edit, save->draft.fd, err) || save_replace(save, -1, err))
        return NULL;
    return json_pack("{s:I}", "occurrences", (json_int_t)count);
}

static int receive_strings(struct edit *edit, size_t old_size, struct error *err)
{
    char *room = edit->old.bytes;
    size_t size = 0;
    attempt_begin();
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
    AUTO_DOCUMENT struct document document = {0};
    struct edit edit = {.path = path, .old.bytes = strings, .document = &document};
    if (access(path, F_OK)) {
        path_fail(err, "edit", path);
        return NULL;
    }
    /* Locked from before the reading, so that concurrent edits all take effect. */
    if (save_open(&save, path, err) || receive_strings(&edit, json_int(request, "old_size"), err) ||
        attempt_claim(err) || save_lock(&save, err))
        return NULL;
    size_t size;
    AUTO_FREE char *bytes = load(path, &size, err);
    if (!bytes)
        return NULL;
    if (!document_open(&document, (struct span){bytes, size})) {
        fail(err, "binary_file",
             "%.400s is not text: it has a NUL in its first 8 KiB. Upload it whole, or if it is UTF-16 with "
             "no byte-order mark, convert it first.",
             path);
        return NULL;
    }
    return apply(&edit, &save, json_flag(request, "replace_all"), err);
}
