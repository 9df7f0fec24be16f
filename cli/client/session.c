/* Finds the server, the key, the scope and its owner. */
#include "cli/client/session.h"

#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/net/plaintext.h"

#include <ctype.h>
#include <string.h>

#define DEV_SETTINGS "/var/lib/paddock-dev/env"
#define DEFAULT_THREAD "default"

struct settings {
    const char *url, *key, *operator_key;
};

static const char *variable(const char *name)
{
    char *value = getenv(name);
    const char *trimmed = value ? options_trim(value) : "";
    return *trimmed ? trimmed : NULL;
}

/* A key from the environment wins. A key from the file is sent only to the server that the file names. */
static int read_dev_settings(struct session *session, struct settings *settings, struct error *err)
{
    if (!(session->settings = file_load(DEV_SETTINGS, err)))
        return fail(err, "invalid_request",
                    "set PADDOCK_URL and PADDOCK_KEY, or start a development stack with `paddock dev` (%s)",
                    err->detail);
    bool has_key = settings->key || settings->operator_key;
    for (char *rest = session->settings, *value; (value = strsep(&rest, "\n"));) {
        const char *name = strsep(&value, "=");
        if (value && !strcmp(name, "PADDOCK_URL"))
            settings->url = options_trim(value);
        else if (value && !has_key && !strcmp(name, "PADDOCK_KEY"))
            settings->key = options_trim(value);
        else if (value && !has_key && !strcmp(name, "PADDOCK_OPERATOR_KEY"))
            settings->operator_key = options_trim(value);
    }
    return 0;
}

int session_open(struct session *session, enum session_key key, struct error *err)
{
    struct settings settings = {variable("PADDOCK_URL"), variable("PADDOCK_KEY"),
                                variable("PADDOCK_OPERATOR_KEY")};
    if (!settings.url && read_dev_settings(session, &settings, err))
        return -1;
    if (!settings.url ||
        (strncasecmp(settings.url, "http://", 7) != 0 && strncasecmp(settings.url, "https://", 8) != 0))
        return fail(err, "invalid_request", "PADDOCK_URL must start with https:// or http://");
    if (!plaintext_permits_url(settings.url))
        return fail(err, "invalid_request",
                    "PADDOCK_URL is not on loopback, and would get the key unencrypted; use https://, or set "
                    "PADDOCK_ALLOW_PLAINTEXT=1");
    session->client.url = settings.url;
    session->client.ca_file = variable("PADDOCK_CA_FILE");
    session->client.key =
        key != SESSION_TENANT && settings.operator_key ? settings.operator_key : settings.key;
    if (!session->client.key)
        return fail(err, "unauthenticated", "this command needs a key; set %s",
                    key == SESSION_OPERATOR ? "PADDOCK_OPERATOR_KEY" : "PADDOCK_KEY");
    return 0;
}

void session_close(struct session *session)
{
    client_close(&session->client);
    json_decref(session->scope);
    free(session->settings);
    free(session->owner_thread);
}

json_t *session_text(const char *text, struct error *err)
{
    json_t *value = json_string(text);
    if (!value)
        fail(err, "invalid_request", "an argument is not UTF-8; the API takes only text there");
    return value;
}

void session_name_scope(struct session *session, const char *word)
{
    AUTO_FREE char *lower = xstrdup(word);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (id_valid(lower) || !strcmp(lower, "shared"))
        session->scope_id = word;
    else
        session->thread = word;
}

static json_t *get_scope(struct session *session, const char *id, struct error *err)
{
    return client_call(&session->client, "GET", PATH("/v1/scopes/%s", ESCAPED(id)), NULL, err);
}

static json_t *create_scope(struct session *session, json_t *settings, struct error *err)
{
    json_auto_t *body = settings ? json_copy(settings) : json_object();
    if (json_object_set_new(body, "thread_id", session_text(session->thread, err)) ||
        (session->subject && json_object_set_new(body, "subject", session_text(session->subject, err))))
        return NULL;
    return client_call(&session->client, "POST", "/v1/scopes", TAKE(body), err);
}

static json_t *find_scope(struct session *session, enum session_entry entry, const char *subject,
                          struct error *err)
{
    const char *path = PATH("/v1/scopes?thread_id=%s%s%s", ESCAPED(session->thread),
                            subject ? "&subject=" : "", ESCAPED(subject ? subject : ""));
    json_auto_t *scopes = client_list(&session->client, path, 0, err);
    if (!scopes)
        return NULL;
    if (entry == SESSION_FIND) {
        json_auto_t *tenant = client_call(&session->client, "GET", "/v1/tenant", NULL, err);
        if (json_is(tenant, "isolation", "legacy"))
            return get_scope(session, "shared", err);
    }
    size_t i;
    json_t *scope;
    json_array_foreach (scopes, i, scope)
        if ((subject || !json_get(scope, "subject")) && !json_is(scope, "state", "deleting"))
            return json_incref(scope);
    fail(err, "not_found", "the thread \"%s\" has no scope; %s", session->thread,
         i && !subject ? "to use an end user's, add --subject" : "see `paddock scope list`");
    return NULL;
}

static int become_owner(struct session *session, struct error *err)
{
    struct client *client = &session->client;
    if (!session->owner) {
        client->owner = json_text(session->scope, "primary_owner_id");
        client->thread = json_text(session->scope, "primary_thread_id");
        return 0;
    }
    json_auto_t *owners =
        client_list(client, PATH("/v1/scopes/%s/owners", json_str(session->scope, "id")), 0, err);
    size_t i;
    const json_t *owner;
    json_array_foreach (owners, i, owner) {
        if (!strcasecmp(json_str(owner, "id"), session->owner)) {
            client->owner = session->owner;
            client->thread = session->owner_thread = xstrdup(json_str(owner, "thread_id"));
            return 0;
        }
    }
    return owners ? fail(err, "stale_owner", "this scope has no live owner %s; see `paddock owner list`",
                         session->owner)
                  : -1;
}

/* An unset variable in a script gives an empty word, which the server would take for no filter at all. */
static bool is_empty(const char *word)
{
    return word && !word[strspn(word, " \t\r\n")];
}

int session_enter(struct session *session, enum session_entry entry, json_t *settings, struct error *err)
{
    if (session->thread && session->scope_id)
        return fail(err, "invalid_request", "give a thread or a scope, not both");
    if (is_empty(session->thread) || is_empty(session->scope_id) || is_empty(session->subject))
        return fail(err, "invalid_request", "the name of the scope or of its subject is empty");
    json_auto_t *caller = client_call(&session->client, "GET", "/v1/whoami", NULL, err);
    if (!caller)
        return -1;
    const char *id = session->scope_id || session->thread ? session->scope_id : json_text(caller, "scope_id");
    if (!id && !session->thread && entry == SESSION_NAMED)
        return fail(err, "invalid_request", "name a scope: give its id, or --thread NAME");
    if (id && json_object_size(settings))
        return fail(err, "invalid_request",
                    "that scope has its settings already; change them with `paddock scope update`");
    if (!id && !session->thread)
        session->thread = DEFAULT_THREAD;
    if (id)
        session->scope = get_scope(session, id, err);
    else if (entry == SESSION_CREATE && !json_get(caller, "scope_id"))
        session->scope = create_scope(session, settings, err);
    else
        session->scope = find_scope(session, entry,
                                    session->subject ? session->subject : json_text(caller, "subject"), err);
    if (!session->scope)
        return -1;
    /* A key that has an owner always acts as that one. */
    return json_get(caller, "owner_id") && !session->owner ? 0 : become_owner(session, err);
}
