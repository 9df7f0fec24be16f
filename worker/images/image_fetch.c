/* Fetches an image with skopeo, which checks every blob against the image's digest, and unpacks it with
 * umoci.
 */
#include "worker/images/image_fetch.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "worker/base/job.h"
#include "worker/images/image_source.h"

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
    struct image_source source;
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

static json_t *load_manifest(const struct origin *origin, const char *digest, struct error *err)
{
    if (origin->source.layout)
        return load_blob(origin->source.name, digest, err);
    AUTO_FREE char *text = NULL;
    const char *reference = PATH("docker://%s@%s", origin->source.name, digest);
    const char *const *argv =
        ARGV("skopeo", "inspect", "--raw",
             origin->source.loopback ? "--tls-verify=false" : "--tls-verify=true", reference);
    if (process_run(&(struct process){.argv = argv, .output = &text}, err)) {
        image_source_explain(&origin->source, err);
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
    if (stat(PATH("%s/blobs/sha256/%s", origin->source.name, digest + 7), &blob) || mkdir(view, 0700) ||
        symlink(PATH("%s/blobs", origin->source.name), PATH("%s/blobs", view)))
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
    if (!top || measure(origin, top, err) || (origin->source.layout && make_view(origin, digest, top, err)))
        return -1;
    const char *reference = PATH("docker://%s@%s", origin->source.name, digest);
    const char *const *argv =
        ARGV("skopeo", "--tmpdir=.", "copy", "--quiet", "--remove-signatures",
             "--dest-oci-accept-uncompressed-layers",
             origin->source.loopback ? "--src-tls-verify=false" : "--src-tls-verify=true",
             origin->source.layout ? "oci:view" : reference, "oci:copy:image");
    if (process_run(
            &(struct process){.argv = argv, .seconds = STEP_SECONDS, .tick = note_progress, .arg = origin},
            err))
        return image_source_explain(&origin->source, err);
    note_progress(origin);
    return 0;
}

static json_t *load_copied_manifest(struct error *err)
{
    json_auto_t *index = file_load_json("copy/index.json", err);
    const json_t *entry = json_array_get(json_get(index, "manifests"), 0);
    return index ? load_blob("copy", json_str(entry, "digest"), err) : NULL;
}

/* umoci reads zstd only from 0.5 on, so such layers are turned into gzip. */
static int recompress(const json_t *manifest, struct error *err)
{
    const json_t *layer;
    size_t i;
    bool needed = false;
    json_array_foreach (json_get(manifest, "layers"), i, layer)
        needed |= strstr(json_str(layer, "mediaType"), "zstd") != NULL;
    if (!needed)
        return 0;
    const char *const *argv = ARGV("skopeo", "--tmpdir=.", "copy", "--quiet", "--dest-compress-format=gzip",
                                   "--dest-compress-level=1", "oci:zstd:image", "oci:copy:image");
    if (rename("copy", "zstd"))
        return fail_errno(err, "rename the image's copy");
    if (process_run(&(struct process){.argv = argv, .seconds = STEP_SECONDS}, err))
        return fail(err, "invalid_request",
                    "the image's zstd layers cannot be read, or the disk is full (%s)", err->detail);
    return process_remove_tree("zstd", err);
}

static int unpack(struct error *err)
{
    json_auto_t *manifest = load_copied_manifest(err);
    json_auto_t *configuration =
        manifest ? load_blob("copy", json_str(json_get(manifest, "config"), "digest"), err) : NULL;
    if (!configuration)
        return -1;
    if (!json_is(configuration, "os", "linux") || !json_is(configuration, "architecture", architecture()))
        return fail(err, "invalid_request", "the image is for %s/%s; use one for linux/%s",
                    json_str(configuration, "os"), json_str(configuration, "architecture"), architecture());
    if (recompress(manifest, err))
        return -1;
    const char *const *argv =
        ARGV("umoci", "--log=error", "raw", "unpack", "--image", "copy:image", "rootfs");
    if (process_run(&(struct process){.argv = argv, .seconds = STEP_SECONDS}, err))
        return fail(
            err, "invalid_request",
            "the image cannot be unpacked; it needs free disk, and whole tar, gzip or zstd layers (%s)",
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
    umask(022); /* for the folders that a layer implies but does not list */
    if (image_source_open(fetch->source, &origin.source, err) || copy(&origin, fetch->digest, err) ||
        unpack(err) || process_remove_tree("copy", err) || process_remove_tree("view", err))
        return -1;
    return syncfs(draft) ? fail_errno(err, "sync %s", fetch->draft) : 0;
}
