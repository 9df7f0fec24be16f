#include "paddock/base/heap.h"

#include <malloc.h>

void heap_reuse_blocks(int size)
{
    mallopt(M_MMAP_THRESHOLD, size);
    mallopt(M_TRIM_THRESHOLD, 4 * size);
}
