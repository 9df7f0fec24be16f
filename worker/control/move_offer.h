/* The source's side of a move, and what the target's shares with it. */
#pragma once

#include "worker/disks/disk.h"

#include <stdbool.h>

#define MOVE_PIECE_BYTES ((off_t)(8 * MIB))
#define MOVE_UNMOUNT_SECONDS 20
#define MOVE_PATH(order) DISK_PATH(json_str(order, "kind"), json_str(order, "id"))

/* Whether a member of a sync's `offer` or `fetch` is well formed. */
bool move_is_order(const json_t *order);
/* An extent's offset (0) or length (1). */
off_t move_extent(const json_t *extent, size_t index);
/* From now on move_serve serves these disks, and no others. */
void move_offer(json_t *orders);
