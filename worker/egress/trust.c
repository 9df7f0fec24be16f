#include "worker/egress/trust.h"

#include "paddock/base/file.h"
#include "paddock/base/log.h"
#include "paddock/base/memory.h"
#include "worker/base/settings.h"
#include "worker/inspect/authority.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define CERTIFICATE_START "-----BEGIN CERTIFICATE-----"
#define AUTHORITY_PATH PATH("%s/authority.pem", settings.state_dir)

static char *authority, *public_roots;
static bool started_unsaved;

static int save(struct error *err)
{
    return file_save(AUTHORITY_PATH, authority, 0600, err) || file_sync(AUTHORITY_PATH, err) ? -1 : 0;
}

static void make(void)
{
    struct error err;
    authority = authority_make();
    started_unsaved = save(&err) != 0;
    if (started_unsaved)
        log_error("keep the proxy's authority: %s", err.detail);
}

int trust_catch_up(struct error *err)
{
    if (!started_unsaved)
        return 0;
    return access(AUTHORITY_PATH, F_OK) ? save(err) : file_sync(AUTHORITY_PATH, err);
}

int trust_open(struct error *err)
{
    const char *path = AUTHORITY_PATH;
    struct authority parsed;
    if (access(path, F_OK) && errno == ENOENT)
        make();
    else if (!(authority = file_load(path, err)))
        return -1;
    if (authority_parse(authority, &parsed, err) || strstr(trust_certificate(), "PRIVATE KEY"))
        return fail(err, "internal",
                    "%s is not a key followed by its certificate; remove it to have another made", path);
    authority_clear(&parsed);
    public_roots = file_load(X509_get_default_cert_file(), &(struct error){0});
    return 0;
}

void trust_close(void)
{
    free(TAKE(authority));
    free(TAKE(public_roots));
}

const char *trust_authority(void)
{
    return authority;
}

const char *trust_certificate(void)
{
    return must(strstr(authority, CERTIFICATE_START));
}

const char *trust_public_roots(void)
{
    return public_roots ? public_roots : "";
}
