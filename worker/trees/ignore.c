#include "worker/trees/ignore.h"

#include "worker/trees/content.h"

#include <string.h>

#define RULES_MAX (256 * KIB)

/* Takes `head`. */
static int ask(struct ignore *ignore, json_t *head, const char *data, size_t size, bool *ignored,
               struct error *err)
{
    AUTO_FRAME struct frame answer = {0};
    if (jail_ask(&ignore->jail, head, data, size, &answer, err))
        return -1;
    if (json_get(answer.head, "fault"))
        return fail(err, "internal", "match patterns in /%.300s: %s", ignore->folder,
                    json_str(answer.head, "fault"));
    *ignored = json_flag(answer.head, "ignored");
    return 0;
}

static int ask_about(struct ignore *ignore, const char *path, bool *ignored, struct error *err)
{
    return ask(ignore, json_pack("{s:s}", "op", "ignored"), path, strlen(path), ignored, err);
}

/* The current folder's rules, to be freed. As in Git, a .gitignore that is a link has none. */
static char *read_rules(const struct ignore *ignore, struct error *err)
{
    if (!ignore->workspace)
        return xstrdup(*ignore->folder ? "" : ignore->patterns);
    AUTO_FREE char *path = xprintf("%s.gitignore", ignore->folder);
    const struct manifest_entry *file = manifest_find(&ignore->workspace->manifest, path);
    if (!file || file->kind != ENTRY_REGULAR)
        return xstrdup("");
    if (file->size > RULES_MAX) {
        fail(err, "too_large", "%.300s is over %zu KiB, too large to follow.", path, RULES_MAX / KIB);
        return NULL;
    }
    AUTO_FREE char *rules = xcalloc(file->size + 1);
    return content_read(ignore->workspace->root, path, 0, rules, file->size, err) ? NULL : TAKE(rules);
}

static int send_rules(struct ignore *ignore, struct error *err)
{
    json_int_t depth = 0;
    for (const char *c = ignore->folder; *c; c++)
        depth += *c == '/';
    AUTO_FREE char *rules = read_rules(ignore, err);
    if (!rules)
        return -1;
    return ask(ignore, json_pack("{s:s,s:I}", "op", "rules", "depth", depth), rules, strlen(rules),
               &(bool){0}, err);
}

/* Moves to the path's folder, or to the first ignored one on the way there. */
static int enter(struct ignore *ignore, const char *path, struct error *err)
{
    char *folder = ignore->folder;
    size_t shared = 0;
    for (size_t i = 0; folder[i] && folder[i] == path[i]; i++)
        shared = folder[i] == '/' ? i + 1 : shared;
    if (folder[shared])
        ignore->folder_ignored = false;
    folder[shared] = '\0';
    for (const char *slash = strchr(path + shared, '/'); slash && !ignore->folder_ignored;
         slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof ignore->folder, "%.*s/", (int)(slash - path), path);
        if (ask_about(ignore, folder, &ignore->folder_ignored, err) ||
            (!ignore->folder_ignored && send_rules(ignore, err)))
            return -1;
    }
    return 0;
}

int ignore_check(struct ignore *ignore, const struct manifest_entry *entry, bool *ignored, struct error *err)
{
    if ((!ignore->jail.pid && send_rules(ignore, err)) || enter(ignore, entry->path, err))
        return -1;
    *ignored = ignore->folder_ignored;
    AUTO_FREE char *path = xprintf("%s%s", entry->path, entry->kind == ENTRY_DIRECTORY ? "/" : "");
    return *ignored ? 0 : ask_about(ignore, path, ignored, err);
}

void ignore_close(struct ignore *ignore)
{
    jail_close(&ignore->jail);
}
