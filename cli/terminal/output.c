/* Tables, records, JSON and progress bars. */
#include "cli/terminal/output.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unictype.h>
#include <unistd.h>
#include <unistr.h>
#include <uniwidth.h>

#define COLUMNS_MAX 16
#define PADDING_MAX 80
#define BAR_WIDTH 24

static char status_line[256]; /* empty when none is shown */
static double status_drawn_at;

char *output_escape(const char *text, size_t size)
{
    size_t room = size * 4 + 1, used = 0;
    char *out = xcalloc(room);
    for (size_t at = 0; at < size;) {
        ucs4_t character;
        int length = u8_mbtoucr(&character, (const uint8_t *)text + at, size - at);
        if (length < 0)
            used += snprintf(out + used, room - used, "\\x%02x", (unsigned char)text[at]);
        else if (character == '\n' || character == '\r' || character == '\t')
            used += snprintf(out + used, room - used, "\\%c",
                             character == '\n'   ? 'n'
                             : character == '\r' ? 'r'
                                                 : 't');
        else if (uc_is_cntrl(character) || uc_is_property_bidi_control(character))
            used += snprintf(out + used, room - used, length == 1 ? "\\x%02x" : "\\u%04x", character);
        else
            used += snprintf(out + used, room - used, "%.*s", length, text + at);
        at += length < 0 ? 1 : length;
    }
    return out;
}

void output_line(FILE *stream, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = NULL;
    int size = vasprintf(&text, format, args);
    va_end(args);
    AUTO_FREE char *escaped = output_escape(must(size < 0 ? NULL : text), size);
    output_status_end();
    fprintf(stream, "%s\n", escaped);
    fflush(stream);
}

void output_error(const struct error *err)
{
    output_line(stderr, "paddock: %s", err->detail);
}

void output_json(const json_t *value, bool one_line)
{
    /* JSON leaves the control characters above ASCII as they are, unless told. */
    json_dumpf(value, stdout,
               JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15) | (one_line ? JSON_COMPACT : JSON_INDENT(2)));
    printf("\n");
    fflush(stdout);
}

static char *format_list(const json_t *list)
{
    char *text = xstrdup("");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        AUTO_FREE char *before = text;
        AUTO_FREE char *word = json_is_string(item) ? xstrdup(json_string_value(item)) : json_print(item);
        text = xprintf("%s%s%s", before, i ? "," : "", word);
    }
    return text;
}

static char *format_value(const char *name, const json_t *value)
{
    if (!value || json_is_null(value))
        return xstrdup("-");
    if (json_is_boolean(value))
        return xstrdup(json_is_true(value) ? "yes" : "no");
    if (!json_is_string(value)) {
        AUTO_FREE char *text = json_array_size(value) ? format_list(value) : json_print(value);
        return output_escape(text, strlen(text));
    }
    char *text = output_escape(json_string_value(value), json_string_length(value));
    const char *suffix = strrchr(name, '_');
    if (suffix && !strcmp(suffix, "_at") && strlen(text) > 20 && text[19] == '.')
        snprintf(text + 19, 2, "Z"); /* whole seconds are enough */
    return text;
}

static char *format_cell(const json_t *item, const char *column)
{
    AUTO_FREE char *path = xstrdup(column);
    for (char *rest = path, *name; (name = strsep(&rest, "."));)
        item = json_get(item, name);
    return format_value(column, item);
}

/* An object's name or state is headed by the object, as in IMAGE. Any other member is headed by its own name.
 */
static char *format_heading(const char *column)
{
    const char *dot = strchr(column, '.');
    if (dot && strcmp(dot, ".name") != 0 && strcmp(dot, ".state") != 0)
        column = dot + 1;
    char *heading = xprintf("%.*s", (int)strcspn(column, "."), column);
    for (char *at = heading; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return heading;
}

/* Measures the row, or prints it. With no item, it is the headings. */
static void lay_row(const json_t *item, const char *columns, int widths[COLUMNS_MAX], bool print)
{
    AUTO_FREE char *names = xstrdup(columns);
    char *rest = names;
    for (int i = 0; rest && i < COLUMNS_MAX; i++) {
        const char *column = strsep(&rest, " ");
        AUTO_FREE char *cell = item ? format_cell(item, column) : format_heading(column);
        int width = u8_strwidth((uint8_t *)cell, "UTF-8");
        if (print)
            printf("%s%*s", cell, !rest ? 0 : width < widths[i] ? widths[i] - width + 2 : 2, "");
        else if (width > widths[i] && width <= PADDING_MAX)
            widths[i] = width;
    }
    if (print)
        printf("\n");
}

void output_table(const json_t *items, const char *columns)
{
    int widths[COLUMNS_MAX] = {0};
    output_status_end();
    for (int print = 0; print < 2; print++) {
        lay_row(NULL, columns, widths, print);
        for (size_t i = 0; i < json_array_size(items); i++)
            lay_row(json_array_get(items, i), columns, widths, print);
    }
}

static void print_member(const char *name, const json_t *value)
{
    AUTO_FREE char *text = format_value(name, value);
    output_line(stdout, "%-27s %s", name, text);
}

void output_record(json_t *record)
{
    const char *name, *inner_name;
    json_t *value, *inner;
    json_object_foreach (record, name, value) {
        if (!json_object_size(value))
            print_member(name, value);
        json_object_foreach (value, inner_name, inner) {
            AUTO_FREE char *path = xprintf("%s.%s", name, inner_name);
            print_member(path, inner);
        }
    }
}

static void draw_status(void)
{
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    AUTO_FREE char *escaped = output_escape(status_line, strlen(status_line));
    fprintf(stderr, "\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 79, escaped);
    status_drawn_at = loop_now();
}

void output_status(const char *format, ...)
{
    if (!isatty(STDERR_FILENO))
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(status_line, sizeof status_line, format, args);
    va_end(args);
    if (loop_now() - status_drawn_at > 0.1)
        draw_status();
}

void output_status_end(void)
{
    if (!*status_line)
        return;
    draw_status();
    fprintf(stderr, "\n");
    *status_line = '\0';
}

void output_progress(const char *label, int64_t done, int64_t total)
{
    if (total <= 0) {
        output_status("%.1f MiB  %s", (double)done / MIB, label);
        return;
    }
    double share = done < 0 ? 0 : done > total ? 1 : (double)done / (double)total;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    output_status("[%-*s] %3d%%  %.1f of %.1f MiB  %s", BAR_WIDTH, bar, (int)(share * 100),
                  (double)done / MIB, (double)total / MIB, label);
}
