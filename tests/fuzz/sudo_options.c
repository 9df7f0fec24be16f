/* sudo's command line, as words ended by NULs: whatever is accepted has something to do, and its words and
 * assignments are the caller's own. */
/* Links: worker/guest/sudo_options.c */
#include "worker/guest/sudo_options.h"

#include "paddock/base/memory.h"

#include <argz.h>
#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct sudo_options options;
    AUTO_FREE char *words = memcpy(xcalloc(size + 1), data, size);
    size_t count = argz_count(words, size + 1);
    char **argv = (char **)xcalloc((count + 2) * sizeof *argv);
    argv[0] = (char[]){"sudo"};
    argz_extract(words, size + 1, argv + 1);
    if (!sudo_options_parse((int)count + 1, argv, &options, &err)) {
        if (options.command <= argv || options.command > argv + count + 1 ||
            (options.action == SUDO_RUN && !*options.command && !options.login && !options.shell))
            abort();
        for (char **assignment = options.assignments; *assignment; assignment++)
            if (!strchr(*assignment + 1, '='))
                abort();
        free(sudo_options_quote(options.command));
    }
    free((void *)options.assignments);
    free((void *)argv);
    return 0;
}
