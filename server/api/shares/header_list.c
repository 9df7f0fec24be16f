#include "server/api/shares/header_list.h"

#include "paddock/base/memory.h"
#include "paddock/base/secret.h"

#include <string.h>

#define BLANKS " \t"

/* What follows the item's name, or NULL if it has another. */
static const char *after_name(const char *item, char separator, const char *name)
{
    item += strspn(item, BLANKS);
    if (strncasecmp(item, name, strlen(name)) != 0)
        return NULL;
    item += strlen(name);
    return !*item || *item == separator || strchr("=" BLANKS, *item) ? item : NULL;
}

char *header_list_without(const char *list, char separator, const char *const *names)
{
    char *copy = xcalloc(strlen(list) + 1), *to = copy;
    bool is_first = true;
    for (const char *item = list, *end;; item = end + 1) {
        const char *const *name = names;
        end = strchrnul(item, separator);
        while (*name && !after_name(item, separator, *name))
            name++;
        if (!*name) {
            if (is_first)
                item += strspn(item, BLANKS);
            else
                *to++ = separator;
            to = mempcpy(to, item, end - item);
            is_first = false;
        }
        if (!*end)
            return copy;
    }
}

bool header_list_has(const char *list, char separator, const char *name, const char *value)
{
    for (const char *item = list, *end; item; item = *end ? end + 1 : NULL) {
        char given[SECRET_HEX_SIZE] = {0};
        const char *rest = after_name(item, separator, name);
        end = strchrnul(item, separator);
        if (!rest || *rest++ != '=' || end - rest >= SECRET_HEX_SIZE)
            continue;
        memcpy(given, rest, end - rest);
        if (secret_equal(given, value))
            return true;
    }
    return false;
}

char *header_list_target_without(const char *target, const char *name)
{
    const char *mark = strchr(target, '?');
    if (!mark || !strcasestr(mark, name))
        return xstrdup(target);
    AUTO_FREE char *query = header_list_without(mark + 1, '&', (const char *const[]){name, NULL});
    return xprintf("%.*s%s%s", (int)(mark - target), target, *query ? "?" : "", query);
}
