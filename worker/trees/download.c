#include "worker/trees/download.h"

#include <string.h>

/* A batch is read well within the life of its URLs. */
#define BATCH_PIECES 8192
#define BATCH_BYTES (256 * MIB)
#define GAP_MAX (256 * KIB) /* reading over this much is cheaper than another request */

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

static int read_span(const struct download *download, const char *url, const struct place *places,
                     size_t count, struct error *err)
{
    const struct place *last = &places[count - 1];
    struct http_fetch fetch = {
        .method = "GET", .start = places->start, .length = last->start + last->size - places->start};
    int result = tree_job_transfer(download->job, url, &fetch, err);
    AUTO_FREE char *span = fetch.reply;
    for (const struct place *place = places; !result && place <= last; place++) {
        size_t offset = place->start - places->start;
        if (offset + place->size > fetch.reply_size)
            return damaged(place->piece, err);
        struct digest found = digest_of(span + offset, place->size);
        result = digest_equal(&found, place->piece->digest)
                     ? download->deliver(download->arg, place->piece, span + offset, place->size, err)
                     : damaged(place->piece, err);
    }
    return result;
}

static int read_batch(const struct download *download, const struct piece *pieces, size_t count,
                      struct error *err)
{
    AUTO_FREE struct digest *digests = xcalloc(count * sizeof *digests);
    AUTO_FREE struct place *places = xcalloc(count * sizeof *places);
    for (size_t i = 0; i < count; i++)
        digests[i] = *pieces[i].digest;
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
            !json_is_string(json_array_get(packs, place->pack)) || (size_t)place->size > pieces[i].size)
            return damaged(&pieces[i], err);
    }
    qsort(places, count, sizeof *places, by_place);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && places[end].pack == places[first].pack &&
               places[end].start <= places[end - 1].start + places[end - 1].size + (json_int_t)GAP_MAX)
            end++;
        if (read_span(download, json_string_value(json_array_get(packs, places[first].pack)), places + first,
                      end - first, err))
            return -1;
    }
    return 0;
}

static int read_pieces(const struct download *download, const struct piece *pieces, size_t count,
                       struct error *err)
{
    uint64_t done = 0, total = 0;
    for (size_t i = 0; i < count; i++)
        total += pieces[i].size;
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t size = 0;
        while (end < count && end - first < BATCH_PIECES && size < BATCH_BYTES)
            size += pieces[end++].size;
        if (pieces->entry)
            tree_job_progress(download->job, "fetching", done, total);
        if (read_batch(download, pieces + first, end - first, err))
            return -1;
        done += size;
    }
    return 0;
}

int download_files(const struct download *download, const struct manifest_entry *const *files, size_t count,
                   struct error *err)
{
    size_t room = 1, used = 0;
    for (size_t i = 0; i < count; i++)
        room += manifest_chunk_count(files[i]);
    AUTO_FREE struct piece *pieces = xcalloc(room * sizeof *pieces);
    for (size_t i = 0; i < count; i++) {
        for (size_t chunk = 0; chunk < manifest_chunk_count(files[i]); chunk++) {
            struct piece piece = {.entry = files[i], .offset = chunk * MANIFEST_CHUNK_SIZE};
            piece.size = manifest_chunk(files[i], chunk, &piece.digest);
            if (piece.digest)
                pieces[used++] = piece;
        }
    }
    return read_pieces(download, pieces, used, err);
}

static int copy_chunk(void *file, const struct piece *piece, const void *data, size_t size, struct error *err)
{
    memcpy((char *)file + piece->offset, data, size);
    return 0;
}

int download_file(struct tree_job *job, const char *tree, const struct manifest_entry *file, void *data,
                  struct error *err)
{
    return download_files(&(struct download){job, tree, copy_chunk, data}, &file, 1, err);
}

/* A page's `offset` is its number. */
static int decode_page(void *pages, const struct piece *piece, const void *data, size_t size,
                       struct error *err)
{
    return manifest_decode((struct manifest *)pages + piece->offset, data, size, false, err);
}

static int join_page(struct manifest *manifest, const struct manifest *page, struct error *err)
{
    for (size_t i = 0; i < page->count; i++) {
        const struct manifest_entry *entry = &page->entries[i];
        if (manifest->count ? strcmp(manifest->entries[manifest->count - 1].path, entry->path) >= 0
                            : *entry->path)
            return fail(err, "internal", "a snapshot's manifest is out of order");
        if (entry->kind < ENTRY_MISSING && manifest_add(manifest, entry, err))
            return -1;
    }
    return 0;
}

int download_manifest(struct tree_job *job, const char *tree, struct manifest *manifest, char **root,
                      struct error *err)
{
    json_auto_t *about = tree_job_ask(job, "tree", json_pack("{s:s}", "tree", tree), NULL, 0, err);
    size_t size = 0;
    AUTO_FREE struct digest *digests = about ? json_unbase64(json_get(about, "pages"), &size) : NULL;
    size_t count = size / sizeof *digests;
    if (!about)
        return -1;
    AUTO_FREE struct piece *pieces = xcalloc((count + 1) * sizeof *pieces);
    AUTO_FREE struct manifest *pages = xcalloc((count + 1) * sizeof *pages);
    for (size_t i = 0; i < count; i++)
        pieces[i] = (struct piece){.digest = &digests[i], .offset = i, .size = MIB};
    int result = read_pieces(&(struct download){job, tree, decode_page, pages}, pieces, count, err);
    for (size_t i = 0; i < count; i++) {
        result = result ? result : join_page(manifest, &pages[i], err);
        manifest_clear(&pages[i]);
    }
    if (root)
        *root = xstrdup(json_str(about, "root"));
    return result;
}
