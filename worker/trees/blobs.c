#include "worker/trees/blobs.h"

#include <string.h>

#define PAGE_ENTRIES_MIN 64
#define PAGE_BYTES_MAX (256 * KIB)

static void add(struct blobs *blobs, struct chunk chunk, const char *path, const struct digest_set *held)
{
    if (digest_set_has(held, &chunk.digest))
        return;
    if (blobs->count == blobs->room) {
        blobs->room = blobs->room * 2 + 64;
        blobs->items = must(reallocarray(blobs->items, blobs->room, sizeof *blobs->items));
    }
    blobs->items[blobs->count++] = (struct blob){.chunk = chunk, .path = path};
}

static int by_digest(const void *first, const void *second)
{
    const struct blob *a = first, *b = second;
    return memcmp(&a->chunk.digest, &b->chunk.digest, sizeof a->chunk.digest);
}

static int by_rank(const void *first, const void *second)
{
    const struct blob *a = first, *b = second;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* They stay in the tree's order, so that a reader finds neighbours in one pack. */
static void remove_repeats(struct blobs *blobs)
{
    struct blob *items = blobs->items;
    size_t distinct = 1;
    if (!blobs->count)
        return;
    for (size_t i = 0; i < blobs->count; i++)
        items[i].rank = i;
    qsort(items, blobs->count, sizeof *items, by_digest);
    for (size_t i = 1; i < blobs->count; i++) {
        if (by_digest(&items[distinct - 1], &items[i]))
            items[distinct++] = items[i];
        else if (items[i].rank < items[distinct - 1].rank)
            items[distinct - 1] = items[i];
    }
    qsort(items, blobs->count = distinct, sizeof *items, by_rank);
}

void blobs_add_chunks(struct blobs *blobs, const struct manifest *manifest, const struct digest_set *held)
{
    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];
        for (size_t chunk = 0; !entry->first && chunk < manifest_chunk_count(entry); chunk++)
            add(blobs, manifest_chunk(entry, chunk), entry->path, held);
    }
    remove_repeats(blobs);
}

/* Where a page ends depends on the path alone, so trees that differ a little share most of their pages. */
static bool ends_page(const char *path)
{
    uint32_t hash = 0;
    for (; *path; path++)
        hash = (uint32_t)(((uint64_t)hash + (unsigned char)*path) * 2654435761U);
    return !(hash >> 24);
}

static void end_page(struct blobs *blobs, struct evbuffer *page, size_t listed, const struct digest_set *held)
{
    struct chunk chunk = {.offset = blobs->page_bytes, .size = evbuffer_get_length(page)};
    blobs->pages = must(realloc(blobs->pages, blobs->page_bytes += chunk.size));
    evbuffer_remove(page, blobs->pages + chunk.offset, chunk.size);
    chunk.digest = digest_of(blobs->pages + chunk.offset, chunk.size);
    blobs->page_digests = must(reallocarray(blobs->page_digests, blobs->page_count + 1, sizeof chunk.digest));
    blobs->page_digests[blobs->page_count++] = chunk.digest;
    json_array_append_new(blobs->counts, json_integer((json_int_t)listed));
    add(blobs, chunk, NULL, held);
}

void blobs_add_pages(struct blobs *blobs, const struct manifest *manifest, const struct digest_set *held)
{
    struct evbuffer *page = must(evbuffer_new());
    size_t entries = 0, listed = 0;
    blobs->counts = json_array();
    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];
        if (entry->kind == ENTRY_SPECIAL && !entry->type) /* a snapshot skips it */
            continue;
        manifest_encode(page, entry, false);
        listed += manifest_is_listed(entry);
        if ((++entries >= PAGE_ENTRIES_MIN && ends_page(entry->path)) ||
            evbuffer_get_length(page) >= PAGE_BYTES_MAX) {
            end_page(blobs, page, listed, held);
            entries = listed = 0;
        }
    }
    if (entries)
        end_page(blobs, page, listed, held);
    evbuffer_free(page);
}

void blobs_of_tree(const struct blobs *blobs, const struct manifest *manifest, struct digest_set *all)
{
    for (size_t i = 0; i < blobs->page_count; i++)
        digest_set_add(all, &blobs->page_digests[i]);
    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];
        for (size_t index = 0; !entry->first && index < manifest_chunk_count(entry); index++) {
            struct chunk chunk = manifest_chunk(entry, index);
            digest_set_add(all, &chunk.digest);
        }
    }
    digest_set_settle(all);
}

void blobs_clear(struct blobs *blobs)
{
    free(blobs->items);
    free(blobs->pages);
    free(blobs->page_digests);
    json_decref(blobs->counts);
    *blobs = (struct blobs){0};
}
