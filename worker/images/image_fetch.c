/* Fetches an image with skopeo, which checks every blob against the image's digest, and unpacks it with
 * umoci.
 */
#include "worker/images/image_fetch.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "worker/base/job.h"
#include "worker/images/image.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fts.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#define STEP_SECONDS 3600
#define INDEX_TYPE "application/vnd.oci.image.index.v1+json"
#define MANIFEST_TYPE "application/vnd.oci.image.manifest.v1+json"

struct origin {
    const char *draft;
    char name[PATH_MAX]; /* the layout's folder, or the repository */
    bool layout, loopback;
    json_int_t total_bytes;
};

static const char *architecture(void)
{
    static struct utsname host;
    uname(&host);
    if (!strcmp(host.machine, "x86_64"))
        return "amd64";
    return strcmp(host.machine, "aarch64") ? host.machine : "arm64";
}

static bool is_loopback(const char *repository)
{
    struct in_addr address;
    const char *host = PATH("%.*s", (int)strcspn(repository, ":/"), repository);
    if (!strchr(repository, '/'))
        return false; /* no registry is named */
    return !strcasecmp(host, "localhost") ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

static int parse_source(const char *source, struct origin *origin, struct error *err)
{
    origin->layout = !strncmp(source, "oci:", 4);
    if (origin->layout || !strncmp(source, "docker://", 9))
        source += origin->layout ? 4 : 9;
    const char *at = strrchr(source, '@');
    if (!at)
        return fail(err, "image_not_pinned", "the source has no digest; end it with @sha256:...");
    file_path(origin->name, "%.*s", (int)(at - source), source);
    if (origin->layout && origin->name[0] != '/')
        return fail(err, "invalid_request",
                    "the path after oci: is relative; give its whole path on the worker");
    if (!origin->layout && strstr(origin->name, "://"))
        return fail(err, "invalid_request", "the source is a URL; write it as REGISTRY/NAME@sha256:...");
    /* The digest decides, and skopeo refuses a tag beside one. */
    char *tag = strrchr(origin->name, ':');
    if (tag && !strchr(tag, '/') && !(origin->layout && !access(origin->name, F_OK)))
        *tag = '\0';
    origin->loopback = !origin->layout && is_loopback(origin->name);
    if (origin->layout && access(PATH("%s/blobs", origin->name), F_OK))
        return fail(err, "invalid_request",
                    "the worker has no OCI layout at %s; copy it there, or use a registry", origin->name);
    return 0;
}

/* A manifest, index or configuration in a layout, checked against its digest. */
static json_t *load_blob(const char *layout, const char *digest, struct error *err)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    char hex[sizeof hash * 2 + 1];
    bool wellformed = strlen(digest) == IMAGE_DIGEST_SIZE - 1 && !strchr(digest, '/');
    AUTO_FREE char *text = wellformed ? file_load(PATH("%s/blobs/sha256/%s", layout, digest + 7), err) : NULL;
    if (!text) {
        fail(err, "invalid_request", "%s has no manifest %s; take the digest from its index.json", layout,
             digest);
        return NULL;
    }
    crypto_hash_sha256(hash, (unsigned char *)text, strlen(text));
    bool intact = !strcmp(sodium_bin2hex(hex, sizeof hex, hash, sizeof hash), digest + 7);
    json_t *value = intact ? json_loads(text, 0, NULL) : NULL;
    if (!value)
        fail(err, "invalid_request", "%s in %s %s; make or copy the layout again", digest, layout,
             intact ? "is not a manifest" : "does not match its digest");
    return value;
}

static int explain(const struct origin *origin, struct error *err)
{
    static const struct {
        const char *sign, *meaning;
    } causes[] = {
        {"no space left", "the worker's disk is full; free some space"},
        {"digest did not match", "a part of the image is corrupt; push or copy it again"},
        {"does not match", "a part of the image is corrupt; push or copy it again"},
        {"manifest unknown", "the registry has no image with that digest; check the name and the digest"},
        {"unauthorized", "the registry refuses; check the name, and run `skopeo login` as the worker's user"},
        {"denied", "access is refused; check the name, and run `skopeo login` as the worker's user"},
        {"x509", "the registry's certificate is not trusted; put its authority in /etc/containers/certs.d"},
        {"HTTP response to HTTPS", "the registry speaks plain HTTP, which only loopback may; give it TLS"},
        {"dial tcp", "the worker cannot reach the registry; check its address"},
        {"", "the image could not be fetched; check its source"},
    };
    size_t i = 0;
    while (*causes[i].sign && !strcasestr(err->detail, causes[i].sign))
        i++;
    const char *message = strstr(err->detail, "msg=");
    return fail(err, "invalid_request", "%s: %s (%s)", origin->name, causes[i].meaning,
                message ? message + 4 : err->detail);
}

static json_t *load_manifest(const struct origin *origin, const char *digest, struct error *err)
{
    if (origin->layout)
        return load_blob(origin->name, digest, err);
    AUTO_FREE char *text = NULL;
    const char *reference = PATH("docker://%s@%s", origin->name, digest);
    const char *const *argv = ARGV("skopeo", "inspect", "--raw",
                                   origin->loopback ? "--tls-verify=false" : "--tls-verify=true", reference);
    if (process_run(&(struct process){.argv = argv, .output = &text}, err)) {
        explain(origin, err);
        return NULL;
    }
    /* Only sizes are read from this, unchecked; the copy checks it. Warnings may come first. */
    json_t *manifest = json_loads(strchrnul(text, '{'), JSON_DISABLE_EOF_CHECK, NULL);
    return manifest ? manifest : json_object();
}

/* Adds up what is to be fetched, for the progress bar. */
static int measure(struct origin *origin, const json_t *top, struct error *err)
{
    json_auto_t *chosen = NULL;
    const json_t *entry, *entries = json_get(top, "manifests");
    size_t i;
    json_array_foreach (entries, i, entry) {
        const json_t *platform = json_get(entry, "platform");
        if (chosen || (platform && !(json_is(platform, "os", "linux") &&
                                     json_is(platform, "architecture", architecture()))))
            continue;
        if (!(chosen = load_manifest(origin, json_str(entry, "digest"), err)))
            return -1;
    }
    if (entries && !chosen)
        return fail(err, "invalid_request", "the image has no variant for linux/%s; build one",
                    architecture());
    json_array_foreach (json_get(chosen ? chosen : top, "layers"), i, entry)
        origin->total_bytes += json_int(entry, "size") & ((1LL << 40) - 1);
    return 0;
}

/* skopeo's oci: transport takes no digest, so it reads a layout that holds only the wanted image. */
static int make_view(const struct origin *origin, const char *digest, const json_t *top, struct error *err)
{
    const char *view = PATH("%s/view", origin->draft), *type = json_text(top, "mediaType");
    struct stat blob;
    if (stat(PATH("%s/blobs/sha256/%s", origin->name, digest + 7), &blob) || mkdir(view, 0700) ||
        symlink(PATH("%s/blobs", origin->name), PATH("%s/blobs", view)))
        return fail_errno(err, "make %s", view);
    if (!type)
        type = json_get(top, "manifests") ? INDEX_TYPE : MANIFEST_TYPE;
    json_auto_t *index = json_pack("{s:i,s:[{s:s,s:s,s:I}]}", "schemaVersion", 2, "manifests", "mediaType",
                                   type, "digest", digest, "size", (json_int_t)blob.st_size);
    return file_save_json(PATH("%s/index.json", view), index, err);
}

static void note_progress(void *arg)
{
    const struct origin *origin = arg;
    json_int_t done = 0;
    FTS *walk = fts_open((char *[]){PATH("%s/copy", origin->draft), NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        done += entry->fts_info == FTS_F ? entry->fts_statp->st_size : 0;
    if (walk)
        fts_close(walk);
    job_progress(json_pack("{s:I,s:I}", "done_bytes", done < origin->total_bytes ? done : origin->total_bytes,
                           "total_bytes", origin->total_bytes));
}

/* Both layouts are named from inside the draft, since skopeo and umoci cut a path at its first colon. */
static int copy(struct origin *origin, const char *digest, struct error *err)
{
    json_auto_t *top = load_manifest(origin, digest, err);
    if (!top || measure(origin, top, err) || (origin->layout && make_view(origin, digest, top, err)))
        return -1;
    const char *reference = PATH("docker://%s@%s", origin->name, digest);
    const char *const *argv = ARGV("skopeo", "--tmpdir=.", "copy", "--quiet", "--remove-signatures",
                                   "--dest-oci-accept-uncompressed-layers",
                                   origin->loopback ? "--src-tls-verify=false" : "--src-tls-verify=true",
                                   origin->layout ? "oci:view" : reference, "oci:copy:image");
    if (process_run(
            &(struct process){.argv = argv, .seconds = STEP_SECONDS, .tick = note_progress, .arg = origin},
            err))
        return explain(origin, err);
    note_progress(origin);
    return 0;
}

static json_t *load_configuration(struct error *err)
{
    json_auto_t *index = file_load_json("copy/index.json", err);
    const json_t *entry = json_array_get(json_get(index, "manifests"), 0);
    json_auto_t *manifest = index ? load_blob("copy", json_str(entry, "digest"), err) : NULL;
    return manifest ? load_blob("copy", json_str(json_get(manifest, "config"), "digest"), err) : NULL;
}

static int unpack(struct error *err)
{
    json_auto_t *configuration = load_configuration(err);
    if (!configuration)
        return -1;
    if (!json_is(configuration, "os", "linux") || !json_is(configuration, "architecture", architecture()))
        return fail(err, "invalid_request", "the image is for %s/%s; use one for linux/%s",
                    json_str(configuration, "os"), json_str(configuration, "architecture"), architecture());
    const char *const *argv =
        ARGV("umoci", "--log=error", "raw", "unpack", "--image", "copy:image", "rootfs");
    if (process_run(&(struct process){.argv = argv, .seconds = STEP_SECONDS}, err))
        return fail(err, "invalid_request",
                    "the image cannot be unpacked; it needs free disk, and whole tar or gzip layers (%s)",
                    err->detail);
    json_auto_t *config = image_config(json_get(configuration, "config"), "rootfs", err);
    return config ? file_save_json("config.json", config, err) : -1;
}

int image_fetch(const struct image_fetch *fetch, struct error *err)
{
    struct origin origin = {.draft = fetch->draft};
    AUTO_CLOSE int draft = open(fetch->draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (draft < 0 || fchdir(draft))
        return fail_errno(err, "enter %s", fetch->draft);
    if (!process_exists("skopeo") || !process_exists("umoci"))
        return fail(err, "internal", "the worker needs skopeo and umoci; install those packages");
    umask(022); /* for the folders that a layer implies but does not list */
    if (parse_source(fetch->source, &origin, err) || copy(&origin, fetch->digest, err) || unpack(err) ||
        process_remove_tree("copy", err) || process_remove_tree("view", err))
        return -1;
    return syncfs(draft) ? fail_errno(err, "sync %s", fetch->draft) : 0;
}
