#include "worker/trees/facts.h"

#include "worker/trees/beneath.h"

#include <endian.h>
#include <openssl/evp.h>
#include <string.h>

#define SKIPPED_MAX 100

static const char *objection_to(const struct capture *capture, const struct manifest_entry *entry)
{
    if (strchr(entry->path, '/') && !strcmp(basename(entry->path), ".git"))
        return "is a nested .git";
    if (manifest_is_git_path(entry->path))
        return NULL;
    if (entry->kind == ENTRY_SPECIAL)
        return "is a special file";
    if (entry->kind == ENTRY_SYMLINK && *entry->target == '/')
        return "is an absolute link";
    if (entry->kind == ENTRY_SYMLINK && !beneath_resolves(capture->root, entry->path))
        return "is a link that dangles or leaves the root";
    return NULL;
}

int facts_check_strict(const struct tree_order *order, const struct capture *capture, struct error *err)
{
    const json_t *git = capture->git.head;
    const char *path = order->root, *objection = NULL;
    if (json_get(git, "revision") && !json_flag(git, "top"))
        objection = "is not its repository's top level";
    else if (json_get(git, "fault"))
        objection = PATH("is in a repository that cannot be read (%.150s)", json_str(git, "fault"));
    for (size_t i = 0; !objection && i < capture->manifest.count; i++)
        if ((objection = objection_to(capture, &capture->manifest.entries[i])))
            path = capture->manifest.entries[i].path;
    return objection ? fail(err, "snapshot_refused", "%.300s %s. Change that, or leave \"strict\" out.", path,
                            objection)
                     : 0;
}

static void add_part(EVP_MD_CTX *revision, const char *text)
{
    size_t size = text ? strlen(text) : 0;
    uint64_t length = htobe64(size);
    EVP_DigestUpdate(revision, &length, sizeof length);
    EVP_DigestUpdate(revision, text, size);
}

static void add_number(EVP_MD_CTX *revision, unsigned number)
{
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    add_part(revision, text);
}

static void add_entry(EVP_MD_CTX *revision, const struct manifest_entry *entry)
{
    char text[DIGEST_TEXT_SIZE];
    bool link = entry->kind == ENTRY_SYMLINK;
    add_part(revision, entry->path);
    add_part(revision, manifest_kind_name(entry));
    add_number(revision, entry->mode);
    add_part(revision, link || entry->kind == ENTRY_REGULAR ? digest_text(&entry->digest, text) : "");
    add_part(revision, link ? entry->target : "");
    add_part(revision, manifest_git_name(entry));
    add_part(revision, entry->dirty ? "true" : "false");
}

static struct digest revision_of(const struct tree_order *order, const struct capture *capture)
{
    EVP_MD_CTX *revision = must(EVP_MD_CTX_new());
    struct digest digest;
    if (!EVP_DigestInit(revision, EVP_sha256()))
        abort();
    add_number(revision, MANIFEST_SCHEMA_VERSION);
    add_part(revision, order->root);
    add_part(revision, order->config_revision);
    add_part(revision, order->grant_revision);
    add_part(revision, json_str(capture->git.head, "revision"));
    add_part(revision, json_str(capture->git.head, "index_revision"));
    for (size_t i = 0; i < capture->manifest.count; i++)
        if (manifest_is_listed(&capture->manifest.entries[i]))
            add_entry(revision, &capture->manifest.entries[i]);
    EVP_DigestFinal(revision, digest.bytes, NULL);
    EVP_MD_CTX_free(revision);
    return digest;
}

json_t *facts_of(const struct tree_order *order, const struct capture *capture)
{
    const json_t *git = capture->git.head;
    json_t *skipped = json_array();
    json_int_t entries = 0, bytes = 0, specials = 0;
    for (size_t i = 0; i < capture->manifest.count; i++) {
        const struct manifest_entry *entry = &capture->manifest.entries[i];
        entries += manifest_is_listed(entry);
        bytes += entry->kind == ENTRY_REGULAR && !entry->first ? (json_int_t)entry->size : 0;
        if (entry->kind == ENTRY_SPECIAL && specials++ < SKIPPED_MAX)
            json_array_append_new(skipped, json_from_bytes(entry->path, strlen(entry->path)));
    }
    char text[DIGEST_TEXT_SIZE];
    struct digest revision = revision_of(order, capture);
    return json_pack("{s:s,s:i,s:s?,s:s?,s:s?,s:o,s:I,s:I,s:I}", "revision", digest_text(&revision, text),
                     "schema_version", MANIFEST_SCHEMA_VERSION, "git_revision", json_text(git, "revision"),
                     "git_index_revision", json_text(git, "index_revision"), "git_error",
                     json_text(git, "fault"), "skipped", skipped, "skipped_count", specials, "entries",
                     entries, "bytes", bytes);
}
