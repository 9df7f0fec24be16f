/* Lists a snapshot's entries, from the pages of its manifest. No worker is needed. */
#include "paddock/manifest/blob.h"
#include "server/api/snapshots/snapshots.h"
#include "server/call/call_offload.h"
#include "server/call/call_query.h"
#include "server/store/store.h"

#include <string.h>

#define PAGE_BYTES (2 * MIB) /* as paddock.page_bytes() */

struct listing {
    json_t *packs, *places; /* the packs' keys, and [pack, start, size] for each page */
    json_int_t skip;        /* the listed entries of the first page that come before the cursor */
    json_int_t cursor;      /* the entries that earlier pages gave */
    json_t *answer;
    size_t bytes;
    struct digest *pages;
    size_t page_count, limit;
};

static json_t *show(const struct manifest_entry *entry)
{
    char digest[DIGEST_TEXT_SIZE];
    bool has_content = entry->kind == ENTRY_REGULAR || entry->kind == ENTRY_SYMLINK;
    json_t *item = json_object();
    manifest_set_name(item, "path", entry->path);
    json_object_update_new(
        item, json_pack("{s:s,s:i,s:I,s:s?,s:n,s:s,s:b}", "kind", manifest_kind_name(entry), "mode",
                        entry->mode, "size", (json_int_t)entry->size, "content_digest",
                        has_content ? digest_text(&entry->digest, digest) : NULL, "symlink_target",
                        "git_state", manifest_git_name(entry), "dirty", entry->dirty));
    if (entry->kind == ENTRY_SYMLINK)
        manifest_set_name(item, "symlink_target", entry->target);
    return item;
}

static int read_page(const struct listing *listing, size_t index, struct manifest *manifest,
                     struct error *err)
{
    json_int_t pack, start, size;
    const char *key;
    if (index >= json_array_size(listing->places))
        return fail(err, "not_found", "The snapshot was deleted meanwhile.");
    if (json_parse(json_array_get(listing->places, index), "a page's place", err, "[III]", &pack, &start,
                   &size) ||
        json_parse(json_array_get(listing->packs, pack), "a pack's key", err, "s", &key))
        return -1;
    AUTO_FREE void *page = store_read(key, start, size, err);
    if (!page)
        return -1;
    AUTO_CODEC struct blob_codec codec = {0};
    size_t length = size;
    const void *plain = blob_expand(&codec, &listing->pages[index], 0, page, &length);
    if (!plain)
        return fail(err, "store_unavailable", "The pack %s is damaged. Tell the operator.", key);
    return manifest_decode(manifest, plain, length, false, err);
}

/* Returns false if the answer has no room for the entry, which then begins the next page. */
static bool add_item(struct listing *listing, const struct manifest_entry *entry)
{
    json_t *items = json_get(listing->answer, "items");
    json_auto_t *item = show(entry);
    AUTO_FREE char *text = json_print(item);
    listing->bytes += strlen(text);
    if (listing->bytes <= PAGE_BYTES || !json_array_size(items))
        return !json_array_append(items, item);
    json_object_set_new(listing->answer, "next",
                        json_sprintf("%lld", listing->cursor + (json_int_t)json_array_size(items)));
    return false;
}

static int list(void *arg, struct error *err)
{
    struct listing *listing = arg;
    json_t *items = json_get(listing->answer, "items");
    json_int_t skip = listing->skip;
    for (size_t page = 0; page < listing->page_count; page++) {
        AUTO_MANIFEST struct manifest manifest = {0};
        if (read_page(listing, page, &manifest, err))
            return -1;
        for (size_t i = 0; i < manifest.count && json_array_size(items) < listing->limit; i++)
            if (manifest_is_listed(&manifest.entries[i]) && skip-- <= 0 &&
                !add_item(listing, &manifest.entries[i]))
                return 0;
    }
    return 0;
}

static void on_listed(struct call *call)
{
    call_reply(call, 200, CALL_CONTEXT(call, struct listing)->answer);
}

static void clear(struct call *call)
{
    struct listing *listing = CALL_CONTEXT(call, struct listing);
    json_decref(listing->packs);
    json_decref(listing->places);
    json_decref(listing->answer);
    free(listing->pages);
}

static void on_located(struct call *call, const struct result *result)
{
    static const char what[] = "the place of a snapshot's entries";
    json_t *packs, *places, *first; /* null if there are no entries */
    json_int_t skip = 0;
    struct error err;
    if (store_require(&err) ||
        json_parse(result->more, what, &err, "{s:[],s:o,s:[],s:o,s:o}", "packs", "packs", &packs, "places",
                   "places", &places, "skip", &first) ||
        (!json_is_null(first) && json_parse(first, what, &err, "I", &skip))) {
        call_fail(call, &err);
        return;
    }
    struct listing *listing = CALL_CONTEXT_NEW(call, struct listing, clear);
    *listing = (struct listing){
        .packs = json_deep_copy(packs),
        .places = json_deep_copy(places),
        .skip = skip,
        .cursor = strtoll(json_str(call->params, "after"), NULL, 10),
        .answer = json_pack("{s:[],s:s?}", "items", "next", json_text(result->body, "next")),
        .pages = result->size ? memcpy(xcalloc(result->size), result->data, result->size) : NULL,
        .page_count = result->size / sizeof *listing->pages,
        .limit = json_int(call->params, "limit")};
    call_offload(call, OFFLOAD_STORE, list, on_listed);
}

void snapshots_entries(struct call *call)
{
    call_query(call, on_located);
}
