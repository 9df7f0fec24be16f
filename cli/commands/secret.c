/* `paddock secret`. A value is never an argument, since other users of a machine can read those. */
#include "cli/commands/verbs.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define VALUE_BYTES_MAX (32 * KIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define WHOSE "this end user's secret, not the tenant's"

static json_t *text_of(const char *bytes, size_t size, struct error *err)
{
    size_t skipped = strncmp(bytes, BYTE_ORDER_MARK, 3) ? 0 : 3;
    json_t *value = size > VALUE_BYTES_MAX ? NULL : json_stringn(bytes + skipped, size - skipped);
    if (!value)
        fail(err, "invalid_request", "the value must be one line of UTF-8 text, of at most 8,192 characters");
    return value;
}

static json_t *read_value(const char *path, struct error *err)
{
    bool is_input = !path || !strcmp(path, "-");
    if (is_input && isatty(STDIN_FILENO)) {
        const char *typed = getpass("Value (not shown): ");
        return text_of(typed ? typed : "", typed ? strlen(typed) : 0, err);
    }
    AUTO_CLOSE int fd = is_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    AUTO_FREE char *bytes = xcalloc(VALUE_BYTES_MAX + 2);
    ssize_t size = fd < 0 ? -1 : file_read_all(fd, bytes, VALUE_BYTES_MAX + 1);
    if (size >= 0)
        return text_of(bytes, (size_t)size, err);
    fail_errno(err, "read the value from %s", is_input ? "standard input" : "the file that --file names");
    return NULL;
}

static int put(struct resource_call *call, struct error *err)
{
    json_t *body = call->form.body;
    json_auto_t *path = json_take(body, "file");
    if (!json_get(body, "hosts"))
        return fail(err, "invalid_request", "say where the secret may be sent, with --host");
    if (json_object_set_new(body, "value", read_value(json_string_value(path), err)))
        return -1;
    json_auto_t *secret = client_call(&call->session.client, "PUT", call->path, json_incref(body), err);
    if (secret)
        resource_print(call, secret);
    return secret ? 0 : -1;
}

const struct resource_verb verbs_secret[] = {
    {"put", "Store or replace a secret; its value is read from standard input, or from --file", "PUT",
     "/v1/secrets/{}",
     FIELDS(FIELD_NAME,
            {"host", "hosts", "RULE",
             "where it may be sent, as name, *.suffix or name:port; required; repeatable", FIELD_LIST},
            {"file", "file", "PATH", "the file that holds the value"},
            {"header", "header", "NAME", "the header that carries it (default Authorization)"},
            {"format", "format", "TEXT", "that header's text (default 'Bearer {value}')"},
            {"basic-user", "basic_user", "NAME", "send it as this user's password, as Git wants"},
            {"env", "env", "NAME", "a variable that gets a harmless stand-in"},
            {"subject", "subject", "NAME", WHOSE}),
     .run = put},
    {"list", "List secrets, without their values", "GET", "/v1/secrets",
     FIELDS({"subject", "?subject", "NAME", "only this end user's, and the tenant's"}),
     "name subject header updated_at last_used_at hosts"},
    {"get", "Show a secret, without its value", "GET", "/v1/secrets/{}",
     FIELDS(FIELD_NAME, {"subject", "?subject", "NAME", WHOSE})},
    {"delete", "Remove a secret", "DELETE", "/v1/secrets/{}",
     FIELDS(FIELD_NAME, {"subject", "?subject", "NAME", WHOSE})},
    {0},
};
