#include "worker/guest/sudo_options.h"

#include "paddock/base/memory.h"

#include <ctype.h>
#include <getopt.h>
#include <string.h>

#define PRESERVE_ENV 256

static const char letters[] = "+:ABbD:EeHg:hiKklNnPp:Ssu:Vv";
static const struct option names[] = {
    {"askpass", no_argument, NULL, 'A'},
    {"background", no_argument, NULL, 'b'},
    {"bell", no_argument, NULL, 'B'},
    {"chdir", required_argument, NULL, 'D'},
    {"edit", no_argument, NULL, 'e'},
    {"group", required_argument, NULL, 'g'},
    {"help", no_argument, NULL, 'h'},
    {"list", no_argument, NULL, 'l'},
    {"login", no_argument, NULL, 'i'},
    {"no-update", no_argument, NULL, 'N'},
    {"non-interactive", no_argument, NULL, 'n'},
    {"preserve-env", optional_argument, NULL, PRESERVE_ENV},
    {"preserve-groups", no_argument, NULL, 'P'},
    {"prompt", required_argument, NULL, 'p'},
    {"remove-timestamp", no_argument, NULL, 'K'},
    {"reset-timestamp", no_argument, NULL, 'k'},
    {"set-home", no_argument, NULL, 'H'},
    {"shell", no_argument, NULL, 's'},
    {"stdin", no_argument, NULL, 'S'},
    {"user", required_argument, NULL, 'u'},
    {"validate", no_argument, NULL, 'v'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

struct parser {
    struct sudo_options *options;
    bool preserve, set_home, forget;
};

static bool lists_home(const char *list)
{
    for (size_t length; *list; list += length + !!list[length])
        if ((length = strcspn(list, ",")) == 4 && !strncmp(list, "HOME", 4))
            return true;
    return false;
}

static int take(struct parser *parser, int letter, const char *word, struct error *err)
{
    struct sudo_options *options = parser->options;
    switch (letter) {
    case 'u':
        options->user = optarg;
        break;
    case 'g':
        options->group = optarg;
        break;
    case 'D':
        options->folder = optarg;
        break;
    case 'i':
        options->login = true;
        break;
    case 's':
        options->shell = true;
        break;
    case 'b':
        options->background = true;
        break;
    case 'E':
    case PRESERVE_ENV:
        parser->preserve |= letter == 'E' || !optarg || lists_home(optarg);
        break;
    case 'H':
        parser->set_home = true;
        break;
    case 'k':
    case 'K':
        parser->forget = true;
        break;
    case 'v':
        options->action = SUDO_VALIDATE;
        break;
    case 'l':
        options->action = SUDO_LIST;
        break;
    case 'h':
        options->action = SUDO_HELP;
        break;
    case 'V':
        options->action = SUDO_VERSION;
        break;
    case 'e':
    case 'P':
    case '?':
        return fail(err, "invalid_request", "this sudo does not know %.100s", word);
    case ':':
        return fail(err, "invalid_request", "%.100s needs a value", word);
    default: /* the rest are about passwords, and none is asked for */
        break;
    }
    return 0;
}

static bool is_assignment(const char *word)
{
    size_t name = strcspn(word, "=/");
    return name && word[name] == '=';
}

int sudo_options_parse(int argc, char **argv, struct sudo_options *options, struct error *err)
{
    struct parser parser = {.options = options};
    *options = (struct sudo_options){.assignments = (char **)xcalloc((argc + 1) * sizeof *argv)};
    char **assignment = options->assignments;
    /* Options and assignments may come in any order. */
    for (optind = 0;;) {
        const char *word = argv[optind ? optind : 1];
        int letter = getopt_long(argc, argv, letters, names, NULL);
        if (letter != -1 && take(&parser, letter, word, err))
            return -1;
        if (letter != -1)
            continue;
        bool ended = word && !strcmp(word, "--");
        int first = optind;
        while (optind < argc && is_assignment(argv[optind]))
            *assignment++ = argv[optind++];
        if (ended || optind == first)
            break;
    }
    options->command = argv + optind;
    options->keep_home = parser.preserve && !parser.set_home && !options->login;
    if (options->action != SUDO_RUN || *options->command || options->login || options->shell)
        return 0;
    options->action = SUDO_NOTHING;
    return parser.forget ? 0 : fail(err, "invalid_request", "give a command");
}

char *sudo_options_quote(char *const *words)
{
    size_t room = 1;
    for (char *const *word = words; *word; word++)
        room += 3 * strlen(*word) + 3;
    char *text = xcalloc(room), *end = text;
    for (char *const *word = words; *word; word++) {
        if (word != words)
            *end++ = ' ';
        if (!**word)
            end = stpcpy(end, "''");
        for (const char *at = *word; *at; at++) {
            if (*at == '\n') { /* after a backslash it would vanish */
                end = stpcpy(end, "'\n'");
                continue;
            }
            if (isascii(*at) && !isalnum((unsigned char)*at) && !strchr("_-$", *at))
                *end++ = '\\';
            *end++ = *at;
        }
    }
    return text;
}
