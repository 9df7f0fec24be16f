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

static char *authority, *public_roots;

/* A worker must start on a full file system. Its authority then lasts only as long as it does. */
static char *make(const char *path)
{
    struct error err;
    char *text = authority_make();
    if (file_save(path, text, 0600, &err) || file_sync(path, &err))
        log_error("keep the proxy's authority: %s", err.detail);
    return text;
}

int trust_open(struct error *err)
{
    const char *path = PATH("%s/authority.pem", settings.state_dir);
    struct authority parsed;
    authority = access(path, F_OK) && errno == ENOENT ? make(path) : file_load(path, err);
    if (!authority)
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
