#include "worker/trees/download.h"

#include "paddock/manifest/blob.h"
#include "worker/trees/layers.h"
#include "worker/trees/layout.h"
#include "worker/trees/parallel.h"

#include <stdatomic.h>
#include <string.h>

/* A batch is one thread's, and is read well within the life of its URLs. */
#define BATCH_PIECES 4096
#define BATCH_BYTES (16 * MIB)
#define PAGE_GUESS (64 * KIB)
#define GAP_MAX (256 * KIB) /* reading over this much is cheaper than another request */

struct reading {
    const struct download *download;
    const struct piece *pieces;
    size_t *bounds; /* batch n has the pieces from bounds[n] to bounds[n + 1] */
    _Atomic uint64_t done;
    uint64_t total;
};

struct place {
    const struct piece *piece;
    json_int_t pack, start, size;
};

static int by_place(const void *first, const void *second)
{
    const struct place *a = first, *b = second;
    if (a->pack != b->pack)
        return a->pack < b->pack ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

static int damaged(const struct piece *piece, struct error *err)
{
    return fail(err, "store_unavailable", "The store's copy of %.300s is damaged or gone. Tell the operator.",
                piece->entry ? piece->entry->path : "the manifest");
}

static int read_span(const struct download *download, struct blob_codec *codec, const char *url,
                     const struct place *places, size_t count, struct error *err)
{
    const struct place *last = &places[count - 1];
    struct http_fetch fetch = {
        .method = "GET", .start = places->start, .length = last->start + last->size - places->start};
    int result = tree_job_transfer(download->job, url, &fetch, err);
    AUTO_FREE char *span = fetch.reply;
    for (const struct place *place = places; !result && place <= last; place++) {
        const struct piece *piece = place->piece;
        size_t offset = place->start - places->start, size = place->size;
        const void *data = offset + size <= fetch.reply_size
                               ? blob_expand(codec, &piece->chunk.digest,
                                             piece->entry ? piece->chunk.size : 0, span + offset, &size)
                               : NULL;
        result = data ? download->deliver(download->arg, piece, data, size, err) : damaged(piece, err);
    }
    return result;
}

static int read_batch(const struct download *download, const struct piece *pieces, size_t count,
                      struct error *err)
{
    AUTO_FREE struct digest *digests = xcalloc(count * sizeof *digests);
    AUTO_FREE struct place *places = xcalloc(count * sizeof *places);
    AUTO_CODEC struct blob_codec codec = {0};
    for (size_t i = 0; i < count; i++)
        digests[i] = pieces[i].chunk.digest;
    json_auto_t *where = tree_job_ask(download->job, "locate", json_pack("{s:s}", "tree", download->tree),
                                      digests, count, err);
    const json_t *packs = json_get(where, "packs");
    if (!where)
        return -1;
    for (size_t i = 0; i < count; i++) {
        struct place *place = &places[i];
        place->piece = &pieces[i];
        if (json_unpack(json_array_get(json_get(where, "places"), i), "[III]", &place->pack, &place->start,
                        &place->size) ||
            !json_is_string(json_array_get(packs, place->pack)) || (size_t)place->size > MANIFEST_BLOB_MAX)
            return damaged(&pieces[i], err);
    }
    qsort(places, count, sizeof *places, by_place);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && places[end].pack == places[first].pack &&
               places[end].start <= places[end - 1].start + places[end - 1].size + (json_int_t)GAP_MAX)
            end++;
        if (read_span(download, &codec, json_string_value(json_array_get(packs, places[first].pack)),
                      places + first, end - first, err))
            return -1;
    }
    return 0;
}

static int take_batch(void *arg, const struct thread *thread, size_t index, struct error *err)
{
    struct reading *reading = arg;
    struct download download = *reading->download;
    const struct piece *pieces = reading->pieces + reading->bounds[index];
    size_t count = reading->bounds[index + 1] - reading->bounds[index];
    download.job = thread->job;
    if (pieces->entry)
        tree_job_progress(thread->job, "fetching", reading->done, reading->total);
    if (read_batch(&download, pieces, count, err))
        return -1;
    for (size_t i = 0; i < count; i++)
        reading->done += pieces[i].chunk.size;
    return 0;
}

static int read_pieces(const struct download *download, const struct piece *pieces, size_t count,
                       struct error *err)
{
    AUTO_FREE size_t *bounds = xcalloc((count + 1) * sizeof *bounds);
    struct reading reading = {.download = download, .pieces = pieces, .bounds = bounds};
    struct parallel batches = {.job = download->job, .run = take_batch, .arg = &reading};
    for (size_t end = 0; end < count; bounds[++batches.count] = end) {
        size_t size = 0;
        while (end < count && end - bounds[batches.count] < BATCH_PIECES && size < BATCH_BYTES)
            size += pieces[end++].chunk.size;
        reading.total += size;
    }
    return parallel_run(&batches, err);
}

int download_files(const struct download *download, const struct manifest_entry *const *files, size_t count,
                   struct error *err)
{
    size_t room = 1, used = 0;
    for (size_t i = 0; i < count; i++)
        room += manifest_chunk_count(files[i]);
    AUTO_FREE struct piece *pieces = xcalloc(room * sizeof *pieces);
    for (size_t i = 0; i < count; i++)
        for (size_t chunk = 0; chunk < manifest_chunk_count(files[i]); chunk++)
            pieces[used++] = (struct piece){manifest_chunk(files[i], chunk), files[i]};
    return read_pieces(download, pieces, used, err);
}

static int copy_chunk(void *file, const struct piece *piece, const void *data, size_t size, struct error *err)
{
    memcpy((char *)file + piece->chunk.offset, data, size);
    return 0;
}

int download_file(struct tree_job *job, const char *tree, const struct manifest_entry *file, void *data,
                  struct error *err)
{
    return download_files(&(struct download){job, tree, copy_chunk, data}, &file, 1, err);
}

static int decode_page(void *pages, const struct piece *piece, const void *data, size_t size,
                       struct error *err)
{
    return manifest_decode((struct manifest *)pages + piece->chunk.offset, data, size, false, err);
}

static int join_page(struct manifest *manifest, const struct manifest *page, struct error *err)
{
    for (size_t i = 0; i < page->count; i++) {
        const struct manifest_entry *entry = &page->entries[i];
        if (manifest->count ? strcmp(manifest->entries[manifest->count - 1].path, entry->path) >= 0
                            : *entry->path)
            return fail(err, "internal", "a manifest is out of order");
        if (entry->kind != ENTRY_MISSING && manifest_add(manifest, entry, err))
            return -1;
    }
    return 0;
}

int download_tree(struct tree_job *job, const char *id, struct stored_tree *tree, struct error *err)
{
    json_auto_t *about = tree_job_ask(job, "tree", json_pack("{s:s}", "tree", id), NULL, 0, err);
    size_t size = 0;
    if (!about)
        return -1;
    tree->root = xstrdup(json_str(about, "root"));
    tree->pages = json_unbase64(json_get(about, "pages"), &size);
    size_t count = tree->page_count = size / sizeof *tree->pages;
    AUTO_FREE struct piece *pieces = xcalloc((count + 1) * sizeof *pieces);
    AUTO_FREE struct manifest *pages = xcalloc((count + 1) * sizeof *pages);
    for (size_t i = 0; i < count; i++)
        pieces[i].chunk = (struct chunk){i, PAGE_GUESS, tree->pages[i]};
    int result = read_pieces(&(struct download){job, id, decode_page, pages}, pieces, count, err);
    for (size_t i = 0; i < count; i++) {
        result = result ? result : join_page(&tree->manifest, &pages[i], err);
        manifest_clear(&pages[i]);
    }
    return result;
}

void download_tree_clear(struct stored_tree *tree)
{
    free(TAKE(tree->root));
    free(TAKE(tree->pages));
    manifest_clear(&tree->manifest);
}

int download_manifest(struct tree_job *job, const char *tree, struct manifest *manifest, struct error *err)
{
    AUTO_STORED_TREE struct stored_tree stored = {0};
    if (download_tree(job, tree, &stored, err))
        return -1;
    return strcmp(stored.root, LAYOUT_TREE_ROOT) ? manifest_append(manifest, &stored.manifest, err)
                                                 : layers_workspace(&stored.manifest, manifest, err);
}
