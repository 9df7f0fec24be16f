/* The inline question of `paddock run`. Output goes on meanwhile, and someone else may decide first. */
#include "cli/terminal/ask.h"

#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <poll.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

static const struct {
    const char *letter, *word, *decision, *outcome;
} choices[] = {
    {"o", "once", "allow_once", "allowed once"}, /* only for a request */
    {"t", "temporary", "allow_temporary", "allowed for a while"},
    {"s", "sandbox", "allow_sandbox", "allowed for this sandbox"},
    {"d", "deny", "deny", "denied"},
};

static void end_prompt(struct ask *ask)
{
    if (ask->prompted)
        fprintf(stderr, "\n");
    ask->prompted = false;
}

static const char *outcome(const json_t *approval)
{
    if (json_flag(approval, "by_rule"))
        return json_is(approval, "decision", "deny") ? "denied by a change of rules"
                                                     : "allowed by a change of rules";
    for (size_t i = 0; i < COUNT(choices); i++)
        if (json_is(approval, "decision", choices[i].decision))
            return choices[i].outcome;
    return json_str(approval, "state");
}

char *ask_describe(const json_t *approval)
{
    const char *method = json_str(approval, "method");
    const json_t *secrets = json_get(approval, "secrets");
    char *text = xprintf("%s%s%s:%ld%s", method, *method ? " " : "", json_str(approval, "host"),
                         (long)json_int(approval, "port"), json_str(approval, "path"));
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        AUTO_FREE char *before = text;
        text = xprintf("%s %s the secret %s", before, i ? "and" : "with",
                       json_string_value(json_array_get(secrets, i)));
    }
    return text;
}

void ask_notice(struct ask *ask, json_t *approval)
{
    const char *id = json_str(approval, "id");
    AUTO_FREE char *wanted = ask_describe(approval);
    if (!ask->pending)
        ask->pending = json_array();
    if (json_is(approval, "state", "pending") && ask->inline_answers) {
        json_array_append(ask->pending, approval);
    } else if (json_is(approval, "state", "pending")) {
        output_line(
            stderr,
            "paddock: %s needs approval: paddock approvals decide %s %sallow_temporary|allow_sandbox|deny",
            wanted, id, json_get(approval, "method") ? "allow_once|" : "");
    } else {
        for (size_t i = json_array_size(ask->pending); i--;)
            if (json_is(json_array_get(ask->pending, i), "id", id))
                json_array_remove(ask->pending, i);
        end_prompt(ask);
        output_line(stderr, "paddock: %s: %s", wanted, outcome(approval));
    }
}

static void prompt(struct ask *ask, const json_t *approval)
{
    /* Discard what was typed before the question, so that it is not taken as the answer. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    AUTO_FREE char *wanted = ask_describe(approval);
    bool is_request = json_get(approval, "method");
    output_line(stderr, "paddock: the command wants to %s %s", is_request ? "send" : "reach", wanted);
    fprintf(stderr, "Allow %s[t]emporarily (%ld s), for this [s]andbox, or [d]eny? ",
            is_request ? "[o]nce, " : "", (long)json_int(approval, "temporary_seconds"));
    ask->prompted = true;
}

static void decide(struct ask *ask, const json_t *approval, const char *decision)
{
    struct error err;
    const char *path = PATH("/v1/approvals/%s/decision", ESCAPED(json_str(approval, "id")));
    json_auto_t *answer =
        client_call(ask->client, "POST", path, json_pack("{s:s}", "decision", decision), &err);
    if (!answer)
        output_line(stderr, "paddock: approval %s was not decided here: %s", json_str(approval, "id"),
                    err.detail);
    json_array_remove(ask->pending, 0);
}

void ask_poll(struct ask *ask)
{
    const json_t *approval = json_array_get(ask->pending, 0);
    if (!approval)
        return;
    if (!ask->prompted)
        prompt(ask, approval);
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) < 1)
        return;
    char line[256] = "";
    ask->prompted = false;
    if (read(STDIN_FILENO, line, sizeof line - 1) <= 0) {
        json_auto_t *unanswered = TAKE(ask->pending);
        ask->inline_answers = false;
        fprintf(stderr, "\n");
        for (size_t i = 0; i < json_array_size(unanswered); i++)
            ask_notice(ask, json_array_get(unanswered, i));
        return;
    }
    const char *answer = options_trim(line);
    for (size_t i = json_get(approval, "method") ? 0 : 1; i < COUNT(choices); i++)
        if (!strcasecmp(answer, choices[i].letter) || !strcasecmp(answer, choices[i].word))
            decide(ask, approval, choices[i].decision);
}

void ask_close(struct ask *ask)
{
    end_prompt(ask);
    json_decref(TAKE(ask->pending));
}
