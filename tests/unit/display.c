/* How a command is stored and shown. */
/* Links: server/api/commands/display.c */
#include "server/api/commands/display.h"

#include "paddock/base/memory.h"
#include "tests/unit/tap.h"

static const char *const cases[][2] = {
    {"git clone https://me:secret@host/x", "git clone https://me:***@host/x"},
    {"curl 'https://me:p@ss:w@host/a@b' http://b:c@d", "curl 'https://me:***@host/a@b' http://b:***@d"},
    {"curl HTTPS://token@host", "curl HTTPS://***@host"},
    {"psql postgres://:secret@db:5432/x", "psql postgres://:***@db:5432/x"},
    {"git clone ssh://git@host:22/x", "git clone ssh://git@host:22/x"},
    {"curl http://host:8080/a@b c@d", "curl http://host:8080/a@b c@d"},
    {"://", "://"},
};

int main(void)
{
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *command = json_string(cases[i][0]);
        json_auto_t *shown = display_command(command, NULL);
        is_str(json_string_value(shown), cases[i][1], "%s", cases[i][0]);
    }
    json_auto_t *argv = json_pack("[s,s,s,s]", "echo", "it's", "", "ftp://a:b@c");
    json_auto_t *shown = display_command(NULL, argv);
    is_str(json_string_value(shown), "echo 'it'\\''s' '' ftp://a:***@c", "argv is quoted as for a shell");
    return tap_done();
}
