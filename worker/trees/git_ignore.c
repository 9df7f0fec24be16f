/* libgit2 parses and matches the patterns, but one file at a time. Left to combine files itself, it drops a
 * `!name` that takes back another file's rule, and so would hide what Git shows. */
#include "worker/trees/git_ignore.h"

#include "paddock/base/json.h"
#include "paddock/manifest/manifest.h"

#include <git2.h>
#include <git2/sys/repository.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* libgit2 answers yes or no, and a file may also say nothing about a path. So its rules are loaded twice:
 * after a rule that ignores everything, and after one that ignores nothing. */
static struct {
    git_repository *after_all, *after_none;
} files[MANIFEST_SNAPSHOT_DEPTH_MAX + 1];

/* A repository that exists only in memory. */
static int load(git_repository **repository, const char *first, const char *rules)
{
    AUTO_FREE char *text = xprintf("%s\n%s\n", first, rules);
    git_config *config = NULL;
    int failed = git_repository_new(repository) || git_config_new(&config) ||
                 git_repository_set_config(*repository, config) || git_ignore_add_rule(*repository, text);
    git_config_free(config);
    return failed;
}

static char *text_of(const struct frame *request)
{
    return must(strndup(request->size ? (const char *)request->data : "", request->size));
}

int git_ignore_answer_rules(const struct frame *request, json_t *head, struct evbuffer *data)
{
    size_t depth = json_int(request->head, "depth"), mark = strlen(BYTE_ORDER_MARK);
    AUTO_FREE char *text = text_of(request);
    const char *rules = strncmp(text, BYTE_ORDER_MARK, mark) ? text : text + mark;
    if (depth >= COUNT(files))
        return -1;
    git_repository_free(TAKE(files[depth].after_all));
    git_repository_free(TAKE(files[depth].after_none));
    return *rules &&
           (load(&files[depth].after_all, "*", rules) || load(&files[depth].after_none, "!*", rules));
}

/* The deepest file that says anything decides. */
int git_ignore_answer_path(const struct frame *request, json_t *head, struct evbuffer *data)
{
    AUTO_FREE char *path = text_of(request);
    bool ignored = false;
    const char *rest = path;
    for (size_t depth = 0; *rest && depth < COUNT(files); depth++) {
        int not_taken_back = 1, named = 0;
        if (files[depth].after_all &&
            (git_ignore_path_is_ignored(&not_taken_back, files[depth].after_all, rest) ||
             git_ignore_path_is_ignored(&named, files[depth].after_none, rest)))
            return -1;
        ignored = not_taken_back && (named || ignored);
        rest = strchrnul(rest, '/');
        rest += *rest == '/';
    }
    return json_object_set_new(head, "ignored", json_boolean(ignored));
}
