#include "worker/trees/upload.h"

#include "paddock/base/file.h"
#include "paddock/manifest/blob.h"
#include "worker/trees/content.h"
#include "worker/trees/parallel.h"
#include "worker/trees/spool.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ASK_BATCH 8192
#define PACK_BLOBS_MAX 4096
#define COPY_GRAIN 16

struct transfer {
    struct upload *upload;
    struct blobs *blobs;
    size_t *bounds; /* pack n has the items from bounds[n] to bounds[n + 1] */
    int spool;      /* while it is being filled */
    atomic_bool spool_failed;
    _Atomic uint64_t done;
    uint64_t total;
};

int upload_inherit(struct upload *upload, const char *tree, struct error *err)
{
    json_auto_t *answer =
        tree_job_ask(upload->job, "inherit", json_pack("{s:s}", "tree", tree), NULL, 0, err);
    if (!json_flag(answer, "inherited"))
        digest_set_clear(&upload->held);
    return answer ? 0 : -1;
}

int upload_claim(struct upload *upload, struct blobs *blobs, struct error *err)
{
    AUTO_FREE struct digest *digests = xcalloc(MIN(blobs->count + 1, ASK_BATCH) * sizeof *digests);
    size_t kept = 0;
    for (size_t first = 0; first < blobs->count; first += ASK_BATCH) {
        size_t count = MIN(blobs->count - first, ASK_BATCH), next = 0;
        for (size_t i = 0; i < count; i++)
            digests[i] = blobs->items[first + i].chunk.digest;
        json_auto_t *answer = tree_job_ask(upload->job, "claim", NULL, digests, count, err);
        json_t *lacking;
        if (!answer ||
            json_parse(answer, "the answer to a claim", err, "{s:[],s:o}", "lacking", "lacking", &lacking))
            return -1;
        for (size_t i = 0; i < count; i++) {
            if (next < json_array_size(lacking) &&
                (size_t)json_integer_value(json_array_get(lacking, next)) == i) {
                blobs->items[kept++] = blobs->items[first + i];
                next++;
            } else {
                digest_set_add(&upload->held, &digests[i]);
            }
        }
    }
    blobs->count = kept;
    digest_set_settle(&upload->held);
    return 0;
}

/* The digest is checked again, since any later tree of the tenant may reuse the stored blob unread. */
static int read_chunk(struct upload *upload, const struct blob *blob, void *data, struct error *err)
{
    if (!content_read(upload->root, blob->path, blob->chunk.offset, data, blob->chunk.size, err)) {
        struct digest found = digest_of(data, blob->chunk.size);
        if (digest_equal(&found, &blob->chunk.digest))
            return 0;
        fail(err, "conflict", "A file changed while it was read. Try again.");
    }
    if (!strcmp(err->code, "conflict"))
        upload->mismatched = true;
    return -1;
}

static int copy_chunk(void *arg, const struct thread *thread, size_t index, struct error *err)
{
    struct transfer *transfer = arg;
    const struct blob *blob = &transfer->blobs->items[*transfer->bounds + index];
    if (!blob->path)
        return 0;
    if (read_chunk(transfer->upload, blob, thread->buffer, err))
        return -1;
    if (pwrite(transfer->spool, thread->buffer, blob->chunk.size, (off_t)blob->spooled) == blob->chunk.size)
        return 0;
    transfer->spool_failed = true;
    return fail_errno(err, "copy the changed files");
}

int upload_spool(struct upload *upload, struct blobs *blobs, size_t first, struct error *err)
{
    uint64_t bytes = 0;
    for (size_t i = first; i < blobs->count; i++) {
        blobs->items[i].spooled = bytes;
        bytes += blobs->items[i].path ? blobs->items[i].chunk.size : 0;
    }
    AUTO_CLOSE int spool = spool_open(upload->job, bytes);
    struct transfer transfer = {.upload = upload, .blobs = blobs, .bounds = &first, .spool = spool};
    if (spool < 0)
        return 0;
    if (parallel_run(&(struct parallel){upload->job, blobs->count - first, COPY_GRAIN, MANIFEST_BLOB_MAX,
                                        copy_chunk, &transfer},
                     err)) {
        spool_remove(upload->job->id);
        return transfer.spool_failed ? 0 : -1;
    }
    spool_filled(upload->job, bytes);
    upload->spool = TAKE_FD(spool);
    return 1;
}

/* Gives the blob's bytes, which may be in `buffer`, or NULL. */
static const void *read_blob(const struct transfer *transfer, const struct blob *blob, void *buffer,
                             struct error *err)
{
    struct upload *upload = transfer->upload;
    if (!blob->path)
        return transfer->blobs->pages + blob->chunk.offset;
    if (upload->spool < 0)
        return read_chunk(upload, blob, buffer, err) ? NULL : buffer;
    if (pread(upload->spool, buffer, blob->chunk.size, (off_t)blob->spooled) == blob->chunk.size)
        return buffer;
    fail_errno(err, "read the copy of the changed files");
    return NULL;
}

static int put_pack(struct tree_job *job, struct http_fetch *fetch, json_t *sizes,
                    const struct digest *digests, struct error *err)
{
    json_auto_t *place = tree_job_ask(job, "reserve", json_pack("{s:O}", "sizes", sizes), digests,
                                      json_array_size(sizes), err);
    bool failed = !place || tree_job_transfer(job, json_str(place, "url"), fetch, err);
    free(TAKE(fetch->reply));
    json_auto_t *noted =
        failed
            ? NULL
            : tree_job_ask(job, "stored", json_pack("{s:s}", "key", json_str(place, "upload")), NULL, 0, err);
    return noted ? 0 : -1;
}

static int send_pack(void *arg, const struct thread *thread, size_t index, struct error *err)
{
    struct transfer *transfer = arg;
    struct upload *upload = transfer->upload;
    size_t first = transfer->bounds[index], end = transfer->bounds[index + 1];
    unsigned char *pack = thread->buffer + MANIFEST_BLOB_MAX;
    struct http_fetch fetch = {.method = "PUT", .body = pack};
    AUTO_CODEC struct blob_codec codec = {0};
    AUTO_FREE struct digest *digests = xcalloc((end - first) * sizeof *digests);
    json_auto_t *sizes = json_array();
    tree_job_progress(thread->job, "storing", transfer->done, transfer->total);
    for (struct blob *blob = transfer->blobs->items + first; blob < transfer->blobs->items + end; blob++) {
        const void *data = read_blob(transfer, blob, thread->buffer, err);
        transfer->done += blob->chunk.size;
        if (!data && upload->live && !strcmp(err->code, "conflict"))
            continue;
        if (!data)
            return -1;
        size_t size = blob_compress(&codec, data, blob->chunk.size, pack + fetch.size);
        digests[json_array_size(sizes)] = blob->chunk.digest;
        json_array_append_new(sizes, json_integer((json_int_t)size));
        fetch.size += size;
        blob->sent = true;
    }
    upload->sent_bytes += fetch.size;
    return fetch.size ? put_pack(thread->job, &fetch, sizes, digests, err) : 0;
}

size_t upload_pack_end(const struct blobs *blobs, size_t first)
{
    size_t end = first, size = 0;
    while (end < blobs->count && end - first < PACK_BLOBS_MAX &&
           (size += blobs->items[end].chunk.size) <= MANIFEST_PACK_MAX)
        end++;
    return end;
}

int upload_send(struct upload *upload, struct blobs *blobs, size_t first, size_t end, struct error *err)
{
    AUTO_FREE size_t *bounds = xcalloc((end - first + 1) * sizeof *bounds);
    struct transfer transfer = {.upload = upload, .blobs = blobs, .bounds = bounds};
    struct parallel packs = {upload->job, 0, 1, MANIFEST_BLOB_MAX + MANIFEST_PACK_MAX, send_pack, &transfer};
    for (size_t i = 0; i < blobs->count; i++) {
        transfer.total += blobs->items[i].chunk.size;
        transfer.done += i < first ? blobs->items[i].chunk.size : 0;
    }
    for (*bounds = first; bounds[packs.count] < end; packs.count++)
        bounds[packs.count + 1] = MIN(upload_pack_end(blobs, bounds[packs.count]), end);
    if (parallel_run(&packs, err))
        return -1;
    for (size_t i = first; i < end; i++)
        if (blobs->items[i].sent)
            digest_set_add(&upload->held, &blobs->items[i].chunk.digest);
    digest_set_settle(&upload->held);
    return 0;
}

int upload_trim(struct upload *upload, const struct blobs *blobs, const struct manifest *manifest,
                struct error *err)
{
    AUTO_DIGEST_SET struct digest_set before = upload->held, spare = {0};
    upload->held = (struct digest_set){0};
    blobs_of_tree(blobs, manifest, &upload->held);
    for (size_t i = 0; i < before.count; i++)
        if (!digest_set_has(&upload->held, &before.items[i]))
            digest_set_add(&spare, &before.items[i]);
    if (before.count - spare.count != upload->held.count)
        return fail(err, "internal", "a part of the tree was not stored");
    for (size_t first = 0; first < spare.count; first += ASK_BATCH) {
        json_auto_t *answer = tree_job_ask(upload->job, "drop", NULL, spare.items + first,
                                           MIN(spare.count - first, ASK_BATCH), err);
        if (!answer)
            return -1;
    }
    return 0;
}

json_t *upload_disk_facts(const struct manifest *manifest)
{
    return json_pack("{s:I,s:I}", "size_bytes", (json_int_t)manifest_data_bytes(manifest), "entries",
                     (json_int_t)manifest->count);
}

json_t *upload_reuse(struct upload *upload, const struct blobs *blobs, json_t *facts, struct error *err)
{
    return tree_job_ask(upload->job, "commit", json_pack("{s:O*}", "facts", facts), blobs->page_digests,
                        blobs->page_count, err);
}

json_t *upload_commit(struct upload *upload, const struct blobs *blobs, json_t *facts, struct error *err)
{
    return tree_job_ask(upload->job, "commit",
                        json_pack("{s:O*,s:O}", "facts", facts, "counts", blobs->counts), blobs->page_digests,
                        blobs->page_count, err);
}

void upload_close(struct upload *upload)
{
    if (upload->spool >= 0) {
        spool_remove(upload->job->id);
        close(TAKE_FD(upload->spool));
    }
    digest_set_clear(&upload->held);
}
