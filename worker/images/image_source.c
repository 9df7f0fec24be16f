#include "worker/images/image_source.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/base/process.h"
#include "worker/base/settings.h"

#include <arpa/inet.h>
#include <string.h>
#include <unistd.h>

/* skopeo's own default depends on the session that logged in, which a service is not part of, and is lost at
 * a reboot. */
#define LOGINS PATH("%s/registry-auth.json", settings.state_dir)
#define LOGINS_VARIABLE "REGISTRY_AUTH_FILE"
#define TAG_ANNOTATION "org.opencontainers.image.ref.name"

/* Otherwise its first part is an account at Docker Hub. */
static bool names_registry(const char *repository)
{
    size_t first = strcspn(repository, "/");
    return repository[first] &&
           (strcspn(repository, ".:") < first || !strncasecmp(repository, "localhost/", first + 1));
}

static bool is_loopback(const char *repository)
{
    struct in_addr address;
    const char *host = PATH("%.*s", (int)strcspn(repository, ":/"), repository);
    if (!names_registry(repository))
        return false;
    return !strcasecmp(host, "localhost") ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

int image_source_open(const char *text, struct image_source *source, struct error *err)
{
    *source = (struct image_source){.layout = !strncasecmp(text, "oci:", 4)};
    if (!process_exists("skopeo") || !process_exists("umoci"))
        return fail(err, "internal", "the worker needs skopeo and umoci; install those packages");
    if (!access(LOGINS, F_OK))
        setenv(LOGINS_VARIABLE, LOGINS, false);
    if (source->layout || !strncasecmp(text, "docker://", 9))
        text += source->layout ? 4 : 9;
    const char *at = strrchr(text, '@');
    bool pinned = at && !strncmp(at, "@sha256:", 8);
    file_path(source->name, "%.*s", (int)(pinned ? (size_t)(at - text) : strlen(text)), text);
    if (source->layout && source->name[0] != '/')
        return fail(err, "invalid_request",
                    "the path after oci: is relative; give its whole path on the worker");
    if (!source->layout && strstr(source->name, "://"))
        return fail(err, "invalid_request", "the source is a URL; write it as REGISTRY/NAME:TAG");
    char *tag = strrchr(source->name, ':');
    if (tag && !strchr(tag, '/') && !(source->layout && !access(source->name, F_OK))) {
        snprintf(source->tag, sizeof source->tag, "%s", tag + 1);
        *tag = '\0';
    }
    source->loopback = !source->layout && is_loopback(source->name);
    if (source->layout && access(PATH("%s/blobs", source->name), F_OK))
        return fail(err, "invalid_request",
                    "the worker has no OCI layout at %s; copy it there, or use a registry", source->name);
    return 0;
}

int image_source_explain(const struct image_source *source, struct error *err)
{
    const char *logins = getenv(LOGINS_VARIABLE) ? getenv(LOGINS_VARIABLE) : LOGINS;
    const char *refused =
        PATH("access is refused; check the name, and on each worker run `sudo skopeo login --authfile %s %s`",
             logins,
             names_registry(source->name) ? PATH("%.*s", (int)strcspn(source->name, "/"), source->name)
                                          : "docker.io");
    const struct {
        const char *sign, *meaning;
    } causes[] = {
        {"no space left", "the worker's disk is full; free some space"},
        {"digest did not match", "a part of the image is corrupt; push or copy it again"},
        {"does not match", "a part of the image is corrupt; push or copy it again"},
        {"manifest unknown", "the registry has no image with that tag or digest; check it, and the name"},
        {"unauthorized", refused},
        {"denied", refused},
        {"x509", "the registry's certificate is not trusted; put its authority in /etc/containers/certs.d"},
        {"HTTP response to HTTPS", "the registry speaks plain HTTP, which only loopback may; give it TLS"},
        {"dial tcp", "the worker cannot reach the registry; check its address"},
        {"", "the image could not be fetched; check its source"},
    };
    size_t i = 0;
    while (*causes[i].sign && !strcasestr(err->detail, causes[i].sign))
        i++;
    const char *message = strstr(err->detail, "msg=");
    return fail(err, "invalid_request", "%s: %s (%s)", source->name, causes[i].meaning,
                message ? message + 4 : err->detail);
}

/* With no tag, a layout's only image is meant. */
static char *resolve_in_layout(const struct image_source *source, const char *tag, struct error *err)
{
    json_auto_t *index = file_load_json(PATH("%s/index.json", source->name), err);
    const json_t *entry, *entries = json_get(index, "manifests");
    size_t i;
    json_array_foreach (entries, i, entry)
        if (json_is(json_get(entry, "annotations"), TAG_ANNOTATION, tag) ||
            (!*source->tag && json_array_size(entries) == 1))
            return xstrdup(json_str(entry, "digest"));
    fail(err, "invalid_request", "%s has no image with the tag \"%s\"; see its index.json", source->name,
         tag);
    return NULL;
}

static char *resolve_in_registry(const struct image_source *source, const char *tag, struct error *err)
{
    char *digest = NULL;
    /* The digest is of the exact bytes, so they must be kept apart from skopeo's warnings. */
    const char *const *inspect = ARGV("sh", "-c", "exec \"$@\" >manifest", "sh", "skopeo", "inspect", "--raw",
                                      source->loopback ? "--tls-verify=false" : "--tls-verify=true",
                                      PATH("docker://%s:%s", source->name, tag));
    if (process_run(&(struct process){.argv = inspect}, err) ||
        process_run(
            &(struct process){.argv = ARGV("skopeo", "manifest-digest", "manifest"), .output = &digest}, err))
        image_source_explain(source, err);
    return digest;
}

int image_source_resolve(const struct image_source *source, char digest[IMAGE_DIGEST_SIZE], struct error *err)
{
    const char *tag = *source->tag ? source->tag : "latest";
    AUTO_FREE char *found = (source->layout ? resolve_in_layout : resolve_in_registry)(source, tag, err);
    if (!found)
        return -1;
    const char *text = options_trim(found);
    if (strncmp(text, "sha256:", 7) != 0 || strspn(text + 7, "0123456789abcdef") != 64 ||
        strlen(text) != IMAGE_DIGEST_SIZE - 1)
        return fail(err, "invalid_request", "the tag \"%s\" of %s has no SHA-256 digest", tag, source->name);
    memcpy(digest, text, IMAGE_DIGEST_SIZE);
    return 0;
}
