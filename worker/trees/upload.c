#include "worker/trees/upload.h"

#include "worker/trees/content.h"
#include "worker/trees/spool.h"

#include <string.h>
#include <unistd.h>

#define CLAIM_BATCH 8192
#define PACK_BLOBS_MAX 4096
#define PAGE_ENTRIES_MIN 64
#define PAGE_BYTES_MAX (256 * KIB)

struct blob {
    struct digest digest;
    const char *path; /* NULL for a page */
    uint64_t offset;  /* in the file, or in the pages */
    size_t size, rank;
};

struct upload {
    struct tree_job *job;
    struct view *view;
    struct capture *capture;
    int spool; /* once it is open, the blobs that are left are read from it, in order */
    struct evbuffer *pages, *page_digests, *blobs; /* the last two are arrays */
    json_t *counts;
};

static size_t length_of(const struct evbuffer *array, size_t item_size)
{
    return evbuffer_get_length(array) / item_size;
}

static void add_blob(struct upload *upload, struct blob blob)
{
    blob.rank = length_of(upload->blobs, sizeof blob);
    evbuffer_add(upload->blobs, &blob, sizeof blob);
}

/* Where a page ends depends on the path alone, so trees that differ a little share most of their pages. */
static bool ends_page(const char *path)
{
    uint32_t hash = 0;
    for (; *path; path++)
        hash = (uint32_t)(((uint64_t)hash + (unsigned char)*path) * 2654435761U);
    return !(hash >> 24);
}

static void end_page(struct upload *upload, struct evbuffer *page, size_t listed)
{
    size_t size = evbuffer_get_length(page);
    struct digest digest = digest_of(evbuffer_pullup(page, -1), size);
    add_blob(upload,
             (struct blob){.digest = digest, .offset = evbuffer_get_length(upload->pages), .size = size});
    evbuffer_add(upload->page_digests, &digest, sizeof digest);
    evbuffer_add_buffer(upload->pages, page);
    json_array_append_new(upload->counts, json_integer((json_int_t)listed));
}

static void write_pages(struct upload *upload, const struct manifest *manifest)
{
    struct evbuffer *page = must(evbuffer_new());
    size_t entries = 0, listed = 0;
    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];
        if (entry->kind == ENTRY_SPECIAL)
            continue;
        manifest_encode(page, entry, false);
        listed += manifest_is_listed(entry);
        if ((++entries >= PAGE_ENTRIES_MIN && ends_page(entry->path)) ||
            evbuffer_get_length(page) >= PAGE_BYTES_MAX) {
            end_page(upload, page, listed);
            entries = listed = 0;
        }
    }
    if (entries)
        end_page(upload, page, listed);
    evbuffer_free(page);
}

static void list_chunks(struct upload *upload, const struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];
        for (size_t chunk = 0; !entry->target && chunk < manifest_chunk_count(entry); chunk++) {
            const struct digest *digest;
            size_t size = manifest_chunk(entry, chunk, &digest);
            if (digest)
                add_blob(upload, (struct blob){*digest, entry->path, chunk * MANIFEST_CHUNK_SIZE, size, 0});
        }
    }
}

static int by_digest(const void *a, const void *b)
{
    return memcmp(&((const struct blob *)a)->digest, &((const struct blob *)b)->digest,
                  sizeof(struct digest));
}

static int by_rank(const void *first, const void *second)
{
    const struct blob *a = first, *b = second;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static json_t *ask_about(struct tree_job *job, const char *op, json_t *members, const struct blob *blobs,
                         size_t count, struct error *err)
{
    AUTO_FREE struct digest *digests = xcalloc(count * sizeof *digests);
    for (size_t i = 0; i < count; i++)
        digests[i] = blobs[i].digest;
    return tree_job_ask(job, op, members, digests, count, err);
}

/* Leaves one of each blob that the store lacks, in the tree's order, and gives their number or -1. */
static ssize_t keep_lacking(struct tree_job *job, struct blob *blobs, size_t count, struct error *err)
{
    size_t distinct = 0, lacking = 0;
    qsort(blobs, count, sizeof *blobs, by_digest);
    for (size_t i = 0; i < count; i++)
        if (!distinct || by_digest(&blobs[distinct - 1], &blobs[i]))
            blobs[distinct++] = blobs[i];
    for (size_t first = 0; first < distinct; first += CLAIM_BATCH) {
        size_t batch = distinct - first < CLAIM_BATCH ? distinct - first : CLAIM_BATCH, i;
        json_auto_t *answer = ask_about(job, "claim", NULL, blobs + first, batch, err);
        const json_t *place;
        if (!answer)
            return -1;
        json_array_foreach (json_get(answer, "lacking"), i, place)
            if (i < batch && (size_t)json_integer_value(place) < batch)
                blobs[lacking++] = blobs[first + json_integer_value(place)];
    }
    qsort(blobs, lacking, sizeof *blobs, by_rank);
    return (ssize_t)lacking;
}

/* Checked again, because the whole tenant will trust these bytes by their digest. */
static int read_blob(const struct upload *upload, const struct blob *blob, unsigned char *data,
                     struct error *err)
{
    if (!blob->path)
        memcpy(data, evbuffer_pullup(upload->pages, -1) + blob->offset, blob->size);
    else if (content_read(upload->capture->root, blob->path, blob->offset, data, blob->size, err))
        return -1;
    struct digest found = digest_of(data, blob->size);
    if (digest_equal(&found, &blob->digest))
        return 0;
    unlink(upload->capture->cache_path);
    return fail(err, "conflict", "A file changed while it was read. Try again.");
}

static unsigned char pack[MANIFEST_PACK_MAX];

/* If the host has room for a copy of these blobs, it makes one and lets the sandbox go on. */
static int spool_blobs(struct upload *upload, const struct blob *blobs, size_t count, uint64_t bytes,
                       struct error *err)
{
    AUTO_CLOSE int spool = spool_open(upload->job, bytes);
    if (spool < 0)
        return 0;
    for (size_t i = 0; i < count; i++) {
        if (read_blob(upload, &blobs[i], pack, err))
            return -1;
        if (file_write_all(spool, pack, blobs[i].size)) {
            spool_remove(upload->job->scope_id);
            return 0;
        }
    }
    spool_filled(upload->job, bytes);
    lseek(spool, 0, SEEK_SET);
    upload->spool = TAKE_FD(spool);
    close(TAKE_FD(upload->capture->root));
    view_release(upload->view);
    return 0;
}

static int next_blob(const struct upload *upload, const struct blob *blob, unsigned char *data,
                     struct error *err)
{
    if (upload->spool < 0)
        return read_blob(upload, blob, data, err);
    return file_read_all(upload->spool, data, blob->size) == (ssize_t)blob->size
               ? 0
               : fail_errno(err, "read the copy of the changed files");
}

static int store_pack(const struct upload *upload, const struct blob *blobs, size_t count, struct error *err)
{
    struct http_fetch fetch = {.method = "PUT", .body = pack};
    json_auto_t *sizes = json_array();
    for (size_t i = 0; i < count; fetch.size += blobs[i++].size) {
        json_array_append_new(sizes, json_integer((json_int_t)blobs[i].size));
        if (next_blob(upload, &blobs[i], pack + fetch.size, err))
            return -1;
    }
    json_auto_t *place =
        ask_about(upload->job, "reserve", json_pack("{s:O}", "sizes", sizes), blobs, count, err);
    bool failed = !place || tree_job_transfer(upload->job, json_str(place, "url"), &fetch, err);
    free(fetch.reply);
    json_auto_t *noted =
        failed ? NULL
               : tree_job_ask(upload->job, "stored", json_pack("{s:s}", "key", json_str(place, "upload")),
                              NULL, 0, err);
    return noted ? 0 : -1;
}

static int store_blobs(struct upload *upload, struct error *err)
{
    size_t all = length_of(upload->blobs, sizeof(struct blob));
    AUTO_FREE struct blob *blobs = xcalloc(all * sizeof *blobs);
    evbuffer_remove(upload->blobs, blobs, all * sizeof *blobs);
    ssize_t count = keep_lacking(upload->job, blobs, all, err);
    uint64_t done = 0, total = 0;
    for (ssize_t i = 0; i < count; i++)
        total += blobs[i].size;
    for (ssize_t first = 0, end = 0; first < count; first = end) {
        size_t size = 0;
        while (end < count && end - first < PACK_BLOBS_MAX && size + blobs[end].size <= MANIFEST_PACK_MAX)
            size += blobs[end++].size;
        tree_job_progress(upload->job, "storing", done, total);
        /* Without room for a copy, packs are sent from the frozen workspace until the rest fits. */
        if (upload->spool < 0 && spool_blobs(upload, blobs + first, count - first, total - done, err))
            return -1;
        if (store_pack(upload, blobs + first, end - first, err))
            return -1;
        done += size;
    }
    return count < 0 ? -1 : 0;
}

static json_t *commit(const struct upload *upload, json_t *facts, json_t *counts, struct error *err)
{
    return tree_job_ask(upload->job, "commit", json_pack("{s:O*,s:O*}", "facts", facts, "counts", counts),
                        (const struct digest *)evbuffer_pullup(upload->page_digests, -1),
                        length_of(upload->page_digests, sizeof(struct digest)), err);
}

json_t *upload_tree(struct view *view, struct capture *capture, json_t *facts, struct error *err)
{
    struct upload upload = {
        view->job,   view, capture, -1, must(evbuffer_new()), must(evbuffer_new()), must(evbuffer_new()),
        json_array()};
    write_pages(&upload, &capture->manifest);
    json_t *answer = commit(&upload, facts, NULL, err);
    if (json_flag(answer, "unknown")) {
        json_decref(answer);
        list_chunks(&upload, &capture->manifest);
        answer = store_blobs(&upload, err) ? NULL : commit(&upload, facts, upload.counts, err);
    }
    spool_remove(view->job->scope_id);
    memory_close_local(&upload.spool);
    evbuffer_free(upload.pages);
    evbuffer_free(upload.page_digests);
    evbuffer_free(upload.blobs);
    json_decref(upload.counts);
    return answer;
}
