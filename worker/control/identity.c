#include "worker/control/identity.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/base/secret.h"
#include "paddock/http/server.h"
#include "paddock/net/certificate.h"
#include "worker/base/settings.h"
#include "worker/inspect/authority.h"
#include "worker/uplink/servers.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define ANSWER_SECONDS 10
#define NAME_MAX_LENGTH 119

/* A new key is renamed to worker.key once the servers have accepted it. A worker with that file never enrols,
 * so one that was revoked stays revoked. */
#define KEY_PATH PATH("%s/worker.key", settings.state_dir)
#define NEW_KEY_PATH PATH("%s/worker.key.new", settings.state_dir)

static char *key, name[NAME_MAX_LENGTH + 1], certificate_path[PATH_MAX], digest[CERTIFICATE_DIGEST_SIZE];
static bool must_enrol;
static void (*on_tried)(const struct error *err);

static bool is_absent(const char *path)
{
    return access(path, F_OK) && errno == ENOENT;
}

static int choose_name(struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "";
    const char *wanted = settings.name && *settings.name  ? settings.name
                         : gethostname(host, sizeof host) ? ""
                                                          : host;
    for (size_t i = 0; wanted[i] && i < NAME_MAX_LENGTH; i++)
        name[i] = (char)tolower((unsigned char)wanted[i]);
    if (!isalnum((unsigned char)*name) ||
        strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-") < strlen(wanted))
        return fail(err, "invalid_request",
                    "give a --name of up to %d letters, digits, dots, dashes and underscores",
                    NAME_MAX_LENGTH);
    return 0;
}

int identity_check(struct error *err)
{
    if (settings.key || !is_absent(KEY_PATH))
        return 0;
    if (!settings.enrolment_token)
        return fail(err, "invalid_request",
                    "set PADDOCK_WORKER_KEY to this worker's key, or PADDOCK_ENROLMENT_TOKEN to a token");
    must_enrol = true;
    return choose_name(err);
}

static char *make_key(void)
{
    char made[SECRET_KEY_SIZE];
    secret_new_key(made);
    return xstrdup(made);
}

/* Reads the file, or makes it if it is missing. The caller frees the text. A new file is synced before it is
 * used, and a crash leaves either all of it or none. */
static char *load_or_make(const char *path, char *(*make)(void), struct error *err)
{
    if (!is_absent(path))
        return file_load(path, err);
    const char *draft = PATH("%s.draft", path);
    AUTO_FREE char *text = make();
    if (file_save(draft, text, 0600, err) || file_sync(draft, err) ||
        (rename(draft, path) && fail_errno(err, "write %s", path)) || file_sync(settings.state_dir, err))
        return NULL;
    return TAKE(text);
}

static int open_certificate(struct error *err)
{
    struct authority own;
    file_path(certificate_path, "%s/tls.pem", settings.state_dir);
    AUTO_FREE char *text = load_or_make(certificate_path, authority_make_for_serving, err);
    if (!text)
        return -1;
    if (authority_parse(text, &own, err))
        return fail(err, "internal",
                    "%s is not a key followed by its certificate; remove it to have another made",
                    certificate_path);
    certificate_digest(own.certificate, digest);
    authority_clear(&own);
    settings.tls_certificate = settings.tls_key = certificate_path;
    return 0;
}

int identity_open(struct error *err)
{
    if (!settings.key) {
        if (!(key = must_enrol ? load_or_make(NEW_KEY_PATH, make_key, err) : file_load(KEY_PATH, err)))
            return -1;
        settings.key = options_trim(key);
    }
    bool is_decided = settings.tls_certificate || settings.tls_key || settings.allow_plaintext;
    return is_decided || !http_server_needs_tls(settings.listen) ? 0 : open_certificate(err);
}

void identity_close(void)
{
    free(TAKE(key));
}

const char *identity_certificate_digest(void)
{
    return *digest ? digest : NULL;
}

bool identity_must_enrol(void)
{
    return must_enrol;
}

static int note_enrolled(const json_t *worker, struct error *err)
{
    if (!is_absent(NEW_KEY_PATH) && rename(NEW_KEY_PATH, KEY_PATH))
        return fail_errno(err, "write %s", KEY_PATH);
    if (file_sync(settings.state_dir, err))
        return -1;
    must_enrol = false;
    log_fields(
        "info",
        json_pack("{s:s,s:s}", "worker_id", json_str(worker, "id"), "worker", json_str(worker, "name")),
        "enrolled");
    return 0;
}

static void on_answer(void *arg, const struct http_reply *reply)
{
    struct error err = reply->error;
    on_tried(reply->body && !note_enrolled(reply->body, &err) ? NULL : &err);
}

void identity_enrol(void (*done)(const struct error *err))
{
    char hash[SECRET_HEX_SIZE];
    secret_hash(settings.key, hash);
    json_auto_t *head = json_pack("{s:s,s:s}", "name", name, "key_hash", hash);
    on_tried = done;
    servers_enrol(head, ANSWER_SECONDS, on_answer, NULL);
}
