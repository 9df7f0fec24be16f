/* `paddock run`, `code` and `shell`: start a command, and attach to it. */
#include "cli/commands/attach.h"
#include "cli/commands/commands.h"
#include "cli/commands/verbs.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <sys/stat.h>
#include <unistd.h>

#define EXIT_NOT_RUN 125
#define SHELL_OUTPUT_MAX (1024 * MIB)
#define CODE_READ_MAX (2 * MIB)
#define BEST_SHELL "command -v bash >/dev/null 2>&1 && exec bash -l; exec sh -l"

static const struct field command_fields[] = {
    {"image", "scope.image", "NAME", "the image of a new scope"},
    {"template", "scope.template", "NAME", "the template that a new scope starts from"},
    {"profile", "scope.profile", "NAME", "the profile of a new scope: standard or strict"},
    {"env", "env", "NAME[=VALUE]", "a variable for this command; without a value, yours is sent; repeatable",
     FIELD_VARIABLES},
    {"cwd", "cwd", "PATH", "the working directory (default /workspace)"},
    {"user", "user", "NAME", "run as this user, such as root"},
    {"timeout", "timeout_seconds", "SECONDS", "kill it after this long; 0 means the tenant's ceiling",
     FIELD_JSON},
    {"max-output", "max_output_bytes", "BYTES", "past this, the middle of the output is dropped", FIELD_JSON},
    {0},
};

static const struct field run_fields[] = {
    {"shell", "shell", "NAME",
     "what runs shell text: sh (default), bash, or auto for bash if the image has it"},
    {"login", "login", NULL, "use a login shell", FIELD_FLAG},
    {"background", "background", NULL, "print the command's id, and do not wait", FIELD_FLAG},
    {0},
};

static const struct field cell_fields[] = {
    {"language", "language", "NAME", "python (default), javascript, bash, or another kernel of the image"},
    {"context", "context", "NAME", "a separate kernel; by default each language has one"},
    {"background", "background", NULL, "print the cell's id, and do not wait", FIELD_FLAG},
    {0},
};

static int set_command(json_t *body, int count, char **words, struct error *err)
{
    if (count == 1)
        return json_object_set_new(body, "command", session_text(words[0], err));
    json_auto_t *argv = json_array();
    for (int i = 0; i < count; i++)
        if (json_array_append_new(argv, session_text(words[i], err)))
            return -1;
    return json_object_set(body, "argv", argv);
}

static int start(struct session *session, json_t *body, struct attach_mode mode, struct error *err)
{
    json_auto_t *settings = json_take(body, "scope");
    bool background = json_flag(body, "background");
    if (session_open(session, SESSION_TENANT, err) || session_enter(session, SESSION_CREATE, settings, err))
        return -1;
    json_object_set_new(body, "background", json_true());
    bool is_cell = json_get(body, "code");
    if (!is_cell)
        json_object_set_new(body, "open_stdin", json_boolean(mode.input && !background));
    interrupt_catch();
    const char *path =
        PATH("/v1/scopes/%s/%s", json_str(session->scope, "id"), is_cell ? "code" : "commands");
    json_auto_t *command = client_call(&session->client, "POST", path, json_incref(body), err);
    if (!command)
        return -1;
    if (!background)
        return attach_command(&session->client, json_str(command, "id"), mode, err);
    if (session->json)
        output_json(command, false);
    else
        output_line(stdout, "%s", json_str(command, "id"));
    return 0;
}

/* Our own failures get a code that commands seldom use. */
static int exit_code(int result, const struct error *err)
{
    if (result < 0)
        output_error(err);
    return result < 0 ? EXIT_NOT_RUN : result;
}

static bool input_is_piped(void)
{
    struct stat input, null;
    return !isatty(STDIN_FILENO) && !fstat(STDIN_FILENO, &input) &&
           !(S_ISCHR(input.st_mode) && !stat("/dev/null", &null) && input.st_rdev == null.st_rdev);
}

int run_main(int argc, char **argv, struct error *err)
{
    AUTO_SESSION struct session session = {0};
    AUTO_FORM struct field_form form = {0};
    bool no_input = false;
    field_add_options(&form, (struct option_spec[]){SESSION_SCOPE_OPTIONS(&session), {0}});
    field_add(&form, command_fields);
    field_add(&form, run_fields);
    field_add_options(
        &form,
        (struct option_spec[]){{.name = "no-stdin", .help = "do not forward piped input", .flag = &no_input},
                               {.name = "json",
                                .help = "print the command's record in place of its output",
                                .flag = &session.json},
                               {0}});
    int count = options_parse(
        "usage: paddock run [OPTIONS] -- COMMAND...\n\n"
        "Run a command in a thread's sandbox (by default the thread `default`), and exit with its code.\n"
        "One argument is shell text; several are a program and its arguments. Ctrl-C cancels it.",
        form.options, argc, argv, err);
    if (count < 0)
        return exit_code(
            fail(err, "invalid_request", "%s. The command's own options go after --", err->detail), err);
    if (!count)
        return exit_code(fail(err, "invalid_request", "give a command, as in: paddock run -- echo hello"),
                         err);
    if (field_fill(&form, NULL, err) || set_command(form.body, count, argv, err))
        return exit_code(-1, err);
    struct attach_mode mode = {.input = !no_input && input_is_piped(), .owned = true, .record = session.json};
    return exit_code(start(&session, form.body, mode, err), err);
}

static int set_code(json_t *body, int count, char **words, struct error *err)
{
    if (count > 1 || (!count && !input_is_piped()))
        return fail(err, "invalid_request",
                    "give the code as one argument or on standard input, as in: paddock code '1 + 1'");
    if (count)
        return json_object_set_new(body, "code", session_text(words[0], err));
    /* The server says what is too long. */
    AUTO_FREE char *code = xcalloc(CODE_READ_MAX + 1);
    if (file_read_all(STDIN_FILENO, code, CODE_READ_MAX) < 0)
        return fail_errno(err, "read the code");
    return json_object_set_new(body, "code", session_text(code, err));
}

int run_code_main(int argc, char **argv, struct error *err)
{
    AUTO_SESSION struct session session = {0};
    AUTO_FORM struct field_form form = {0};
    struct attach_mode mode = {.owned = true};
    field_add_options(&form, (struct option_spec[]){SESSION_SCOPE_OPTIONS(&session), {0}});
    field_add(&form, command_fields);
    field_add(&form, cell_fields);
    field_add_options(
        &form,
        (struct option_spec[]){
            {.name = "save",
             .argument = "FOLDER",
             .help = "save pictures and pages there, as result-1.png and so on",
             .text = &mode.results_folder},
            {.name = "json", .help = "print the cell's record in place of its output", .flag = &session.json},
            {0}});
    int count = options_parse(
        "usage: paddock code [OPTIONS] [CODE]\n\n"
        "Run CODE, or standard input, in a kernel that keeps its variables, and print its results.\n"
        "Ctrl-C and --timeout interrupt it, and keep the variables.",
        form.options, argc, argv, err);
    if (count < 0 || field_fill(&form, NULL, err) || set_code(form.body, count, argv, err))
        return exit_code(-1, err);
    mode.record = session.json;
    return exit_code(start(&session, form.body, mode, err), err);
}

static void set_terminal(json_t *body)
{
    const char *term = getenv("TERM");
    json_t *kind = json_string(term && *term ? term : "xterm");
    json_auto_t *given = json_copy(body);
    json_object_update_new(body, json_pack("{s:o,s:i,s:I,s:{s:o*}}", "pty", attach_terminal_size(),
                                           "timeout_seconds", 0, "max_output_bytes",
                                           (json_int_t)SHELL_OUTPUT_MAX, "env", "TERM", kind));
    json_object_update_recursive(body, given);
}

int run_shell_main(int argc, char **argv, struct error *err)
{
    AUTO_SESSION struct session session = {0};
    AUTO_FORM struct field_form form = {0};
    field_add_options(&form, (struct option_spec[]){SESSION_SCOPE_OPTIONS(&session), {0}});
    field_add(&form, command_fields);
    int count = options_parse("usage: paddock shell [OPTIONS] [-- COMMAND...]\n\n"
                              "Open a terminal in a thread's sandbox (by default the thread `default`).\n"
                              "It runs bash, else sh, unless you give a command.",
                              form.options, argc, argv, err);
    if (count < 0 || field_fill(&form, NULL, err) ||
        set_command(form.body, count ? count : 1, count ? argv : (char *[]){BEST_SHELL}, err))
        return exit_code(-1, err);
    if (!isatty(STDIN_FILENO))
        return exit_code(fail(err, "invalid_request",
                              "`paddock shell` needs a terminal; with piped input, use `paddock run -- sh`"),
                         err);
    set_terminal(form.body);
    return exit_code(
        start(&session, form.body, (struct attach_mode){.input = true, .terminal = true, .owned = true}, err),
        err);
}

int run_attach(struct resource_call *call, struct error *err)
{
    return attach_command(&call->session.client, call->form.path_word,
                          (struct attach_mode){.record = call->session.json}, err);
}
