#include "worker/guest/files/pattern.h"

#include "paddock/base/memory.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <unistr.h>

#define GLOB_SIZE_MAX 1024
#define BRANCHES_MAX 1024
#define SEGMENTS_MAX 62 /* one bit each in a set of states */

/* A glob without braces. */
struct pattern_branch {
    char *text;
    const char *segments[SEGMENTS_MAX];
    int count;
    bool anchored, folders_only;
};

/* A byte that is not UTF-8 stands for itself, outside the range of characters. */
static ucs4_t next_character(const char **text)
{
    ucs4_t character = (unsigned char)**text;
    int size = character < 0x80 ? 1 : u8_strmbtouc(&character, (const uint8_t *)*text);
    if (size < 0)
        character = 0x110000 + (unsigned char)**text;
    *text += size < 0 ? 1 : size;
    return character;
}

static ucs4_t next_literal(const char **glob)
{
    if (**glob == '\\' && (*glob)[1])
        ++*glob;
    return next_character(glob);
}

/* Steps over [:name:], if that comes next. */
static bool take_class(const char **glob, ucs4_t character, bool *found)
{
    static const struct {
        const char *name;
        int (*has)(int);
    } classes[] = {{"[:alnum:]", isalnum}, {"[:alpha:]", isalpha},  {"[:digit:]", isdigit},
                   {"[:lower:]", islower}, {"[:punct:]", ispunct},  {"[:space:]", isspace},
                   {"[:upper:]", isupper}, {"[:xdigit:]", isxdigit}};
    for (size_t i = 0; **glob == '[' && i < COUNT(classes); i++) {
        if (strncmp(*glob, classes[i].name, strlen(classes[i].name)) != 0)
            continue;
        *glob += strlen(classes[i].name);
        *found |= character < 0x80 && classes[i].has((int)character);
        return true;
    }
    return false;
}

/* Returns what follows the set that opens at `glob`, or NULL if it never closes. */
static const char *match_set(const char *glob, ucs4_t character, bool *matches)
{
    bool negated = glob[1] == '!' || glob[1] == '^', found = false;
    glob += 1 + negated;
    for (const char *first = glob; *glob && (*glob != ']' || glob == first);) {
        if (take_class(&glob, character, &found))
            continue;
        ucs4_t low = next_literal(&glob), high = low;
        if (glob[0] == '-' && glob[1] && glob[1] != ']') {
            glob++;
            high = next_literal(&glob);
        }
        found |= low <= character && character <= high;
    }
    *matches = found != negated;
    return *glob ? glob + 1 : NULL;
}

/* Steps over one element of the glob and one character of the name. */
static bool match_one(const char **glob, const char **name)
{
    ucs4_t character = next_character(name);
    bool matches = true;
    const char *after = **glob == '[' ? match_set(*glob, character, &matches) : NULL;
    if (**glob == '?')
        after = *glob + 1;
    if (!after)
        return **glob && next_literal(glob) == character;
    *glob = after;
    return matches;
}

/* The name ends at a slash or NUL. */
static bool match_segment(const char *glob, const char *name)
{
    const char *after_star = NULL, *resume = NULL;
    while (*name && *name != '/') {
        if (*glob == '*') {
            after_star = ++glob;
            resume = name;
        } else if (!match_one(&glob, &name)) {
            if (!after_star)
                return false;
            next_character(&resume);
            glob = after_star;
            name = resume;
        }
    }
    return !glob[strspn(glob, "*")];
}

static bool spans_folders(const struct pattern_branch *branch, int index)
{
    return !strcmp(branch->segments[index], "**");
}

/* Bit i of the result says that the path leads up to segment i; bit `count`, that it matches. */
static uint64_t follow(const struct pattern_branch *branch, const char *path)
{
    uint64_t states = 1;
    for (const char *name = path; states && *name; name += *name == '/') {
        uint64_t next = 0;
        for (int i = 0; i < branch->count; i++) {
            if (!(states >> i & 1))
                continue;
            if (spans_folders(branch, i)) {
                states |= 2ULL << i;
                next |= 3ULL << i;
            } else if (match_segment(branch->segments[i], name)) {
                next |= 2ULL << i;
            }
        }
        states = next;
        name = strchrnul(name, '/');
    }
    return states;
}

bool pattern_matches(const struct pattern *pattern, const char *path, bool is_folder)
{
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; i < pattern->count; i++) {
        const struct pattern_branch *branch = &pattern->branches[i];
        if (!branch->count || (branch->folders_only && !is_folder))
            continue;
        if (branch->anchored ? follow(branch, path) >> branch->count & 1
                             : match_segment(branch->segments[0], slash ? slash + 1 : path))
            return true;
    }
    return false;
}

bool pattern_may_match_below(const struct pattern *pattern, const char *folder)
{
    for (size_t i = 0; i < pattern->count; i++) {
        const struct pattern_branch *branch = &pattern->branches[i];
        if (!branch->anchored || follow(branch, folder) & ((1ULL << branch->count) - 1))
            return true;
    }
    return false;
}

static int add_branch(struct pattern *pattern, const char *glob, struct error *err)
{
    if (pattern->count == BRANCHES_MAX)
        return fail(err, "invalid_pattern", "The glob's braces give more than %d patterns. Use fewer.",
                    BRANCHES_MAX);
    pattern->branches = must(reallocarray(pattern->branches, pattern->count + 1, sizeof *pattern->branches));
    struct pattern_branch *branch = &pattern->branches[pattern->count++];
    const char *slash = strchr(glob, '/');
    *branch = (struct pattern_branch){.text = xstrdup(glob),
                                      .anchored = slash && slash[1],
                                      .folders_only = slash && glob[strlen(glob) - 1] == '/'};
    for (char *rest = branch->text, *segment; (segment = strsep(&rest, "/"));) {
        if (!strcmp(segment, ".."))
            return fail(err, "invalid_pattern",
                        "A glob cannot have a '..' segment. Search from a higher path.");
        if (!*segment || !strcmp(segment, "."))
            continue;
        if (branch->count == SEGMENTS_MAX)
            return fail(err, "invalid_pattern", "A glob may have at most %d segments.", SEGMENTS_MAX);
        branch->segments[branch->count++] = segment;
    }
    return 0;
}

/* Steps over an escape, a set or a byte. */
static const char *skip_element(const char *glob)
{
    bool unused;
    const char *after = *glob == '[' ? match_set(glob, 0, &unused) : NULL;
    return after ? after : glob + 1 + (glob[0] == '\\' && glob[1]);
}

/* The comma or closing brace that ends the choice starting here, or the end of the text. */
static const char *choice_end(const char *glob)
{
    for (int depth = 0; *glob && (depth || (*glob != ',' && *glob != '}')); glob = skip_element(glob))
        depth += (*glob == '{') - (*glob == '}');
    return glob;
}

/* As in a shell, braces with no comma or no end are ordinary characters. */
static const char *group_end(const char *open)
{
    const char *end = choice_end(open + 1);
    if (*end != ',')
        return NULL;
    while (*end == ',')
        end = choice_end(end + 1);
    return *end ? end : NULL;
}

static int expand(struct pattern *pattern, const char *glob, struct error *err) // NOLINT(misc-no-recursion)
{
    const char *open = glob, *close = NULL;
    while (*open && !(*open == '{' && (close = group_end(open))))
        open = skip_element(open);
    if (!close)
        return add_branch(pattern, glob, err);
    for (const char *choice = open + 1, *end; choice <= close; choice = end + 1) {
        end = choice_end(choice);
        AUTO_FREE char *one =
            xprintf("%.*s%.*s%s", (int)(open - glob), glob, (int)(end - choice), choice, close + 1);
        if (expand(pattern, one, err))
            return -1;
    }
    return 0;
}

int pattern_add(struct pattern *pattern, const char *glob, struct error *err)
{
    if (!*glob || strlen(glob) > GLOB_SIZE_MAX)
        return fail(err, "invalid_pattern", "A glob needs 1 to %d bytes; * matches every name.",
                    GLOB_SIZE_MAX);
    return expand(pattern, glob, err);
}

void pattern_clear(struct pattern *pattern)
{
    for (size_t i = 0; i < pattern->count; i++)
        free(pattern->branches[i].text);
    free(pattern->branches);
    *pattern = (struct pattern){0};
}
