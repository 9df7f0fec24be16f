#include "worker/trees/template.h"

#include "worker/trees/download.h"
#include "worker/trees/layers.h"
#include "worker/trees/layout.h"
#include "worker/trees/upload.h"
#include "worker/trees/whole_digests.h"

#include <string.h>

static bool is_in_workspace(const struct manifest_entry *entry)
{
    size_t length = strlen(LAYOUT_WORKSPACE);
    return !strncmp(entry->path, LAYOUT_WORKSPACE, length) &&
           (!entry->path[length] || entry->path[length] == '/');
}

static int read_disk(struct tree_job *job, const struct template_source *source, struct manifest *disk,
                     struct error *err)
{
    AUTO_STORED_TREE struct stored_tree stored = {0};
    if (source->tree && download_tree(job, source->tree, &stored, err))
        return -1;
    for (size_t i = 0; i < stored.manifest.count; i++) {
        const struct manifest_entry *entry = &stored.manifest.entries[i];
        if (!(source->without_workspace && is_in_workspace(entry)) && manifest_add(disk, entry, err))
            return -1;
    }
    /* Comparisons and merges go by these digests, which a checkpoint leaves out. */
    return whole_digests_add(job, source->tree, disk, LAYOUT_WORKSPACE "/", err);
}

static int flatten(struct tree_job *job, const struct template_source *source, struct manifest *merged,
                   struct error *err)
{
    AUTO_MANIFEST struct manifest disk = {0};
    AUTO_STORED_TREE struct stored_tree base = {0}, template = {0};
    bool same = source->base && source->template && !strcmp(source->base, source->template);
    if (read_disk(job, source, &disk, err) ||
        (source->base && download_tree(job, source->base, &base, err)) ||
        (source->template && !same && download_tree(job, source->template, &template, err)))
        return -1;
    struct layers layers = {.disk = &disk,
                            .base = &base.manifest,
                            .base_root = base.root,
                            .template = same ? &base.manifest : &template.manifest,
                            .image = source->image};
    return layers_flatten(&layers, merged, err);
}

/* Every chunk is in the store already, so only the manifest is sent. */
int template_make(struct tree_job *job, const struct template_source *source, struct error *err)
{
    AUTO_MANIFEST struct manifest merged = {0};
    AUTO_UPLOAD struct upload upload = UPLOAD_OF(job, -1);
    AUTO_BLOBS struct blobs blobs = {0};
    if (flatten(job, source, &merged, err))
        return -1;
    blobs_add_chunks(&blobs, &merged, &upload.held);
    if (upload_claim(&upload, &blobs, err))
        return -1;
    if (blobs.count)
        return fail(err, "store_unavailable", "The store has lost %.300s. Tell the operator.",
                    blobs.items->path);
    blobs_add_pages(&blobs, &merged, &upload.held);
    if (upload_claim(&upload, &blobs, err) || upload_send(&upload, &blobs, 0, blobs.count, err))
        return -1;
    json_auto_t *facts = upload_disk_facts(&merged);
    json_auto_t *answer = upload_commit(&upload, &blobs, facts, err);
    return answer ? 0 : -1;
}
